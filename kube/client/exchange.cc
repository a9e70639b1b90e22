#include "kube/client/exchange.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/event/waker.h"
#include "base/net/url.h"
#include "base/util/text.h"
#include "kube/wire/wire.h"

namespace mooring::kube {
namespace {

constexpr int kMaxTries = 10;
constexpr int kMaxBreaks = 3;
constexpr size_t kMaxErrorSize = size_t{256} << 10;
// However long a stream may last, it has this long to begin.
constexpr absl::Duration kBeginTimeout = absl::Seconds(15);
// A caller that is in more of a hurry than this says nothing about the server by timing out.
constexpr absl::Duration kFairWait = absl::Seconds(3);

std::optional<absl::Duration> RetryAfter(int status, const HttpFields& headers) {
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

absl::Status Check(const Request& request, absl::string_view token) {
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

Exchange::Exchange(base::Env& env, Request request, Callbacks callbacks)
    : loop_(env.loop),
      cluster_clock_(env.cluster_clock),
      request_(std::move(request)),
      callbacks_(std::make_shared<Callbacks>(std::move(callbacks))),
      start_(loop_.Mono()) {
  Later(absl::ZeroDuration(), [this] { Begin(); });
  deadline_ =
      loop_.After(callbacks_->data ? std::min(request_.timeout, kBeginTimeout) : request_.timeout,
                  [this] { OnDeadline(); });
}

void Exchange::Begin() {
  try_ = std::make_unique<Try>();
  if (const std::shared_ptr<Channel> channel = callbacks_->channel()) {
    try_->channel = channel;
    try_->link = channel->Acquire();
    try_->token = channel->token();
    if (!try_->link) {
      try_->news = channel->OnSettled([this](const absl::Status& status) {
        Later(absl::ZeroDuration(), [this, status] {
          if (status.ok()) return Begin();
          if (Tried()) Finish(status);
        });
      });
      return;
    }
  }
  if (!try_->link) return Finish(absl::FailedPreconditionError("there is no credential yet"));
  if (const absl::Status status = Check(request_, try_->token); !status.ok()) return Finish(status);
  Send();
}

void Exchange::Send() {
  ++tries_;
  Link& link = *try_->link;
  WireRequest wire{.method = request_.method,
                   .target = link.endpoint().server.path + request_.target,
                   .headers = {{"user-agent", "mooring"}, {"accept", request_.accept}},
                   .body = request_.body};
  if (!wire.body.empty()) wire.headers.emplace_back("content-type", request_.content_type);
  if (!try_->token.empty()) wire.headers.emplace_back("authorization", "Bearer " + try_->token);
  try_->sent = loop_.Mono();
  try_->news = link.OnEnd([this](const absl::Status& status) { OnLinkEnd(status); });
  try_->wire = link.Send(
      std::move(wire),
      {.headers = [this](int status, const HttpFields& headers) { OnHeaders(status, headers); },
       .data = [this](absl::string_view bytes) { OnData(bytes); },
       .done = [this](const absl::Status& status) { OnEnd(status); }});
}

void Exchange::OnHeaders(int status, const HttpFields& headers) {
  try_->link->Heard();
  try_->status = status;
  if (const auto date = Date(headers)) cluster_clock_.Observe(*date, loop_.Mono() - try_->sent);
  try_->retry_after = RetryAfter(status, headers);
  if (const auto channel = try_->channel.lock())
    channel->Answered(*try_->link, status, try_->token);
  if (!Tried() || !streaming()) return;
  deadline_ = loop_.After(start_ + request_.timeout - loop_.Mono(), [this] { OnDeadline(); });
  OnData("");
}

void Exchange::OnData(absl::string_view bytes) {
  try_->link->Heard();
  if (streaming()) {
    const auto callbacks = callbacks_;
    return callbacks->data(bytes);
  }
  if (try_->body.size() + bytes.size() <= (succeeded() ? request_.max_reply_size : kMaxErrorSize)) {
    try_->body.append(bytes.data(), bytes.size());
    return;
  }
  Finish(succeeded() ? absl::DataLossError(absl::StrCat("the reply is larger than ",
                                                        request_.max_reply_size, " bytes"))
                     : ErrorFromReply(try_->status, ""));
}

void Exchange::OnEnd(const absl::Status& status) {
  if (!status.ok()) return OnBroken(status);
  if (succeeded()) return Finish(std::move(try_->body));
  // A gateway's error page may repeat the request's headers.
  if (try_->status != 0 && !try_->token.empty() && !Unwrap(try_->body).ok()) {
    absl::StrReplaceAll({{try_->token, "[token]"}}, &try_->body);
  }
  absl::Status error = ErrorFromReply(try_->status, try_->body);
  // A version that is too new comes with Retry-After, but only another version will do.
  if (!try_->retry_after || tries_ >= kMaxTries || absl::IsOutOfRange(error)) return Finish(error);
  const absl::Duration delay = std::max(*try_->retry_after, absl::Milliseconds(100));
  Again(base::RandomBetween(loop_, delay, delay * 1.25), std::move(error));
}

void Exchange::OnBroken(const absl::Status& status) {
  try_->news.Reset();
  if (const auto channel = try_->channel.lock()) channel->Broke(*try_->link, status);
  if (try_->status == 0 && !Tried()) return;
  absl::Status error = absl::UnavailableError(
      absl::StrCat(try_->link->endpoint().ToString(), ": ", status.message()));
  const bool safe = absl::IsAborted(status) || (request_.method == "GET" && !streaming());
  if (!safe || ++breaks_ == kMaxBreaks) return Finish(error);
  Again(absl::ZeroDuration(), std::move(error));
}

void Exchange::OnLinkEnd(const absl::Status& status) {
  if (!status.ok()) return Later(absl::ZeroDuration(), [this, status] { OnBroken(status); });
  if (!callbacks_->data) return;
  Later(absl::ZeroDuration(), [this] {
    if (streaming()) return Finish(std::string());
    if (try_->status == 0) OnBroken(absl::UnavailableError("the connection was replaced"));
  });
}

void Exchange::OnDeadline() {
  const bool backing_off = !try_->link && try_->channel.expired();
  if (backing_off && !last_error_.ok()) return Finish(last_error_);
  if (try_->status == 0) {
    const bool fair = try_->link && loop_.Mono() - try_->sent >= kFairWait;
    if (const auto channel = try_->channel.lock(); channel && fair) channel->TimedOut(*try_->link);
    if (!Tried()) return;
  }
  Finish(absl::DeadlineExceededError(absl::StrCat(
      try_->link ? "no reply from " + try_->link->endpoint().ToString()
                 : "no connection to the API server",
      " in ", absl::FormatDuration(absl::Trunc(loop_.Mono() - start_, absl::Milliseconds(100))))));
}

void Exchange::Later(absl::Duration delay, std::function<void()> step) {
  step_ = loop_.After(delay, std::move(step));
}

void Exchange::Again(absl::Duration delay, absl::Status error) {
  last_error_ = std::move(error);
  try_ = std::make_unique<Try>();
  Later(delay, [this] { Begin(); });
}

bool Exchange::Tried() {
  const std::weak_ptr<bool> alive = alive_;
  const auto callbacks = callbacks_;
  // Not held during the call, in which the owner may destroy all that the channel refers to.
  const Channel* channel = try_->channel.lock().get();
  callbacks->tried(request_.method, try_->status, channel);
  return !alive.expired();
}

void Exchange::Finish(absl::StatusOr<std::string> result) {
  try_ = std::make_unique<Try>();
  step_.Reset();
  deadline_.Reset();
  const auto callbacks = callbacks_;
  callbacks->done(std::move(result));
}

}  // namespace mooring::kube
