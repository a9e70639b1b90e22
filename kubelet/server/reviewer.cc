#include "kubelet/server/reviewer.h"

#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/pki/keys.h"

namespace mooring::kubelet {
namespace {

constexpr absl::Duration kFailingLimit = absl::Seconds(15);

}  // namespace

Reviewer::Reviewer(base::Env& env, Config config)
    : env_(env),
      config_(std::move(config)),
      cache_(env.loop, config_.granted_ttl, config_.refused_ttl),
      watchdog_(env, config_.kind,
                {.reason = base::Reason("ReviewsFailing"),
                 .message = absl::StrCat("the secure port refuses clients because the node's ",
                                         config_.kind, "s fail"),
                 .remedy = config_.remedy}) {}

bool Reviewer::IsGranted(const std::string& question) const {
  return cache_.Find(base::Sha256(question)).value_or(ReviewResult()).granted;
}

base::Handle Reviewer::Review(std::string question, std::string requester, Done done) {
  const std::string key = base::Sha256(question);
  if (std::optional<ReviewResult> cached = cache_.Find(key)) {
    return env_.loop.After(absl::ZeroDuration(),
                           [done = std::move(done), result = *std::move(cached)] { done(result); });
  }
  std::shared_ptr<Question> shared =
      in_flight_.contains(key) ? in_flight_.at(key) : waiting_[key].lock();
  if (!shared) {
    shared = std::make_shared<Question>();
    shared->text = std::move(question);
    shared->requester = std::move(requester);
    shared->was_granted = cache_.WasGranted(key);
    shared->asked = env_.loop.Mono();
    waiting_[key] = shared;
  }
  base::Handle subscription = shared->answered.Subscribe(std::move(done));
  SendWaitingQuestions();
  return base::Handle::Own(std::make_unique<std::pair<std::shared_ptr<Question>, base::Handle>>(
      std::move(shared), std::move(subscription)));
}

void Reviewer::SendWaitingQuestions() {
  std::erase_if(waiting_, [](const auto& entry) { return entry.second.expired(); });
  for (std::string key = ChooseNext(); !key.empty(); key = ChooseNext()) {
    const std::shared_ptr<Question> question = waiting_.extract(key).mapped().lock();
    // It stays in flight even if everyone who asked leaves, or leaving would bypass the limit.
    in_flight_[key] = question;
    last_turns_[question->requester] = ++turns_;
    question->call = config_.send(
        question->text,
        [this, key](const absl::StatusOr<ReviewResult>& result) { Finish(key, result); });
  }
  // A requester whose turn is that old would come first in any case.
  std::erase_if(last_turns_,
                [this](const auto& entry) { return entry.second + waiting_.size() < turns_; });
}

std::string Reviewer::ChooseNext() const {
  if (in_flight_.size() >= kMaxInFlight + kReservedForGranted) return "";
  std::string chosen;
  std::tuple<bool, uint64_t, absl::Duration> best;
  for (const auto& [key, weak] : waiting_) {
    const std::shared_ptr<Question> question = weak.lock();
    if (!question->was_granted && in_flight_.size() >= kMaxInFlight) continue;
    const auto turn = last_turns_.find(question->requester);
    const std::tuple rank(!question->was_granted, turn == last_turns_.end() ? 0 : turn->second,
                          question->asked.since_origin);
    if (chosen.empty() || rank < best) std::tie(chosen, best) = std::tie(key, rank);
  }
  return chosen;
}

void Reviewer::Finish(std::string key, const absl::StatusOr<ReviewResult>& result) {
  const std::shared_ptr<Question> question = in_flight_.extract(key).mapped();
  if (result.ok()) cache_.Remember(key, *result);
  NoteOutcome(result.status());
  question->answered.Emit(result);
  if (!result.ok()) FailOverdueQuestions(result.status());
  SendWaitingQuestions();
}

// In an outage, a long queue would otherwise make its last client wait for every timeout in turn.
void Reviewer::FailOverdueQuestions(const absl::Status& error) {
  std::vector<std::shared_ptr<Question>> overdue;
  for (auto& [key, weak] : waiting_) {
    const std::shared_ptr<Question> question = weak.lock();
    if (!question || question->was_granted || env_.loop.Mono() < question->asked + kTimeout)
      continue;
    overdue.push_back(question);
    weak.reset();
  }
  for (const auto& question : overdue) question->answered.Emit(error);
}

void Reviewer::NoteOutcome(const absl::Status& status) {
  if (status.ok()) {
    watchdog_.Satisfy();
    probe_backoff_.Reset();
    probe_.Reset();
    return;
  }
  watchdog_.Expect(kFailingLimit);
  watchdog_.NoteError(status);
  if (probe_) return;
  probe_ = env_.loop.After(probe_backoff_.Next(env_.loop), [this] {
    probe_ = config_.send(config_.probe, [this](const absl::StatusOr<ReviewResult>& result) {
      probe_.Reset();
      NoteOutcome(result.status());
    });
  });
}

}  // namespace mooring::kubelet
