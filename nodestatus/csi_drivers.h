#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "base/event/signal.h"
#include "proto/csi_node.pb.h"
#include "proto/node.pb.h"

namespace mooring::nodestatus {

struct CsiDriver {
  std::string name;
  std::string node_id;
  std::map<std::string, std::string> topology;
  int max_volumes = 0;  // Zero means that there is no limit.
  bool operator==(const CsiDriver&) const = default;
};

// The CSI drivers of this node, and what they put on its Node and its CSINode.
class CsiDrivers {
 public:
  // Refuses a driver that could not be published. `node` may be null.
  absl::Status Add(const CsiDriver& driver, const api::Node* node);
  void Remove(const std::string& name);
  // Drivers that an earlier process published are kept until this is called.
  void AllKnown();

  // Sets the topology labels and the node ID annotation.
  void ApplyTo(api::ObjectMeta& node) const;
  // Sets the list of drivers, and returns whether that changed it. The API server refuses to edit
  // an entry, so an entry that differs is dropped by one call and added by the next.
  bool ApplyTo(api::CsiNodeSpec& spec) const;

  base::Handle Subscribe(std::function<void()> changed) {
    return changed_.Subscribe(std::move(changed));
  }

 private:
  std::map<std::string, CsiDriver> drivers_;
  std::set<std::string> removed_;  // The drivers that were removed before AllKnown.
  bool all_known_ = false;
  base::Signal<> changed_;
};

}  // namespace mooring::nodestatus
