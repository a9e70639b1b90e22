#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "base/thread/mutex.h"
#include "mooring/key_store.h"

namespace mooring::sim {

// A token for tests, which can be unplugged and cleared. The same seed gives the same keys and
// signatures, so that a simulation replays. Safe on any thread, and always owned by a shared_ptr.
class MemoryKeyStore final : public KeyStore, public std::enable_shared_from_this<MemoryKeyStore> {
 public:
  explicit MemoryKeyStore(std::string seed = "token") : seed_(std::move(seed)) {}

  absl::StatusOr<NewKey> Generate(const std::string& name) override;
  absl::StatusOr<std::shared_ptr<const Key>> Load(const std::string& reference) override;
  absl::Status Destroy(const std::string& name) override;

  void Clear();
  size_t size() const;

  std::atomic<bool> absent = false;
  // These are set before the store is used. One runs inside each signature, and the other once a
  // key has been made, where its error is what Generate returns.
  std::function<void()> while_signing;
  std::function<absl::Status()> after_generating;

 private:
  class MemoryKey;
  absl::StatusOr<std::string> SecretOf(const std::string& name) const;

  const std::string seed_;
  mutable base::Mutex mutex_;
  std::map<std::string, std::string> secrets_ ABSL_GUARDED_BY(mutex_);
  int made_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace mooring::sim
