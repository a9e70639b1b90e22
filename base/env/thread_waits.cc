#include "base/env/thread_waits.h"

#include <memory>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "base/event/waker.h"

namespace mooring::base {
namespace {

// Waits of equal rank are listed by part, and this one explains the operations that it holds up.
constexpr char kWorkersPart[] = "agent threads";
constexpr absl::Duration kInspectionPeriod = absl::Seconds(1);

Wait ThreadNotStarted(absl::string_view what, const absl::Status& error) {
  return {.reason = Reason("ThreadNotStarted"),
          .message = absl::StrCat(what, " cannot run: ", error.message()),
          .remedy =
              "raise the limit on tasks (TasksMax in systemd, pids.max, or `ulimit -u`), "
              "and fix any operation that is listed as overdue"};
}

Wait Describe(const HookRunner::Trouble& trouble) {
  const std::string hook = absl::StrCat("the ", trouble.hook, " hook");
  if (!trouble.start_error.ok()) return ThreadNotStarted(hook, trouble.start_error);
  return {.reason = Reason("HookNotReturning"),
          .message = absl::StrCat(hook, " has not returned for more than ",
                                  absl::FormatDuration(trouble.limit)),
          .remedy = trouble.hook == "log"
                        ? "check that something reads this program's standard error, or find "
                          "where its log hook is blocked (gdb -p PID)"
                        : "find where the embedding program's hook is blocked (gdb -p PID)"};
}

class ThreadMonitor {
 public:
  ThreadMonitor(Env& env, RealLoop& loop, HookRunner& hooks)
      : waits_(env.waits),
        hooks_(hooks),
        waker_(std::make_shared<Waker>(loop, [this] { Inspect(); })),
        shortage_(loop.SubscribeToWorkerShortage([this](const absl::Status& shortage) {
          if (shortage.ok()) return waits_.Clear(kWorkersPart);
          waits_.Set(kWorkersPart, ThreadNotStarted("work on files, keys and names", shortage));
        })) {
    hooks_.SetActivityCallback([&loop, weak = std::weak_ptr(waker_)] {
      loop.Post([weak] {
        if (const auto waker = weak.lock()) waker->After(kInspectionPeriod);
      });
    });
    waker_->After(kInspectionPeriod);
  }

  ~ThreadMonitor() { hooks_.SetActivityCallback(nullptr); }

 private:
  void Inspect() {
    const HookRunner::Inspection inspection = hooks_.Inspect();
    if (inspection.active) waker_->After(kInspectionPeriod);
    std::set<std::string> ended = std::exchange(parts_, {});
    for (const HookRunner::Trouble& trouble : inspection.troubles) {
      const std::string part = "hook " + trouble.hook;
      ended.erase(part);
      parts_.insert(part);
      waits_.Set(part, Describe(trouble));
    }
    for (const std::string& part : ended) waits_.Clear(part);
  }

  Waits& waits_;
  HookRunner& hooks_;
  std::set<std::string> parts_;  // Those of the hooks that have a wait.
  const std::shared_ptr<Waker> waker_;
  Handle shortage_;
};

}  // namespace

Handle ReportThreadTrouble(Env& env, RealLoop& loop, HookRunner& hooks) {
  return Handle::Own(std::make_unique<ThreadMonitor>(env, loop, hooks));
}

}  // namespace mooring::base
