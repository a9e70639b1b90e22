#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "base/env/waits.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "base/keys/key_ring.h"
#include "base/log/log.h"
#include "mooring/status.h"

namespace mooring::base {

// The wait for an error from a key store: KeyLost for NotFound, and otherwise KeyStoreUnavailable.
Wait KeyStoreWait(const absl::Status& error);

// Watches a KeyRing from the loop. It shows a wait while a key in use cannot sign, keeps trying
// that key, says which keys must be replaced, and has retired keys destroyed. For a node whose keys
// are all in files, it lists one directory at the start and does nothing more.
class KeyMonitor {
 public:
  KeyMonitor(Loop& loop, Waits& waits, Logger log, std::shared_ptr<KeyRing> ring);
  KeyMonitor(const KeyMonitor&) = delete;
  KeyMonitor& operator=(const KeyMonitor&) = delete;
  ~KeyMonitor();

  // Whether the key should be replaced because it cannot be expected to sign again.
  bool IsLost(const Signer& key) const { return lost_.contains(key.public_key()); }
  // Called when that may have changed.
  Handle Subscribe(std::function<void()> changed) { return changed_.Subscribe(std::move(changed)); }
  // Says that a file which referred to a key may have been removed.
  void NoteFilesChanged();

 private:
  void Reconcile();
  // Each returns the wait to show, if any.
  std::optional<Wait> JudgeKeys();
  std::optional<Wait> JudgeRunningCall();
  void DestroyUnused();

  Loop& loop_;
  Waits& waits_;
  const Logger log_;
  const std::shared_ptr<KeyRing> ring_;

  std::set<std::string> lost_;                     // Public keys.
  std::map<std::string, MonoTime> failing_since_;  // By public key.
  std::pair<uint64_t, MonoTime> running_call_;     // Its ID, and when it was first seen.
  MonoTime next_check_;
  bool uses_store_ = false;
  std::optional<MonoTime> sweep_due_;
  Backoff sweep_backoff_{absl::Seconds(5), absl::Minutes(10)};
  Signal<> changed_;
  const std::shared_ptr<Waker> waker_;  // The ring's listener has a weak pointer to it.
  Handle check_;
  Handle sweep_;
};

}  // namespace mooring::base
