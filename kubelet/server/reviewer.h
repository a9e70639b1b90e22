#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/env/watchdog.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "kubelet/server/review_cache.h"

namespace mooring::kubelet {

// Gets reviews of one kind from the API server for the secure port's clients. Used on the loop.
//
// Results are cached, and identical questions share one review. Only a few reviews are in flight
// at once, so that clients cannot crowd out the node's own requests. The others wait in a queue
// that a flood cannot monopolise: a question that was granted last time goes first and has slots
// of its own, and otherwise requesters take turns.
//
// After a failure it repeats a harmless review until one succeeds, and shows the wait
// ReviewsFailing if that takes long.
class Reviewer {
 public:
  static constexpr size_t kMaxInFlight = 8;
  static constexpr size_t kReservedForGranted = 4;
  // How long the API server has for a review. The client adds what a slow link needs.
  static constexpr absl::Duration kTimeout = absl::Seconds(5);

  using Done = std::function<void(const absl::StatusOr<ReviewResult>&)>;

  struct Config {
    std::string kind;  // Such as "TokenReview".
    absl::Duration granted_ttl;
    absl::Duration refused_ttl;
    // Sends a question to the API server.
    std::function<base::Handle(const std::string& question, Done)> send;
    std::string probe;   // A question for finding out whether reviews work.
    std::string remedy;  // For ReviewsFailing.
  };

  Reviewer(base::Env& env, Config config);
  Reviewer(const Reviewer&) = delete;
  Reviewer& operator=(const Reviewer&) = delete;

  // Whether the cache holds a grant that has not expired.
  bool IsGranted(const std::string& question) const;
  // `requester` is an address or a user. Errors are not cached.
  base::Handle Review(std::string question, std::string requester, Done done);

 private:
  struct Question {
    std::string text;
    std::string requester;
    bool was_granted = false;
    base::MonoTime asked;
    base::Signal<const absl::StatusOr<ReviewResult>&> answered;
    base::Handle call;  // Set once it is in flight.
  };

  void SendWaitingQuestions();
  // The key of the question to send next, or "" if none may be sent now.
  std::string ChooseNext() const;
  void Finish(std::string key, const absl::StatusOr<ReviewResult>& result);
  void FailOverdueQuestions(const absl::Status& error);
  void NoteOutcome(const absl::Status& status);

  base::Env& env_;
  const Config config_;
  ReviewCache cache_;
  // Both are keyed by the question's digest. A waiting question belongs to those who asked it.
  std::map<std::string, std::weak_ptr<Question>> waiting_;
  std::map<std::string, std::shared_ptr<Question>> in_flight_;
  // For each recent requester, the number of the review that it last started.
  std::map<std::string, uint64_t> last_turns_;
  uint64_t turns_ = 0;
  base::Watchdog watchdog_;
  base::Backoff probe_backoff_{absl::Seconds(2), absl::Seconds(10)};
  base::Handle probe_;
};

}  // namespace mooring::kubelet
