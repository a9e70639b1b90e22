#include "kube/client/exchange.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/event/waker.h"
#include "base/net/url.h"
#include "base/util/text.h"
#include "kube/client/client.h"
#include "kube/wire/wire.h"

namespace mooring::kube {
namespace {

constexpr int kMaxAttempts = 10;
constexpr int kMaxBrokenConnections = 3;
constexpr size_t kMaxErrorSize = size_t{256} << 10;
// However long a stream may last, it has this long to begin.
constexpr absl::Duration kStreamStartTimeout = absl::Seconds(15);
// A timeout that comes sooner than this after sending is not counted against the server.
constexpr absl::Duration kShortestMeaningfulWait = absl::Seconds(3);
// A link that has received bytes this recently may have our reply queued behind them.
constexpr absl::Duration kBusyPeriod = absl::Seconds(2);
// How often an overdue request checks whether it still has a reason to wait.
constexpr absl::Duration kRecheckPeriod = absl::Seconds(1);
// A proxy or load balancer acknowledges an upload at once, which hides its progress. So each byte
// beyond a usual request's size adds the time that it would take on the slowest link we support.
constexpr size_t kUsualBodySize = size_t{8} << 10;
constexpr int kSlowestBytesPerSecond = 1000;

std::optional<absl::Duration> RetryDelay(int status, const HttpFields& headers) {
  if (status != 429 && status < 500) return std::nullopt;
  for (const auto& [name, value] : headers) {
    uint32_t seconds = 0;
    if (name == "retry-after" && absl::SimpleAtoi(value, &seconds)) return absl::Seconds(seconds);
  }
  return std::nullopt;
}

std::optional<absl::Time> Date(const HttpFields& headers) {
  for (const auto& [name, value] : headers) {
    absl::Time date;
    if (name == "date" && absl::ParseTime("%a, %d %b %Y %H:%M:%S GMT", value, &date, nullptr) &&
        date != absl::InfiniteFuture() && date != absl::InfinitePast()) {
      return date;
    }
  }
  return std::nullopt;
}

absl::Status Validate(const Request& request, absl::string_view token) {
  if (!base::IsVisibleAscii(token)) {
    return absl::InvalidArgumentError("the bearer token has a space or a control character");
  }
  if (request.method.empty() || !base::IsVisibleAscii(request.method + request.target) ||
      request.target[0] != '/') {
    return absl::InvalidArgumentError("a request needs a method, and an escaped absolute path");
  }
  if (!base::IsVisibleAscii(
          absl::StrReplaceAll(request.accept + request.content_type, {{" ", ""}}))) {
    return absl::InvalidArgumentError("a media type has a control character");
  }
  return absl::OkStatus();
}

}  // namespace

Exchange::Exchange(base::Env& env, const RoundTrip& round_trip, Request request,
                   Callbacks callbacks)
    : loop_(env.loop),
      cluster_clock_(env.cluster_clock),
      round_trip_(round_trip),
      request_(std::move(request)),
      callbacks_(std::make_shared<Callbacks>(std::move(callbacks))),
      start_(loop_.Mono()),
      last_progress_(start_) {
  Schedule(absl::ZeroDuration(), [this] { Begin(); });
  ScheduleDeadline(Deadline() - start_);
}

void Exchange::Begin() {
  attempt_ = std::make_unique<Attempt>();
  const std::shared_ptr<Channel> channel = callbacks_->channel();
  if (!channel) return Finish(absl::FailedPreconditionError("there is no credential yet"));
  attempt_->channel = channel;
  attempt_->link = channel->Acquire(request_.urgent || callbacks_->data);
  if (!attempt_->link) return AwaitLink(*channel);
  if (request_.hold_back > 0 && !std::exchange(held_back_, true)) {
    attempt_->link = nullptr;
    return Schedule(round_trip_.get() * request_.hold_back, [this] { Begin(); });
  }
  attempt_->token = channel->token();
  const absl::Status valid = Validate(request_, attempt_->token);
  if (valid.ok()) return Send(channel->credential());
  Schedule(absl::ZeroDuration(), [this, valid] { Finish(valid); });
}

void Exchange::AwaitLink(Channel& channel) {
  const bool dialling = channel.dialling();
  attempt_->subscription =
      channel.OnChange(request_.urgent, [this, dialling](const absl::Status& status) {
        if (dialling && status.ok()) last_progress_ = loop_.Mono();
        attempt_->subscription.Reset();
        Schedule(absl::ZeroDuration(), [this, status] {
          if (status.ok()) return Begin();
          if (ReportAttempt()) Finish(status);
        });
      });
}

void Exchange::Send(const Credential& credential) {
  ++attempts_;
  Link& link = *attempt_->link;
  WireRequest wire{.method = request_.method,
                   .target = link.endpoint().server.path + request_.target,
                   .headers = {{"user-agent", "mooring"}, {"accept", request_.accept}},
                   .body = request_.body};
  if (!wire.body.empty()) wire.headers.emplace_back("content-type", request_.content_type);
  if (!attempt_->token.empty()) {
    wire.headers.emplace_back("authorization", "Bearer " + attempt_->token);
  }
  wire.headers.insert(wire.headers.end(), credential.headers.begin(), credential.headers.end());
  attempt_->sent = loop_.Mono();
  attempt_->subscription = link.OnEnd([this](const absl::Status& status) { OnLinkEnd(status); });
  attempt_->sending = link.Send(
      std::move(wire),
      {.headers = [this](int status, const HttpFields& headers) { OnHeaders(status, headers); },
       .data = [this](absl::string_view bytes) { OnData(bytes); },
       .done = [this](const absl::Status& status) { OnEnd(status); }});
}

void Exchange::OnHeaders(int status, const HttpFields& headers) {
  attempt_->status = status;
  attempt_->retry_after = RetryDelay(status, headers);
  if (succeeded()) last_progress_ = loop_.Mono();
  // An embedder's request may be answered by an aggregated API, which has a clock of its own.
  if (const auto date = Date(headers); date && !request_.for_embedder) {
    cluster_clock_.Observe(*date, loop_.Mono() - attempt_->sent);
  }
  if (const auto channel = attempt_->channel.lock()) {
    channel->OnAnswer(*attempt_->link, request_, status, attempt_->token);
  }
  if (!ReportAttempt(headers) || !streaming()) return;
  ScheduleDeadline(Deadline() - loop_.Mono());
  OnData("");
}

void Exchange::OnData(absl::string_view bytes) {
  if (streaming()) {
    const auto callbacks = callbacks_;
    return callbacks->data(bytes);
  }
  const size_t size = attempt_->body.size() + bytes.size();
  if (succeeded()) {
    last_progress_ = loop_.Mono();
    attempt_->backlog = Backlog::kUnknown;
    if (size > request_.max_reply_size) {
      return Finish(absl::DataLossError(
          absl::StrCat("the reply is larger than ", request_.max_reply_size, " bytes")));
    }
  } else if (size > kMaxErrorSize) {
    return Finish(ErrorFromReply(attempt_->status, ""));
  }
  attempt_->body.append(bytes.data(), bytes.size());
}

void Exchange::OnEnd(const absl::Status& status) {
  if (!status.ok()) return OnBroken(status);
  if (succeeded()) return Finish(std::move(attempt_->body));
  // A gateway's error page may repeat the request's headers.
  if (attempt_->status != 0 && !attempt_->token.empty() && !Unwrap(attempt_->body).ok()) {
    absl::StrReplaceAll({{attempt_->token, "[token]"}}, &attempt_->body);
  }
  absl::Status error = ErrorFromReply(attempt_->status, attempt_->body);
  // "Too large resource version" comes with Retry-After, but the caller must ask for another one.
  if (!attempt_->retry_after || attempts_ >= kMaxAttempts || absl::IsOutOfRange(error)) {
    return Finish(error);
  }
  const absl::Duration delay = std::max(*attempt_->retry_after, absl::Milliseconds(100));
  RetryAfter(base::RandomBetween(loop_, delay, delay * 1.25), std::move(error));
}

void Exchange::OnBroken(const absl::Status& status) {
  attempt_->subscription.Reset();
  if (const auto channel = attempt_->channel.lock()) channel->OnBreak(*attempt_->link, status);
  if (attempt_->status == 0 && !ReportAttempt()) return;
  absl::Status error = absl::UnavailableError(
      absl::StrCat(attempt_->link->endpoint().ToString(), ": ", status.message()));
  const bool unprocessed = absl::IsAborted(status);
  // A new connection refuses the streams that we opened before we knew its limit. It is not broken.
  if (!unprocessed || !attempt_->link->connection().open()) ++broken_connections_;
  const bool safe_to_resend = unprocessed || (request_.method == "GET" && !streaming());
  if (!safe_to_resend || broken_connections_ == kMaxBrokenConnections ||
      attempts_ >= kMaxAttempts) {
    return Finish(error);
  }
  RetryAfter(absl::ZeroDuration(), std::move(error));
}

void Exchange::OnLinkEnd(const absl::Status& status) {
  if (!status.ok()) return Schedule(absl::ZeroDuration(), [this, status] { OnBroken(status); });
  // A call may finish on a retired link. A stream would keep the link open, so it has to end.
  if (!callbacks_->data) return;
  Schedule(absl::ZeroDuration(), [this] {
    if (streaming()) return Finish(std::string());
    if (attempt_->status == 0) OnBroken(absl::UnavailableError("the connection was replaced"));
  });
}

base::MonoTime Exchange::Deadline() const {
  absl::Duration limit = request_.timeout;
  if (callbacks_->data && !streaming()) limit = std::min(limit, kStreamStartTimeout);
  if (timeout_is_fixed()) return start_ + limit;
  limit += kRoundTripsPerRequest * round_trip_.get();
  if (streaming()) return start_ + limit;

  if (attempt_->status == 0 && request_.body.size() > kUsualBodySize) {
    limit += absl::Seconds(request_.body.size() - kUsualBodySize) / kSlowestBytesPerSecond;
  }
  // Whatever arrives on an HTTP/1.1 connection is part of our reply, even half a TLS record.
  if (attempt_->link && !attempt_->link->connection().multiplexed()) {
    const base::MonoTime received = attempt_->link->connection().last_received();
    if (received > attempt_->sent) return std::max(received, last_progress_) + limit;
  }
  return last_progress_ + limit;
}

void Exchange::ScheduleDeadline(absl::Duration delay) {
  deadline_ = loop_.After(delay, [this] { OnDeadline(); });
}

void Exchange::OnDeadline() {
  const base::MonoTime now = loop_.Mono();
  if (now < Deadline()) return ScheduleDeadline(Deadline() - now);
  if (timeout_is_fixed() || streaming()) return TimeOut();

  if (!attempt_->link) {
    // The dialer has time limits of its own, and reports its failure to us.
    const auto channel = attempt_->channel.lock();
    if (channel && channel->dialling()) return ScheduleDeadline(kRecheckPeriod);
  } else if (attempt_->backlog == Backlog::kUnknown && attempt_->link->connection().multiplexed() &&
             now - attempt_->link->connection().last_received() < kBusyPeriod + round_trip_.get()) {
    attempt_->backlog = Backlog::kAwaited;
    attempt_->backlog_ping = attempt_->link->AwaitBacklog([this] {
      if (attempt_->backlog != Backlog::kAwaited) return;
      attempt_->backlog = Backlog::kArrived;
      ScheduleDeadline(absl::ZeroDuration());
    });
  }
  if (attempt_->backlog == Backlog::kAwaited) return ScheduleDeadline(kRecheckPeriod);
  TimeOut();
}

void Exchange::TimeOut() {
  const Link* link = attempt_->link.get();
  const bool backing_off = !link && attempt_->channel.expired();
  if (backing_off && !last_error_.ok()) return Finish(last_error_);
  const absl::Status error = absl::DeadlineExceededError(absl::StrCat(
      link ? "no reply from " + link->endpoint().ToString() : "no connection to the API server",
      " in ", absl::FormatDuration(absl::Trunc(loop_.Mono() - start_, absl::Milliseconds(100)))));
  // A fixed timeout may be too short for the link, and a stream's only marks the end of its life.
  const bool servers_fault = link && !timeout_is_fixed() && !streaming() &&
                             loop_.Mono() - attempt_->sent >= kShortestMeaningfulWait;
  if (const auto channel = attempt_->channel.lock(); channel && servers_fault) {
    channel->OnTimeout(*link);
  }
  if (attempt_->status == 0 && !ReportAttempt()) return;
  Finish(error);
}

void Exchange::Schedule(absl::Duration delay, std::function<void()> step) {
  step_ = loop_.After(delay, std::move(step));
}

void Exchange::RetryAfter(absl::Duration delay, absl::Status error) {
  last_error_ = std::move(error);
  attempt_ = std::make_unique<Attempt>();
  Schedule(delay, [this] { Begin(); });
}

bool Exchange::ReportAttempt(const HttpFields& headers) {
  const std::weak_ptr<bool> alive = alive_;
  const auto callbacks = callbacks_;
  // The channel is not held during the call, in which the owner may destroy all that it refers to.
  const Channel* channel = attempt_->channel.lock().get();
  callbacks->attempted({request_, attempt_->status, channel, headers});
  return !alive.expired();
}

void Exchange::Finish(absl::StatusOr<std::string> result) {
  attempt_ = std::make_unique<Attempt>();
  step_.Reset();
  deadline_.Reset();
  const auto callbacks = callbacks_;
  callbacks->done(std::move(result));
}

}  // namespace mooring::kube
