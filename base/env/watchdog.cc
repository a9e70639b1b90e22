#include "base/env/watchdog.h"

#include "absl/strings/str_cat.h"

namespace mooring::base {

Watchdog::Watchdog(Env& env, std::string part, Wait overdue,
                   std::optional<Dependencies> dependencies)
    : Watchdog(
          env, std::move(part), [overdue = std::move(overdue)] { return overdue; }, dependencies) {}

Watchdog::Watchdog(Env& env, std::string part, std::function<Wait()> overdue,
                   std::optional<Dependencies> dependencies)
    : env_(env),
      part_(std::move(part)),
      overdue_(std::move(overdue)),
      dependencies_(dependencies) {}

Watchdog::~Watchdog() { Satisfy(); }

void Watchdog::Expect(absl::Duration limit) {
  if (!deadline_) deadline_ = env_.loop.After(limit, [this] { Show(); });
}

void Watchdog::Satisfy() {
  deadline_.Reset();
  last_error_ = absl::OkStatus();
  if (!showing_) return;
  showing_ = false;
  env_.waits.Clear(part_);
}

void Watchdog::SatisfyAndExpect(absl::Duration limit) {
  Satisfy();
  Expect(limit);
}

void Watchdog::NoteError(const absl::Status& error) {
  last_error_ = error;
  if (showing_) Show();
}

void Watchdog::Fail(const absl::Status& error) {
  last_error_ = error;
  Show();
}

void Watchdog::Show() {
  showing_ = true;
  Wait wait = overdue_();
  if (!last_error_.ok()) absl::StrAppend(&wait.message, ": ", last_error_.message());
  env_.waits.Set(part_, std::move(wait), dependencies_);
}

Operation FileOperation(absl::string_view verb, const std::string& path) {
  return {.what = absl::StrCat(verb, " ", path),
          .remedy = absl::StrCat("check that it is no pipe or device (ls -lL ", path,
                                 ") and that its disk answers (dmesg)")};
}

Handle Offload(Env& env, Operation operation, std::function<void()> work,
               std::function<void()> done) {
  struct Running {
    std::optional<Watchdog> watchdog;
    Handle work;
  };
  auto running = std::make_unique<Running>();
  running->watchdog.emplace(env, absl::StrCat("operation-", env.waits.NewPartNumber()),
                            Wait{.reason = Reason("OperationOverdue"),
                                 .message = absl::StrCat(operation.what, " has taken more than ",
                                                         absl::FormatDuration(operation.limit)),
                                 .remedy = std::move(operation.remedy)});
  running->watchdog->Expect(operation.limit);
  running->work =
      env.loop.Offload(std::move(work), [&watchdog = running->watchdog, done = std::move(done)] {
        watchdog.reset();
        done();
      });
  return Handle::Own(std::move(running));
}

}  // namespace mooring::base
