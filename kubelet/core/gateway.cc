#include "kubelet/core/gateway.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/util/try.h"

namespace mooring::kubelet {
namespace {

absl::Status NotRunning() { return absl::CancelledError("the agent is not running"); }

// The first status that is set, for a thread to wait on.
class Outcome {
 public:
  void Set(absl::Status status) {
    const std::lock_guard lock(mutex_);
    if (!status_) status_ = std::move(status);
    set_.notify_all();
  }

  std::optional<absl::Status> Wait(absl::Duration timeout) {
    std::unique_lock lock(mutex_);
    set_.wait_for(lock, absl::ToChronoNanoseconds(timeout), [this] { return status_.has_value(); });
    return status_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable set_;
  std::optional<absl::Status> status_;
};

// A timeout is of little use without what the node is waiting for.
absl::Status TimedOut(const Member& member, absl::Duration timeout) {
  std::string message = absl::StrCat("not done after ", absl::FormatDuration(timeout));
  for (const Wait& wait : member.Status().waits) {
    absl::StrAppend(&message, "; ", wait.reason, ": ", wait.message, " (remedy: ", wait.remedy,
                    ")");
  }
  return absl::DeadlineExceededError(message);
}

}  // namespace

void Gateway::Detach() {
  member_ = nullptr;
  for (const auto& [id, pending] : std::exchange(pending_, {})) pending.finish(NotRunning());
}

absl::Status Gateway::With(const std::function<void(Member&)>& action) {
  bool running = false;
  loop_.Run([&] {
    running = member_ != nullptr;
    if (running) action(*member_);
  });
  return running ? absl::OkStatus() : NotRunning();
}

absl::Status Gateway::Await(const Patience& patience,
                            const std::function<base::Handle(Member&, Finish)>& start) {
  Outcome outcome;
  const Finish finish = [&outcome](absl::Status status) { outcome.Set(std::move(status)); };
  uint64_t id = 0;
  MOORING_TRY(With([&](Member& member) {
    id = next_id_++;
    pending_.emplace(id, Pending{finish, start(member, finish)});
  }));
  const base::MonoTime deadline = loop_.Mono() + patience.timeout;
  const absl::Duration slice = patience.abandoned ? absl::Seconds(1) : absl::Hours(1);
  while (!outcome.Wait(std::clamp(deadline - loop_.Mono(), absl::ZeroDuration(), slice))) {
    if (loop_.Mono() >= deadline || (patience.abandoned && patience.abandoned())) break;
  }
  loop_.Run([&] {
    if (pending_.erase(id) > 0 && !outcome.Wait(absl::ZeroDuration())) {
      finish(TimedOut(*member_, patience.timeout));
    }
  });
  return outcome.Wait(absl::ZeroDuration()).value_or(NotRunning());
}

absl::Status Gateway::Until(const Patience& patience, const std::function<bool(Member&)>& holds) {
  return Await(patience, [&](Member& member, const Finish& finish) {
    const auto look = [&holds, &member, finish] {
      if (holds(member)) finish(absl::OkStatus());
    };
    look();
    return member.Subscribe(look);
  });
}

absl::StatusOr<CertificateInfo> Gateway::Rotate(CertificateKind kind, const Patience& patience) {
  CertificateInfo rotated;
  MOORING_TRY(Await(patience, [&](Member& member, const Finish& finish) {
    certmgr::Keeper* keeper =
        kind == CertificateKind::kClient ? &member.client_keeper() : member.serving_keeper();
    if (keeper == nullptr) {
      finish(absl::FailedPreconditionError("this node has no secure port"));
      return base::Handle();
    }
    const auto old = keeper->slot().pair();
    if (const absl::Status refused = keeper->Rotate(); !refused.ok()) {
      finish(refused);
      return base::Handle();
    }
    return keeper->slot().Subscribe([&rotated, keeper, old, finish] {
      const auto pair = keeper->slot().pair();
      const auto info = keeper->slot().info();
      if (!info || (old && pair->leaf().der == old->leaf().der)) return;
      rotated = *info;
      finish(absl::OkStatus());
    });
  }));
  return rotated;
}

}  // namespace mooring::kubelet
