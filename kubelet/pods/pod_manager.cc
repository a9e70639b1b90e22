#include "kubelet/pods/pod_manager.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/watchdog.h"
#include "base/util/json.h"
#include "base/util/try.h"
#include "kubelet/pods/pod_checks.h"

namespace mooring::kubelet {
namespace {

// The limit on declarations while no list says which pods exist.
constexpr size_t kMaxUnlistedPods = 10'000;

// The API server's way to refer to a container, from which kubectl shows where an Event belongs.
std::string FieldPath(const std::string& pod, const std::string& container) {
  if (container.empty()) return "";
  const base::Json object = base::ParseJson(pod);
  for (const std::string list : {"initContainers", "ephemeralContainers"}) {
    for (const base::Json& spec : base::ArrayAt(object, ("/spec/" + list).c_str())) {
      if (base::TextAt(spec, "/name") == container) {
        return absl::StrCat("spec.", list, "{", container, "}");
      }
    }
  }
  return absl::StrCat("spec.containers{", container, "}");
}

}  // namespace

PodManager::PodManager(Wiring wiring)
    : wiring_(std::move(wiring)),
      writer_(wiring_.env, wiring_.client, wiring_.source, wiring_.node) {
  if (!wiring_.persist) return;
  wiring_.source.AwaitRestore();
  saved_.emplace(wiring_.env, wiring_.directory, wiring_.node_name,
                 [this](SavedPods::Contents contents) { OnLoaded(std::move(contents)); });
  FollowSource();
}

void PodManager::FollowSource() {
  if (pod_changed_) return;
  pod_changed_ = wiring_.source.Subscribe([this](const Pod& pod, bool deleted) {
    if (deleted) {
      writer_.Erase(pod.uid);
      if (saved_) saved_->Erase(pod.uid);
    } else {
      writer_.OnPodChanged(pod.uid);
      if (saved_) saved_->PutPod(pod);
    }
  });
  listed_ = wiring_.source.SubscribeListed([this](PodListSource source) {
    if (source != PodListSource::kLive) return;
    writer_.OnListed([this](const std::string& uid) {
      if (saved_) saved_->Erase(uid);
    });
    if (saved_) saved_->NoteListed();
  });
}

void PodManager::OnLoaded(SavedPods::Contents contents) {
  for (SavedPods::Declared& saved : contents.declared) {
    writer_.Set(saved.id, std::move(saved.declaration));
  }
  wiring_.source.Restore(std::move(contents.pods), contents.complete);
}

Pod PodManager::WithStatus(const Pod& pod) const {
  const Declaration* declaration = writer_.Find(pod.uid);
  if (declaration == nullptr) return pod;
  return {pod.namespace_name, pod.name, pod.uid, WithDeclaredStatus(pod.json, *declaration)};
}

base::Handle PodManager::Subscribe(std::function<void(const Pod&, bool)> changed) {
  FollowSource();
  return wiring_.source.Subscribe(
      [this, changed = std::move(changed)](const Pod& pod, bool deleted) {
        changed(WithStatus(pod), deleted);
      });
}

base::Handle PodManager::SubscribeListed(
    std::function<void(const std::vector<Pod>&, PodListSource)> listed) {
  FollowSource();
  return wiring_.source.SubscribeListed(
      [this, listed = std::move(listed), live = std::make_shared<bool>()](PodListSource source) {
        if (std::exchange(*live, source == PodListSource::kLive)) return;
        std::vector<Pod> pods;
        for (const auto& [key, pod] : wiring_.source.pods()) pods.push_back(WithStatus(pod));
        listed(pods, source);
      });
}

absl::StatusOr<std::string> PodManager::Admit(const Pod& id) {
  MOORING_TRY(CheckPodIdentity(id));
  FollowSource();
  const absl::StatusOr<const Pod*> known = wiring_.source.Find(id);
  if (known.ok()) return (*known)->json;
  if (!absl::IsUnavailable(known.status())) return known.status();
  if (writer_.size() < kMaxUnlistedPods || writer_.Find(id.uid) != nullptr) return "";
  return absl::ResourceExhaustedError(absl::StrCat(
      kMaxUnlistedPods, " pods have a status already, and this node's pods are not listed yet"));
}

base::Handle PodManager::ReportStatus(const Pod& pod, const std::string& status_json,
                                      const Done& done) {
  const absl::Status valid = CheckPodStatus(status_json);
  const absl::StatusOr<std::string> json = valid.ok() ? Admit(pod) : valid;
  if (!json.ok()) {
    done(json.status());
    return {};
  }
  const Declaration* earlier = writer_.Find(pod.uid);
  return Store(pod,
               Declare(earlier != nullptr ? *earlier : Declaration(), status_json, *json,
                       wiring_.env.cluster_clock.Now()),
               done);
}

base::Handle PodManager::Finish(const Pod& pod, const Done& done) {
  const absl::Status status = Admit(pod).status();
  if (!status.ok()) {
    done(absl::IsNotFound(status) || absl::IsAborted(status) ? absl::OkStatus() : status);
    return {};
  }
  const Declaration* earlier = writer_.Find(pod.uid);
  Declaration declaration = earlier != nullptr ? *earlier : Declaration();
  declaration.finished = true;
  return Store(pod, std::move(declaration), done);
}

base::Handle PodManager::Store(const Pod& id, Declaration declaration, const Done& done) {
  const Declaration* earlier = writer_.Find(id.uid);
  if (earlier == nullptr || *earlier != declaration) {
    if (saved_) saved_->PutDeclaration(id, declaration);
    writer_.Set(id, std::move(declaration));
  }
  if (!saved_) {
    done(absl::OkStatus());
    return {};
  }
  // The first of the two to end gives the answer.
  const auto finish = [unanswered = std::make_shared<Done>(done)] {
    if (*unanswered) std::exchange(*unanswered, nullptr)(absl::OkStatus());
  };
  auto waiting = std::make_unique<std::vector<base::Handle>>();
  waiting->push_back(wiring_.env.loop.After(base::kOperationLimit, finish));
  waiting->push_back(saved_->Flush(id.uid, finish));
  return base::Handle::Own(std::move(waiting));
}

absl::Status PodManager::RecordEvent(const Pod& pod, const PodEvent& event) {
  MOORING_TRY(CheckPodIdentity(pod));
  MOORING_TRY(CheckPodEvent(event));
  if (!events_) {
    events_ =
        kube::EventRecorder::Create(wiring_.env, wiring_.client, "kubelet", wiring_.node_name);
  }
  const absl::StatusOr<const Pod*> known = wiring_.source.Find(pod);
  const kube::EventSubject subject{
      .api_version = "v1",
      .kind = "Pod",
      .name = pod.name,
      .uid = pod.uid,
      .namespace_name = pod.namespace_name,
      .field_path = FieldPath(known.ok() ? (*known)->json : "", event.container)};
  if (event.warning) {
    events_->Warning(subject, event.reason, event.message);
  } else {
    events_->Normal(subject, event.reason, event.message);
  }
  return absl::OkStatus();
}

}  // namespace mooring::kubelet
