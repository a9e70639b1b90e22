#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "mooring/status.h"

namespace mooring::base {

// Judges a component by its outcome. The component says what should happen and how soon; if it has
// not happened by then, the watchdog shows a wait with the last error, whatever went wrong and
// whether or not any error path noticed. Used on the loop.
class Watchdog {
 public:
  // `overdue` is the wait to show under `part`. The last error is added to its message.
  Watchdog(Env& env, std::string part, Wait overdue, std::optional<Dependencies> dependencies = {});
  // The same with a wait that is made only when it is due. The watchdogs that every node has use
  // this, because their texts would be a twentieth of its memory.
  Watchdog(Env& env, std::string part, std::function<Wait()> overdue,
           std::optional<Dependencies> dependencies = {});
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  // Withdraws its wait.
  ~Watchdog();

  // The outcome is expected within `limit`. If it is expected already, the first deadline stays.
  void Expect(absl::Duration limit);
  // The outcome has happened, or is no longer wanted. This ends the wait and forgets the error.
  void Satisfy();
  // The outcome has happened, and is expected again within `limit`.
  void SatisfyAndExpect(absl::Duration limit);

  // Remembers why the latest attempt failed.
  void NoteError(const absl::Status& error);
  // Shows the wait now, for an error that trying again is unlikely to fix.
  void Fail(const absl::Status& error);

 private:
  void Show();

  Env& env_;
  const std::string part_;
  const std::function<Wait()> overdue_;
  const std::optional<Dependencies> dependencies_;
  absl::Status last_error_;
  bool showing_ = false;
  Handle deadline_;
};

// Off-loop work that has not ended after this long is reported.
inline constexpr absl::Duration kOperationLimit = absl::Seconds(10);

// Describes off-loop work for the OperationOverdue wait.
struct Operation {
  std::string what;    // Such as "reading /etc/kubernetes/kubelet.conf".
  std::string remedy;  // Names the setting, file or command to look at.
  absl::Duration limit = kOperationLimit;
};

// The Operation for work on one file or directory. `verb` is like "reading".
Operation FileOperation(absl::string_view verb, const std::string& path);

// Loop::Offload, with a wait that names the operation for as long as it is overdue.
Handle Offload(Env& env, Operation operation, std::function<void()> work,
               std::function<void()> done);

// The same for work that returns a value, which `done` receives.
template <typename Work, typename Done>
Handle Compute(Env& env, Operation operation, Work work, Done done) {
  auto result = std::make_shared<std::optional<std::invoke_result_t<Work>>>();
  return Offload(
      env, std::move(operation),
      [result, work = std::move(work)]() mutable { result->emplace(work()); },
      [result, done = std::move(done)]() mutable { done(std::move(**result)); });
}

}  // namespace mooring::base
