#include "kubelet/pods/pod_source.h"

#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/util/try.h"
#include "kube/api/api.h"
#include "kube/informer/reflector.h"
#include "kubelet/pods/pod_json.h"

namespace mooring::kubelet {
namespace {

constexpr absl::Duration kPatience = absl::Seconds(5);

template <typename Pods, typename Formatter>
std::shared_ptr<const std::string> Render(const Pods& pods, Formatter formatter) {
  return std::make_shared<std::string>(
      absl::StrCat(R"({"kind":"PodList","apiVersion":"v1","metadata":{},"items":[)",
                   absl::StrJoin(pods, ",", formatter), "]}\n"));
}

absl::StatusOr<PodList> CallEmbedder(const PodSource::ListFunction& list) {
  try {
    MOORING_ASSIGN(const std::vector<std::string> pods, list());
    for (const std::string& json : pods) MOORING_TRY(ParsePod(json).status());
    return PodList{.json = Render(pods, absl::AlphaNumFormatter())};
  } catch (const std::exception& error) {
    return absl::InternalError(absl::StrCat("listing the pods threw: ", error.what()));
  }
}

}  // namespace

PodSource::PodSource(base::Env& env, kube::Client& client, std::string node_name, ListFunction list)
    : env_(env),
      client_(client),
      node_name_(std::move(node_name)),
      list_(std::move(list)),
      list_thread_(list_ ? std::make_unique<base::CallbackThread>(env.log) : nullptr),
      answer_(env.loop, [this] { AnswerFromWatch(); }) {}

base::Handle PodSource::List(Listed done) {
  const auto waiting = std::make_shared<std::vector<base::Handle>>();
  const auto finish = [handles = waiting.get(),
                       done = std::move(done)](const absl::StatusOr<PodList>& list) {
    handles->clear();
    done(list);
  };
  waiting->push_back(answers_->Subscribe(
      [finish, question = ++questions_](uint64_t answered, const absl::StatusOr<PodList>& list) {
        if (answered >= question) finish(list);
      }));
  waiting->push_back(env_.loop.After(kPatience, [finish] {
    finish(absl::UnavailableError(
        absl::StrCat("the pods are not known after ", absl::FormatDuration(kPatience))));
  }));
  if (list_) {
    AskEmbedder();
  } else {
    Watch();
    answer_.Soon();
  }
  return base::Handle([waiting] { waiting->clear(); });
}

base::Handle PodSource::Subscribe(std::function<void(const Pod&, bool)> changed) {
  Watch();
  for (const auto& [key, pod] : pods_) changed(pod, false);
  return changed_.Subscribe(std::move(changed));
}

void PodSource::AskEmbedder() {
  list_thread_->PostLatest(
      "list", [this, &loop = env_.loop, question = questions_, weak = std::weak_ptr(answers_)] {
        loop.Post([weak, question, list = CallEmbedder(list_)] {
          if (const auto answers = weak.lock()) answers->Emit(question, list);
        });
      });
}

void PodSource::AnswerFromWatch() {
  if (listed_) {
    const auto append = [](std::string* out, const auto& entry) { out->append(entry.second.json); };
    auto json = rendered_.lock();
    if (!json) rendered_ = json = Render(pods_, append);
    answers_->Emit(questions_, PodList{.json = json, .stale = !health_.ok()});
  } else if (!health_.ok()) {
    answers_->Emit(questions_, absl::UnavailableError(absl::StrCat("cannot list this node's pods: ",
                                                                   health_.message())));
  }
}

void PodSource::Watch() {
  if (watch_) return;
  kube::ReflectCallbacks callbacks{
      .listing =
          [this] {
            for (const auto& [key, pod] : pods_) unconfirmed_.insert(key);
          },
      .listed = [this] { EndListing(); },
      .changed = [this](absl::string_view json) { Changed(json, false); },
      .deleted = [this](absl::string_view json) { Changed(json, true); },
      .health =
          [this](const absl::Status& health) {
            health_ = health;
            if (!listed_) answer_.Soon();
          }};
  watch_ = kube::Reflect(
      env_, client_,
      {.resource = kube::kPods, .field_selector = "spec.nodeName=" + node_name_, .json = true},
      std::move(callbacks));
}

void PodSource::Changed(absl::string_view json, bool deleted) {
  const absl::StatusOr<Pod> pod = ParsePod(json);
  if (!pod.ok())
    return env_.log.Warning("Ignoring a pod from the API server", {{"err", pod.status()}});
  const std::string key = absl::StrCat(pod->namespace_name, "/", pod->name);
  unconfirmed_.erase(key);
  rendered_.reset();
  const auto old = pods_.extract(key);
  if (!deleted) pods_[key] = *pod;
  if (old && old.mapped().uid != pod->uid) changed_.Emit(old.mapped(), true);
  if (deleted || !old || old.mapped().json != pod->json) changed_.Emit(*pod, deleted);
}

void PodSource::EndListing() {
  rendered_.reset();
  for (const std::string& key : std::exchange(unconfirmed_, {}))
    changed_.Emit(pods_.extract(key).mapped(), true);
  if (!std::exchange(listed_, true)) answer_.Soon();
}

}  // namespace mooring::kubelet
