#include "kubelet/health_check.h"

#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"

namespace mooring::kubelet {
namespace {

absl::Status Guarded(const std::function<absl::Status()>& check) {
  try {
    return check();
  } catch (const std::exception& error) {
    return absl::InternalError(absl::StrCat("it threw: ", error.what()));
  } catch (...) {
    return absl::InternalError("it threw");
  }
}

class Runner : public std::enable_shared_from_this<Runner> {
 public:
  Runner(base::Loop& loop, nodestatus::Presence& presence, base::CallbackThread& thread,
         HealthCheck check)
      : loop_(loop), presence_(presence), thread_(thread), check_(std::move(check)) {
    Say({.pending = true});
  }

  void Ask() {
    base::Loop& loop = loop_;
    timer_ = loop.After(3 * check_.period, [this] {
      Report(absl::DeadlineExceededError(
          absl::StrCat("no answer for ", absl::FormatDuration(3 * check_.period))));
    });
    thread_.Post([&loop, weak = weak_from_this(), check = check_.check] {
      loop.Post([weak, result = Guarded(check)] {
        if (const auto self = weak.lock()) self->Answered(result);
      });
    });
  }

 private:
  void Answered(const absl::Status& result) {
    Report(result);
    timer_ = loop_.After(check_.period, [this] { Ask(); });
  }

  void Report(const absl::Status& result) {
    Facts facts;
    if (!result.ok())
      facts.not_ready = {absl::StrCat("health check ", check_.name, " failed: ", result.message())};
    Say(std::move(facts));
  }

  void Say(Facts facts) {
    presence_.SetFacts(nodestatus::Rank::kBuiltIn, "check/" + check_.name, std::move(facts));
  }

  base::Loop& loop_;
  nodestatus::Presence& presence_;
  base::CallbackThread& thread_;
  const HealthCheck check_;
  base::Handle timer_;
};

}  // namespace

base::Handle RunHealthCheck(base::Loop& loop, nodestatus::Presence& presence,
                            base::CallbackThread& thread, HealthCheck check) {
  auto runner = std::make_shared<Runner>(loop, presence, thread, std::move(check));
  runner->Ask();
  return base::Handle([runner]() mutable { runner.reset(); });
}

}  // namespace mooring::kubelet
