#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "certmgr/csr/csr.h"
#include "certmgr/machine/machine_watch.h"
#include "mooring/status.h"
#include "proto/csr.pb.h"

namespace mooring::certmgr {

// Turns a CsrTemplate into the object to file: signed by its own key, and with evidence if the
// machine has a machine key. Keys need not be in memory, so signing happens off the loop, and may
// take long or fail for a while. Used on the loop.
class CsrSigner {
 public:
  // `machine_directory` may be empty. `changed` is called when any result below may have changed.
  CsrSigner(base::Env& env, CsrTemplate request, const std::string& machine_directory,
            std::function<void()> changed);
  CsrSigner(const CsrSigner&) = delete;
  CsrSigner& operator=(const CsrSigner&) = delete;

  // Whether there will be evidence, which needs the API server's time.
  bool has_machine_key() const { return machine_ && machine_->key(); }
  // Returns the object if it is fit to file now, and otherwise null.
  const api::Csr* fresh() const;
  // Begins to sign, unless it is doing so or cannot yet.
  void Sign();
  // Why the last attempt failed.
  std::optional<Wait> failure() const;

  // Whether a CSR has evidence from the machine's present key and certificate, or needs none.
  bool HasPresentEvidence(const api::Csr& csr) const;
  // What an approver's list of machines needs for this one. Call it only if has_machine_key().
  std::string MachineLine() const;

 private:
  base::Env& env_;
  const CsrTemplate request_;
  const std::function<void()> changed_;
  std::optional<MachineWatch> machine_;
  std::optional<api::Csr> signed_;
  absl::Time signed_at_;
  absl::Status error_;
  base::Handle work_;
};

}  // namespace mooring::certmgr
