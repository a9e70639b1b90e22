#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "certmgr/approver/back_door_check.h"
#include "certmgr/approver/csr_queue.h"
#include "certmgr/approver/machines.h"
#include "kube/client/client.h"

namespace mooring::approver {

// Judges nodes' client CSRs by their evidence, and follows the files that say which machines are
// known. All machines may share one token, so a CSR that proves its machine goes into that
// machine's own lane, and only the others into the token's. Used on the loop.
class ClientApprover {
 public:
  struct Options {
    MachineSources sources;
    Machines machines;  // What the sources held at the start.
    int32_t max_expiration_seconds = 0;
  };

  // `health` is as for CsrQueue, and also receives the error if a file is bad.
  ClientApprover(base::Env& env, kube::Client& client, Options options, bool dry_run,
                 Counters& counters, std::function<void(const absl::Status&)> health);

  const CsrQueue& queue() const { return queue_; }
  const Machines& machines() const { return options_.machines; }
  // Whether a file is bad now, so that its last good content is in use.
  bool stale() const { return stale_; }
  bool back_door_open() const { return back_door_.open(); }

 private:
  std::string LaneOf(const api::Csr& csr);
  void OnFiles(const std::vector<absl::StatusOr<std::string>>& texts);

  base::Env& env_;
  Options options_;
  const std::function<void(const absl::Status&)> health_;
  bool stale_ = false;
  BackDoorCheck back_door_;
  CsrQueue queue_;
  base::Handle follower_;
  base::Handle parsing_;
};

}  // namespace mooring::approver
