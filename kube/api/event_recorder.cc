#include "kube/api/event_recorder.h"

#include <algorithm>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/event/rate_limiter.h"
#include "base/event/waker.h"
#include "base/net/url.h"
#include "base/util/text.h"
#include "kube/api/api.h"
#include "kube/client/retry.h"
#include "proto/event.pb.h"

namespace mooring::kube {
namespace {

constexpr size_t kMaxQueued = 512;
constexpr size_t kMaxSubjects = 4096;
// Events are not urgent, and must not compete with the join or with the change that they report.
constexpr absl::Duration kDelay = absl::Milliseconds(250);
constexpr int kBurst = 25;
constexpr absl::Duration kRefill = absl::Minutes(5);
// An API server that is starting may refuse a request until its authorizer has loaded.
constexpr int kMaxRefusals = 4;
// Leaves room for a suffix in the 253 bytes of a name.
constexpr size_t kMaxNamePrefix = 236;

bool IsDuplicate(const api::Event& a, const api::Event& b) {
  return a.involved_object().uid() == b.involved_object().uid() && a.reason() == b.reason() &&
         a.message() == b.message() && a.type() == b.type() &&
         a.involved_object().SerializeAsString() == b.involved_object().SerializeAsString();
}

class Recorder final : public EventRecorder {
 public:
  Recorder(base::Env& env, Client& client, std::string component, std::string host)
      : env_(env),
        client_(client),
        component_(std::move(component)),
        host_(std::move(host)),
        waker_(env.loop, [this] { Reconcile(); }),
        retry_(env.loop, client, waker_) {}

  void Normal(const EventSubject& subject, absl::string_view reason, std::string message) override {
    Record(subject, "Normal", reason, message);
  }

  void Warning(const EventSubject& subject, absl::string_view reason,
               std::string message) override {
    Record(subject, "Warning", reason, message);
  }

 private:
  void Record(const EventSubject& subject, const char* type, absl::string_view reason,
              absl::string_view message) {
    api::Event event = NewEvent(subject);
    event.set_type(type);
    event.set_reason(std::string(reason));
    event.set_message(base::Printable(message));
    for (api::Event& queued : queue_) {
      if (!IsDuplicate(queued, event)) continue;
      queued.set_count(queued.count() + 1);
      *queued.mutable_last_timestamp() = event.last_timestamp();
      return;
    }
    base::RateLimiter& limiter = LimiterFor(
        absl::StrCat(type, "/", subject.kind, "/", subject.namespace_name, "/", subject.name));
    if (!limiter.Allows(env_.loop.Mono())) {
      return env_.log.Verbose(2, "Dropping an Event over the rate limit", {{"reason", reason}});
    }
    limiter.Spend(env_.loop.Mono());
    if (queue_.size() == kMaxQueued) queue_.pop_front();
    if (queue_.empty()) first_queued_ = env_.loop.Mono();
    queue_.push_back(std::move(event));
    waker_.Soon();
  }

  api::Event NewEvent(const EventSubject& subject) {
    const absl::Time now = env_.loop.Now();
    last_suffix_ = std::max(last_suffix_ + 1, absl::ToUnixNanos(now));
    api::Event event;
    event.mutable_metadata()->set_name(
        absl::StrCat(subject.name.substr(0, kMaxNamePrefix), ".", absl::Hex(last_suffix_)));
    event.mutable_metadata()->set_namespace_(
        subject.namespace_name.empty() ? "default" : subject.namespace_name);
    api::ObjectReference& object = *event.mutable_involved_object();
    object.set_api_version(subject.api_version);
    object.set_kind(subject.kind);
    object.set_name(subject.name);
    object.set_uid(subject.uid);
    if (!subject.namespace_name.empty()) object.set_namespace_(subject.namespace_name);
    if (!subject.field_path.empty()) object.set_field_path(subject.field_path);
    event.mutable_source()->set_component(component_);
    event.mutable_source()->set_host(host_);
    event.set_reporting_component(component_);
    event.set_reporting_instance(host_);
    *event.mutable_first_timestamp() = *event.mutable_last_timestamp() = ToTime(now);
    event.set_count(1);
    return event;
  }

  // Each key has its own rate limit. To make room, the one that is least used is forgotten.
  base::RateLimiter& LimiterFor(const std::string& key) {
    if (limiters_.size() == kMaxSubjects && !limiters_.contains(key)) {
      limiters_.erase(std::ranges::min_element(limiters_, {}, [](const auto& entry) {
        return entry.second.NextAllowed().since_origin;
      }));
    }
    return limiters_.try_emplace(key, kBurst, kRefill).first->second;
  }

  void Reconcile() {
    if (request_ || (!sending_ && queue_.empty()) || !retry_.Due()) return;
    if (!sending_) {
      const base::MonoTime due = first_queued_ + client_.AllowForLink(kDelay);
      if (env_.loop.Mono() < due) return waker_.At(due);
      sending_ = std::move(queue_.front());
      queue_.pop_front();
      refusals_ = 0;
    }
    const std::string path = absl::StrCat(
        "/api/v1/namespaces/", base::PercentEncode(sending_->metadata().namespace_()), "/events");
    request_ = client_.Call(kube::Create({kEvents.api_version, kEvents.kind, path}, *sending_),
                            [this](const auto& reply) { OnWritten(reply.status()); });
  }

  void OnWritten(const absl::Status& status) {
    request_.Reset();
    // AlreadyExists means that an earlier attempt succeeded, and its reply was lost.
    if (!status.ok() && !absl::IsAlreadyExists(status)) {
      const bool refused = absl::IsPermissionDenied(status) || absl::IsNotFound(status) ||
                           absl::IsInvalidArgument(status);
      if (!refused || ++refusals_ < kMaxRefusals) return retry_.Failed();
      env_.log.Warning("Dropping an Event that the server refuses", {{"err", status}});
    }
    sending_.reset();
    retry_.Succeeded();
    waker_.Soon();
  }

  base::Env& env_;
  Client& client_;
  const std::string component_;
  const std::string host_;
  int64_t last_suffix_ = 0;
  std::map<std::string, base::RateLimiter> limiters_;
  std::list<api::Event> queue_;
  base::MonoTime first_queued_;  // When the queue last ceased to be empty.
  std::optional<api::Event> sending_;
  int refusals_ = 0;
  base::Waker waker_;
  Retry retry_;
  base::Handle request_;
};

}  // namespace

EventSubject NodeSubject(const std::string& name) {
  return {.api_version = "v1", .kind = "Node", .name = name, .uid = name};
}

std::unique_ptr<EventRecorder> EventRecorder::Create(base::Env& env, Client& client,
                                                     std::string component, std::string host) {
  return std::make_unique<Recorder>(env, client, std::move(component), std::move(host));
}

}  // namespace mooring::kube
