#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "kube/client/channel.h"
#include "kube/client/link.h"
#include "kube/wire/request.h"

namespace mooring::kube {

// One request, from waiting for a link to the last byte of its reply.
//
// Each attempt gets a link from the channel, sends the request and reads the reply. Another attempt
// follows a reply with Retry-After, and a broken connection if the request is safe to resend.
//
// Unless its timeout is fixed, the request is not cut off while it makes progress. The time spent
// connecting does not count, each part of the reply restarts the clock, and a reply that may be
// queued behind other replies is waited for.
//
// It begins on the next turn of the loop. Destroying it cancels it, and any callback may do so.
class Exchange {
 public:
  // How one attempt went.
  struct Outcome {
    const Request& request;
    int status;              // The HTTP status, or 0 if there was no answer.
    const Channel* channel;  // Null if the channel no longer exists.
    const HttpFields& headers;
  };

  struct Callbacks {
    // Returns the channel for the next attempt, or null if there is none yet. It must not destroy
    // the exchange.
    std::function<std::shared_ptr<Channel>()> channel;
    std::function<void(const Outcome&)> attempted;
    // Receives a stream's body. If this is null, the body is collected for `done`.
    std::function<void(absl::string_view)> data;
    std::function<void(absl::StatusOr<std::string>)> done;
  };

  // `round_trip` outlives it.
  Exchange(base::Env& env, const RoundTrip& round_trip, Request request, Callbacks callbacks);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

 private:
  // Whether the bytes that were on their way when time ran out have arrived.
  enum class Backlog { kUnknown, kAwaited, kArrived };

  struct Attempt {
    std::weak_ptr<Channel> channel;
    std::shared_ptr<Link> link;  // Null until the request is sent.
    std::string token;
    base::MonoTime sent;
    int status = 0;
    std::optional<absl::Duration> retry_after;
    std::string body;
    Backlog backlog = Backlog::kUnknown;
    base::Handle subscription;  // To the channel at first, and then to the link.
    base::Handle sending;
    base::Handle backlog_ping;
  };

  bool succeeded() const { return attempt_->status / 100 == 2; }
  bool streaming() const { return callbacks_->data && succeeded(); }
  bool timeout_is_fixed() const { return request_.fixed_timeout || request_.for_embedder; }

  void Begin();
  void AwaitLink(Channel& channel);
  void Send(const Credential& credential);
  void OnHeaders(int status, const HttpFields& headers);
  void OnData(absl::string_view bytes);
  void OnEnd(const absl::Status& status);
  void OnBroken(const absl::Status& status);
  void OnLinkEnd(const absl::Status& status);

  base::MonoTime Deadline() const;
  void ScheduleDeadline(absl::Duration delay);
  void OnDeadline();
  void TimeOut();

  void Schedule(absl::Duration delay, std::function<void()> step);
  void RetryAfter(absl::Duration delay, absl::Status error);
  // Tells the owner how this attempt went. Returns false if the owner then destroyed the exchange.
  bool ReportAttempt(const HttpFields& headers = {});
  void Finish(absl::StatusOr<std::string> result);

  base::Loop& loop_;
  base::ClusterClock& cluster_clock_;
  const RoundTrip& round_trip_;
  const Request request_;
  const std::shared_ptr<const Callbacks> callbacks_;
  const base::MonoTime start_;
  base::MonoTime last_progress_;
  bool held_back_ = false;
  int attempts_ = 0;
  int broken_connections_ = 0;
  absl::Status last_error_;
  std::unique_ptr<Attempt> attempt_ = std::make_unique<Attempt>();
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  base::Handle step_;
  base::Handle deadline_;
};

}  // namespace mooring::kube
