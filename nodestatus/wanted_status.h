#pragma once

#include <set>
#include <string>

#include "absl/time/time.h"
#include "nodestatus/config/config.h"
#include "nodestatus/sources.h"
#include "proto/node.pb.h"

namespace mooring::nodestatus {

// Computes the status that the Node should have. It changes only the fields that a source sets, and
// removes those that a source set earlier in this process and has withdrawn. Everything else on the
// Node belongs to others and is kept.
class WantedStatus {
 public:
  WantedStatus(const Config& config, const Sources& sources, int port);

  // Heartbeats stay as they are, so the result differs from the Node's only if something changed.
  api::NodeStatus For(const api::Node& node, absl::Time now) const;
  // Gives this node's own conditions a heartbeat, and remembers which fields it is setting.
  void PrepareToSend(api::NodeStatus& status, absl::Time now);
  // Call this when the Node matches For(). Fields that were withdrawn are then left to others.
  void Confirmed();

 private:
  void SetResources(api::NodeStatus& status) const;
  void SetConditions(api::NodeStatus& status, absl::Time now) const;
  Condition Ready(const api::NodeStatus& status) const;
  void SetInfo(api::NodeStatus& status) const;
  void SetLists(api::NodeStatus& status) const;
  void RememberOwnFields();

  const Config& config_;
  const Sources& sources_;
  const int port_;
  // What sources have set, which must be removed from the Node if they withdraw it.
  std::set<std::string> own_resources_;
  std::set<std::string> own_conditions_;
  bool own_volumes_ = false;
};

}  // namespace mooring::nodestatus
