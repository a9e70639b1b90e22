#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "proto/node.pb.h"

namespace mooring::nodestatus {

// When a Node's port can be believed, for an agent that started at `since`.
class PortRule {
 public:
  explicit PortRule(absl::Time since) : since_(since) {}

  // The port, or why there is none yet. Call it with every version of the Node, which may be null,
  // and again at settles().
  absl::StatusOr<int> Judge(const api::Node* node, absl::Time now);

  // Heartbeats have whole seconds, so one from the second of `since` may be the last run's. It is
  // believed when the port changes, or if no report has replaced it by this time.
  absl::Time settles() const { return since_ + absl::Seconds(3); }

 private:
  const absl::Time since_;
  std::string trusted_uid_;
  std::optional<int> first_port_;
};

}  // namespace mooring::nodestatus
