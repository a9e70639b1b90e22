#include "kubelet/pods/pod_source.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/thread/no_throw.h"
#include "base/util/shared_string.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kube/api/api.h"
#include "kubelet/pods/pod_json.h"

namespace mooring::kubelet {
namespace {

constexpr absl::Duration kListTimeout = absl::Seconds(5);
// A node that is online should not start a saved pod that has been deleted in the meantime.
constexpr absl::Duration kLiveListHeadStart = absl::Seconds(3);

std::string KeyOf(const Pod& pod) { return absl::StrCat(pod.namespace_name, "/", pod.name); }

// A list can take tens of megabytes, so it is built in one allocation of the right size.
std::shared_ptr<const std::string> Render(const std::vector<absl::string_view>& pods) {
  constexpr absl::string_view kHead =
      R"({"kind":"PodList","apiVersion":"v1","metadata":{},"items":[)";
  constexpr absl::string_view kTail = "]}\n";
  size_t size = kHead.size() + kTail.size();
  for (const absl::string_view pod : pods) size += pod.size() + 1;
  std::string json;
  json.reserve(size);
  absl::StrAppend(&json, kHead);
  absl::string_view separator;
  for (const absl::string_view pod : pods) {
    absl::StrAppend(&json, separator, pod);
    separator = ",";
  }
  absl::StrAppend(&json, kTail);
  return base::ShareLargeString(std::move(json));
}

absl::StatusOr<PodList> CallHook(const PodSource::ListHook& hook,
                                 std::weak_ptr<const std::string>& last) {
  MOORING_ASSIGN(const std::vector<std::string> pods, base::NoThrow(hook));
  for (const std::string& json : pods) MOORING_TRY(ParsePod(json).status());
  std::shared_ptr<const std::string> json = Render({pods.begin(), pods.end()});
  if (const auto held = last.lock(); held && *held == *json) json = held;
  last = json;
  return PodList{.json = std::move(json)};
}

}  // namespace

PodSource::PodSource(base::Env& env, kube::Client& client, std::string node_name)
    : env_(env),
      client_(client),
      node_name_(std::move(node_name)),
      answer_(env.loop, [this] { AnswerFromWatch(); }) {}

void PodSource::ListThrough(const ListHook& hook, base::HookQueue& queue) {
  list_hook_ = &hook;
  list_queue_ = &queue;
}

base::Handle PodSource::List(Listed done) {
  const auto waiting = std::make_shared<std::vector<base::Handle>>();
  const auto finish = [handles = waiting.get(),
                       done = std::move(done)](const absl::StatusOr<PodList>& list) {
    handles->clear();
    done(list);
  };
  waiting->push_back(answers_->Subscribe(
      [finish, call = ++list_calls_](uint64_t answered, const absl::StatusOr<PodList>& list) {
        if (answered >= call) finish(list);
      }));
  const absl::Duration timeout =
      list_hook_ != nullptr ? kListTimeout : client_.AllowForLink(kListTimeout);
  waiting->push_back(env_.loop.After(timeout, [finish, timeout] {
    finish(absl::UnavailableError("the pods are not known after " +
                                  absl::FormatDuration(absl::Trunc(timeout, absl::Seconds(1)))));
  }));
  if (list_hook_ != nullptr) {
    AnswerFromHook();
  } else {
    StartWatch();
    answer_.Soon();
  }
  return base::Handle([waiting] { waiting->clear(); });
}

base::Handle PodSource::Subscribe(std::function<void(const Pod&, bool)> changed) {
  StartWatch();
  for (const auto& [key, pod] : pods_) changed(pod, false);
  return changed_.Subscribe(std::move(changed));
}

base::Handle PodSource::SubscribeListed(std::function<void(PodListSource)> listed) {
  StartWatch();
  if (listed_) listed(*listed_);
  return list_completed_.Subscribe(std::move(listed));
}

absl::StatusOr<const Pod*> PodSource::Find(const Pod& id) const {
  const std::string key = KeyOf(id);
  const auto found = pods_.find(key);
  if (found != pods_.end() && found->second.uid == id.uid) return &found->second;
  const std::string pod = "pod " + base::Printable(key);
  if (listed_ != PodListSource::kLive) {
    return absl::UnavailableError(pod + " is not known, and this node's pods are not listed yet");
  }
  if (found == pods_.end()) return absl::NotFoundError(pod + " is gone, or not bound to this node");
  return absl::AbortedError(absl::StrCat(pod, " with UID ", base::Printable(id.uid),
                                         " has been replaced by one with UID ", found->second.uid));
}

void PodSource::Restore(std::vector<Pod> saved, bool complete) {
  for (Pod& pod : saved) {
    const std::string key = KeyOf(pod);
    saved_[key] = std::move(pod);
  }
  restoring_ = false;
  StartWatch();
  offer_timer_ =
      env_.loop.After(kLiveListHeadStart, [this, complete] { OfferSavedPods(complete); });
}

void PodSource::OfferSavedPods(bool complete) {
  for (auto& [key, pod] : std::exchange(saved_, {})) {
    cached_.insert(key);
    changed_.Emit(pods_[key] = std::move(pod), false);
  }
  if (!complete) return;
  listed_ = PodListSource::kCached;
  answer_.Soon();
  list_completed_.Emit(PodListSource::kCached);
}

void PodSource::OnListed() {
  offer_timer_.Reset();
  for (const auto& [key, pod] : std::exchange(saved_, {})) changed_.Emit(pod, true);
  for (const std::string& key : std::exchange(cached_, {})) OnDeleted(key, nullptr);
  listed_ = PodListSource::kLive;
  answer_.Soon();
  list_completed_.Emit(PodListSource::kLive);
}

void PodSource::AnswerFromHook() {
  // The task may outlive this object, for example if the hook stops the Agent.
  list_queue_->PostLatest("list", [&hook = *list_hook_, &loop = env_.loop, last = hook_rendered_,
                                   call = list_calls_, weak = std::weak_ptr(answers_)] {
    loop.Post([weak, call, list = CallHook(hook, *last)] {
      if (const auto answers = weak.lock()) answers->Emit(call, list);
    });
  });
}

void PodSource::AnswerFromWatch() {
  if (list_hook_ != nullptr || answered_ == list_calls_ || !informer_) return;
  const absl::Status& health = informer_->health();
  if (!listed_) {
    if (health.ok()) return;
    return answers_->Emit(list_calls_, absl::UnavailableError(absl::StrCat(
                                           "cannot list this node's pods: ", health.message())));
  }
  answered_ = list_calls_;
  std::shared_ptr<const std::string> json = rendered_.lock();
  if (!json) {
    std::vector<absl::string_view> pods;
    pods.reserve(pods_.size());
    for (const auto& [key, pod] : pods_) pods.emplace_back(pod.json);
    json = Render(pods);
    rendered_ = json;
  }
  const bool stale = !health.ok() || listed_ == PodListSource::kCached;
  answers_->Emit(list_calls_, PodList{.json = json, .stale = stale});
}

void PodSource::StartWatch() {
  if (informer_ || restoring_) return;
  informer_.emplace(
      env_, client_,
      kube::ReflectOptions{.resource = kube::kPods,
                           .field_selector = "spec.nodeName=" + node_name_},
      kube::Informer<kube::JsonObject>::Callbacks{
          .changed = [this](const auto& key, const auto& object) { OnChanged(key, object); },
          .deleted = [this](const auto& key, const auto* last) { OnDeleted(key, last); },
          .listed = [this] { OnListed(); },
          .health = [this](const absl::Status&) { answer_.Soon(); }});
}

void PodSource::OnChanged(const std::string& key, const kube::JsonObject& object) {
  absl::StatusOr<Pod> pod = ParsePod(object.text);
  if (!pod.ok()) {
    return env_.log.Warning("Ignoring a pod from the API server", {{"err", pod.status()}});
  }
  cached_.erase(key);
  if (const auto saved = saved_.extract(key); saved && saved.mapped().uid != pod->uid) {
    changed_.Emit(saved.mapped(), true);
  }
  if (const auto old = pods_.find(key); old != pods_.end()) {
    if (old->second.json == pod->json) return;
    if (old->second.uid != pod->uid) OnDeleted(key, nullptr);
  }
  rendered_.reset();
  changed_.Emit(pods_[key] = *std::move(pod), false);
}

void PodSource::OnDeleted(const std::string& key, const kube::JsonObject* last) {
  // Subscribers get the pod's final state, and hear of both if it had replaced another.
  const absl::StatusOr<Pod> final_state = ParsePod(last != nullptr ? last->text : "");
  const auto old = pods_.extract(key);
  rendered_.reset();
  if (old && (!final_state.ok() || final_state->uid != old.mapped().uid)) {
    changed_.Emit(old.mapped(), true);
  }
  if (final_state.ok()) changed_.Emit(*final_state, true);
}

}  // namespace mooring::kubelet
