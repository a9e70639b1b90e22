#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/pki/keys.h"
#include "certmgr/machine/machine_key.h"

namespace mooring::certmgr {

// Follows a machine key's files while a CSR needs them, so that a running node can be enrolled. It
// replaces a key that is damaged or gone, which an operator then has to list anew. Used on the
// loop.
class MachineWatch {
 public:
  // `changed` is called when any of the four results below may have changed.
  MachineWatch(base::Env& env, const std::string& directory, std::function<void()> changed);
  MachineWatch(const MachineWatch&) = delete;
  MachineWatch& operator=(const MachineWatch&) = delete;

  // False while the files are first being read, or the key is being replaced.
  bool settled() const { return !first_read_ && !replacing_; }
  // Why the last attempt to replace the key failed.
  const absl::Status& error() const { return error_; }
  // Null if the machine has no key.
  const std::shared_ptr<const base::Signer>& key() const { return key_; }
  const std::vector<std::string>& chain() const { return chain_; }

  // Says that the key store no longer has key().
  void ReplaceLostKey();

 private:
  void Follow();
  void OnFiles(const std::vector<absl::StatusOr<std::string>>& texts);
  void Replace(const std::string& location);

  base::Env& env_;
  const MachineFiles paths_;
  const std::function<void()> changed_;
  std::shared_ptr<const base::Signer> key_;
  std::vector<std::string> chain_;
  absl::Status error_;
  base::Handle first_read_;
  base::Handle replacing_;
  base::Handle follower_;
};

}  // namespace mooring::certmgr
