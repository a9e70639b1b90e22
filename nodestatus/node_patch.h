#pragma once

#include <map>
#include <string>

#include "proto/node.pb.h"

namespace mooring::nodestatus {

// Strategic merge patches for a Node. A patch mentions only the fields that change.

// The fields of an object that differ from what this node wants, each with the wanted value. A key
// is like "metadata.labels.rack".
using FieldChanges = std::map<std::string, std::string>;

// Moves the addresses of each type next to the first of that type. The API server does the same
// with any patch, so asking for another order would never succeed.
void GroupAddresses(api::NodeStatus& status);

// The fields that differ. A condition's value leaves out its times.
FieldChanges StatusChanges(const api::NodeStatus& from, const api::NodeStatus& to);

// The patch for nodes/status. It always has the port and the Ready condition, because a port gate
// trusts the port only together with a fresh heartbeat.
std::string StatusPatch(const api::Node& from, const api::NodeStatus& to);

// The same two for labels and annotations.
FieldChanges MetadataChanges(const api::ObjectMeta& from, const api::ObjectMeta& to);
std::string MetadataPatch(const api::ObjectMeta& from, const api::ObjectMeta& to);

}  // namespace mooring::nodestatus
