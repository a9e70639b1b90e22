#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "proto/node.pb.h"

namespace mooring::nodestatus {

// Decides when the port on a Node can be trusted, for an agent that started at `since`.
class PortRule {
 public:
  explicit PortRule(absl::Time since) : since_(since) {}

  // Returns the port, or why none is trusted yet. Call it with every version of the Node, which may
  // be null, and again at ambiguous_until().
  absl::StatusOr<int> Update(const api::Node* node, absl::Time now);

  // Heartbeats have whole seconds, so one from the second of `since` may be from the previous run.
  // It is trusted when the port changes, or if no report has replaced it by this time.
  absl::Time ambiguous_until() const { return since_ + absl::Seconds(3); }

 private:
  const absl::Time since_;
  std::string trusted_uid_;
  std::optional<int> first_port_;
};

}  // namespace mooring::nodestatus
