#include "base/env/key_monitor.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"

namespace mooring::base {
namespace {

constexpr absl::string_view kPart = "key-store";
constexpr absl::Duration kCheckInterval = absl::Seconds(3);
// A call that takes longer than this counts as hanging.
constexpr absl::Duration kCallLimit = absl::Seconds(5);
// How long to wait for a store that --key-store no longer names. It may have been taken away.
constexpr absl::Duration kOldStoreLimit = absl::Minutes(1);

}  // namespace

Wait KeyStoreWait(const absl::Status& error) {
  if (absl::IsNotFound(error)) {
    return {.reason = Reason("KeyLost"),
            .message = std::string(error.message()),
            .remedy =
                "the agent asks for a certificate with a new key, which for the client certificate "
                "takes a bootstrap kubeconfig; or bring back the store that has the key"};
  }
  return {.reason = Reason("KeyStoreUnavailable"),
          .message = std::string(error.message()),
          .remedy =
              "make the store in --key-store usable by this process; no key or certificate is "
              "given up meanwhile"};
}

KeyMonitor::KeyMonitor(Loop& loop, Waits& waits, Logger log, std::shared_ptr<KeyRing> ring)
    : loop_(loop),
      waits_(waits),
      log_(std::move(log)),
      ring_(std::move(ring)),
      waker_(std::make_shared<Waker>(loop, [this] { Reconcile(); })) {
  ring_->SetListener([&loop, weak = std::weak_ptr(waker_)] {
    loop.Post([weak] {
      if (const auto waker = weak.lock()) waker->Soon();
    });
  });
  if (ring_->directory().empty()) return;
  sweep_due_ = loop_.Mono();  // The last process may have left a key behind.
  waker_->Soon();
}

KeyMonitor::~KeyMonitor() { ring_->SetListener(nullptr); }

void KeyMonitor::NoteFilesChanged() {
  if (!uses_store_ || ring_->directory().empty()) return;
  sweep_due_ = loop_.Mono();
  waker_->Soon();
}

void KeyMonitor::Reconcile() {
  if (ring_->TakeReleased()) {
    uses_store_ = true;
    NoteFilesChanged();
  }
  DestroyUnused();
  const std::set<std::string> lost_before = lost_;
  const std::optional<Wait> failure = JudgeKeys();
  const std::optional<Wait> hang = JudgeRunningCall();
  if (hang || failure) {
    waits_.Set(kPart, hang ? *hang : *failure);
  } else {
    waits_.Clear(kPart);
  }
  if (lost_ != lost_before) changed_.Emit();
}

std::optional<Wait> KeyMonitor::JudgeKeys() {
  const MonoTime now = loop_.Mono();
  std::optional<Wait> wait;
  bool unchecked = false;
  const std::map<std::string, MonoTime> before = std::exchange(failing_since_, {});
  for (const auto& [key, status] : ring_->KeysInUse()) {
    uses_store_ = true;
    if (!status) unchecked = true;
    if (status == absl::OkStatus()) lost_.erase(key.public_key);
    if (!status || status->ok()) continue;
    const MonoTime since = before.contains(key.public_key) ? before.at(key.public_key) : now;
    failing_since_[key.public_key] = since;
    const bool old_store =
        ring_->stores().LocationsFor(key.store) != std::vector{ring_->location()};
    if (absl::IsNotFound(*status) || (old_store && now - since >= kOldStoreLimit))
      lost_.insert(key.public_key);
    if (!wait || !absl::IsNotFound(*status)) wait = KeyStoreWait(*status);
  }
  if (!before.empty() && failing_since_.empty()) NoteFilesChanged();  // The store is back.
  if (check_ || !(unchecked || wait)) return wait;
  if (!unchecked && now < next_check_) {
    waker_->At(next_check_);
    return wait;
  }
  check_ = loop_.Offload([ring = ring_] { ring->CheckKeys(); },
                         [this] {
                           next_check_ = loop_.Mono() + kCheckInterval;
                           waker_->Soon();
                           check_.Reset();
                         });
  return wait;
}

std::optional<Wait> KeyMonitor::JudgeRunningCall() {
  const std::optional<KeyStores::RunningCall> call = ring_->stores().OldestCall();
  if (!call) return std::nullopt;
  if (call->id != running_call_.first) running_call_ = {call->id, loop_.Mono()};
  waker_->After(absl::Seconds(1));
  if (loop_.Mono() - running_call_.second < kCallLimit) return std::nullopt;
  return KeyStoreWait(
      absl::UnavailableError(absl::StrCat("key store ", call->location, ": it does not answer")));
}

void KeyMonitor::DestroyUnused() {
  if (sweep_ || !sweep_due_) return;
  if (loop_.Mono() < *sweep_due_) return waker_->At(*sweep_due_);
  sweep_due_.reset();
  sweep_ = Compute(
      loop_, [ring = ring_] { return ring->DestroyUnused(ring->directory()); },
      [this](const absl::Status& status) {
        if (status.ok()) {
          sweep_backoff_.Reset();
        } else {
          log_.Verbose(1, "Cannot destroy retired keys yet", {{"err", status}});
          if (!sweep_due_) sweep_due_ = loop_.Mono() + sweep_backoff_.Next(loop_);
        }
        if (sweep_due_) waker_->Soon();
        sweep_.Reset();
      });
}

}  // namespace mooring::base
