#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/event/rate_limiter.h"
#include "base/event/signal.h"
#include "proto/lease.pb.h"
#include "proto/node.pb.h"

namespace mooring::nodestatus {

// Describes the machine that reported a status by its addresses, port, machine ID and boot ID.
std::string DescribeMachine(const api::NodeStatus& status);

// Notices that another machine runs under this node's name, and shows DuplicateNodeName.
//
// There are two kinds of evidence: someone else renews the Lease, or someone else reports a status
// that describes another machine. One occurrence proves nothing, since it may be the previous
// process's last write, an administrator's edit or a restore of etcd. The detector becomes active
// when the same kind occurs twice within three renewal intervals, and inactive when there has been
// no evidence for that long. The Lease alone reveals even an exact clone.
class DuplicateDetector {
 public:
  // While the detector is active, the Lease is renewed no more often than this.
  static constexpr absl::Duration kMinRenewInterval = absl::Seconds(10);

  DuplicateDetector(base::Env& env, std::string node_name, absl::Duration lease_duration);

  void NoteForeignRenewal(const api::Lease& lease);
  void NoteForeignReport(const api::NodeStatus& status);
  // Remembers who reported before this process did. That is no evidence, but may name the other
  // machine later.
  void NotePreviousReport(const api::NodeStatus& status);

  bool active() const { return active_; }
  // While the detector is active, all writes of the Node and the CSINode share this limit.
  base::RateLimiter& write_limit() { return write_limit_; }
  // Called when active() changes.
  base::Handle Subscribe(std::function<void()> changed) {
    return changed_.Subscribe(std::move(changed));
  }

 private:
  void NoteEvidence(std::optional<base::MonoTime>& last_of_its_kind);
  void Deactivate();

  base::Env& env_;
  const std::string node_name_;
  const absl::Duration own_renew_interval_;
  absl::Duration other_renew_interval_;
  std::optional<base::MonoTime> last_foreign_renewal_;
  std::optional<base::MonoTime> last_foreign_report_;
  std::string other_machine_;  // Empty if no report has differed from this machine's.
  base::MonoTime other_machine_seen_;
  bool active_ = false;
  base::RateLimiter write_limit_{1, absl::Seconds(20)};
  base::Signal<> changed_;
  base::Handle expiry_;
};

}  // namespace mooring::nodestatus
