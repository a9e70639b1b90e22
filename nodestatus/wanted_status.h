#pragma once

#include <set>
#include <string>

#include "absl/time/time.h"
#include "nodestatus/config/config.h"
#include "nodestatus/config/resources.h"
#include "nodestatus/sources.h"
#include "proto/node.pb.h"

namespace mooring::nodestatus {

// Works out the status that a Node should have. It changes only what a source speaks of, or spoke
// of earlier in this process and has withdrawn.
class WantedStatus {
 public:
  WantedStatus(const Config& config, const Sources& sources, int port);

  // Heartbeats stay as they are, so the result differs from the Node's only if something changed.
  api::NodeStatus For(const api::Node& node, absl::Time now) const;
  // Gives this node's own conditions a heartbeat, and notes what may have to be withdrawn later.
  void PrepareToSend(api::NodeStatus& status, absl::Time now);
  // The Node is known to be as wanted, so what was withdrawn is no longer ours.
  void Confirmed();

 private:
  void SetResources(api::NodeStatus& status) const;
  void SetConditions(api::NodeStatus& status, absl::Time now) const;
  Condition Ready(const api::NodeStatus& status) const;
  void SetInfo(api::NodeStatus& status) const;
  void SetLists(api::NodeStatus& status) const;
  void Claim();

  const Config& config_;
  const Sources& sources_;
  const int port_;
  const Reservations reservations_;
  std::set<std::string> own_resources_;
  std::set<std::string> own_conditions_;
  bool own_volumes_ = false;
};

}  // namespace mooring::nodestatus
