#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/event/handle.h"
#include "base/event/real_loop.h"
#include "kubelet/core/member.h"
#include "mooring/status.h"

namespace mooring::kubelet {

// How other threads reach a Member, which lives on the loop. While none is attached, calls fail
// with Cancelled.
class Gateway {
 public:
  using Finish = std::function<void(absl::Status)>;

  // When to give up: after `timeout`, or soon after `abandoned` (which may be null) says so.
  struct Patience {
    absl::Duration timeout = absl::InfiniteDuration();
    std::function<bool()> abandoned;
  };

  explicit Gateway(base::RealLoop& loop) : loop_(loop) {}

  // On the loop. Detach ends every call that is waiting.
  void Attach(Member& member) { member_ = &member; }
  void Detach();

  // The rest is for other threads. The functions that they take run on the loop, and only until
  // the call returns, so they may capture by reference.
  absl::Status With(const std::function<void(Member&)>& action);
  // Starts work, and blocks until that calls Finish.
  absl::Status Await(const Patience& patience,
                     const std::function<base::Handle(Member&, Finish)>& start);
  // Blocks until `holds` does. It is asked now, and whenever the Member's status may have changed.
  absl::Status Until(const Patience& patience, const std::function<bool(Member&)>& holds);

  absl::StatusOr<CertificateInfo> Rotate(CertificateKind kind, const Patience& patience);

 private:
  struct Pending {
    Finish finish;
    base::Handle work;
  };

  base::RealLoop& loop_;
  // Used on the loop.
  Member* member_ = nullptr;
  std::map<uint64_t, Pending> pending_;
  uint64_t next_id_ = 0;
};

}  // namespace mooring::kubelet
