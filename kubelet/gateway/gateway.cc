#include "kubelet/gateway/gateway.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/thread/watched.h"

namespace mooring::kubelet {
namespace {

using Outcome = base::Watched<std::optional<absl::Status>>;

absl::Status NotRunning() { return absl::CancelledError("the agent is not running"); }

}  // namespace

absl::Status TimedOut(const base::Waits& waits, absl::Duration timeout) {
  std::string message = absl::StrCat("not done after ", absl::FormatDuration(timeout));
  for (const Wait& wait : waits.List()) {
    absl::StrAppend(&message, "; ", wait.reason, ": ", wait.message, " (remedy: ", wait.remedy,
                    ")");
  }
  return absl::DeadlineExceededError(message);
}

void Gateway::Open(const base::Waits& waits) {
  loop_.AssertOnLoop();
  waits_ = &waits;
}

void Gateway::Close() {
  loop_.AssertOnLoop();
  waits_ = nullptr;
  for (const auto& [id, call] : std::exchange(pending_, {})) call.finish(NotRunning());
}

absl::Status Gateway::Run(const std::function<void()>& action) {
  bool open = false;
  loop_.Run([&] {
    open = waits_ != nullptr;
    if (open) action();
  });
  return open ? absl::OkStatus() : NotRunning();
}

absl::Status Gateway::Await(const Limit& limit, const std::function<base::Handle(Finish)>& start) {
  Outcome outcome;
  // Only the loop calls this, and the first status counts.
  const Finish finish = [&outcome](absl::Status status) {
    if (!outcome.Get()) outcome.Set(std::move(status));
  };
  uint64_t id = 0;
  MOORING_TRY(Run([&] {
    id = next_id_++;
    pending_.emplace(id, PendingCall{finish, start(finish)});
  }));
  const base::MonoTime deadline = loop_.Mono() + limit.timeout;
  const absl::Duration slice = limit.abandoned ? absl::Seconds(1) : absl::InfiniteDuration();
  const auto is_set = [](const auto& status) { return status.has_value(); };
  while (!outcome.Await(is_set, std::min(deadline - loop_.Mono(), slice))) {
    if (loop_.Mono() >= deadline || (limit.abandoned && limit.abandoned())) break;
  }
  loop_.Run([&] {
    if (pending_.erase(id) > 0 && !outcome.Get()) finish(TimedOut(*waits_, limit.timeout));
  });
  return outcome.Get().value_or(NotRunning());
}

absl::Status Gateway::Until(const Limit& limit, const Subscribe& subscribe,
                            const std::function<bool()>& condition) {
  return Await(limit, [&](const Finish& finish) {
    const auto check = [&condition, finish] {
      if (condition()) finish(absl::OkStatus());
    };
    check();
    return subscribe(check);
  });
}

}  // namespace mooring::kubelet
