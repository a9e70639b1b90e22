#include "kubelet/health_check.h"

#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/thread/no_throw.h"

namespace mooring::kubelet {
namespace {

constexpr int kPeriodsUntilOverdue = 3;

class PeriodicCheck : public std::enable_shared_from_this<PeriodicCheck> {
 public:
  // A check that hangs is reported through Ready, so its queue needs no limit of its own.
  PeriodicCheck(base::Loop& loop, nodestatus::Presence& presence, base::HookRunner& hooks,
                HealthCheck check)
      : loop_(loop),
        presence_(presence),
        queue_(hooks.AddQueue("health check " + check.name, absl::InfiniteDuration())),
        check_(std::make_shared<HealthCheck>(std::move(check))) {
    Publish({.pending = true});
  }

  void Start() {
    const absl::Duration limit = kPeriodsUntilOverdue * check_->period;
    timer_ = loop_.After(limit, [this, limit] {
      Report(absl::DeadlineExceededError("no answer for " + absl::FormatDuration(limit)));
    });
    queue_.Post([&loop = loop_, weak = weak_from_this(), check = check_] {
      loop.Post([weak, result = base::NoThrow(check->check)] {
        if (const auto self = weak.lock()) self->OnResult(result);
      });
    });
  }

 private:
  void OnResult(const absl::Status& result) {
    Report(result);
    timer_ = loop_.After(check_->period, [this] { Start(); });
  }

  void Report(const absl::Status& result) {
    if (result.ok()) return Publish({});
    Publish({.not_ready = {
                 absl::StrCat("health check ", check_->name, " failed: ", result.message())}});
  }

  void Publish(Facts facts) {
    presence_.SetFacts(nodestatus::Rank::kBuiltIn, "check/" + check_->name, std::move(facts));
  }

  base::Loop& loop_;
  nodestatus::Presence& presence_;
  base::HookQueue& queue_;
  const std::shared_ptr<const HealthCheck> check_;  // A call that is running shares it.
  base::Handle timer_;
};

}  // namespace

base::Handle RunHealthCheck(base::Loop& loop, nodestatus::Presence& presence,
                            base::HookRunner& hooks, HealthCheck check) {
  auto periodic = std::make_shared<PeriodicCheck>(loop, presence, hooks, std::move(check));
  periodic->Start();
  return base::Handle([periodic]() mutable { periodic.reset(); });
}

}  // namespace mooring::kubelet
