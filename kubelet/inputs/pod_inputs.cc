#include "kubelet/inputs/pod_inputs.h"

#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/event/waker.h"
#include "base/util/try.h"
#include "kubelet/pods/pod_checks.h"
#include "kubelet/pods/status_rules.h"

namespace mooring::kubelet {
namespace {

using inputs::InputCache;

// Runs one of the rules now and whenever its inputs change.
struct Evaluation {
  Evaluation(base::Loop& loop, InputCache& cache)
      : waker(loop,
              [this] {
                const auto call = evaluate;  // It may destroy this object.
                call();
              }),
        reader(cache, [this] { waker.Soon(); }) {
    waker.Soon();
  }

  std::function<void()> evaluate;
  base::Waker waker;
  InputCache::Reader reader;
  base::Handle trigger;  // A timer, or a subscription to the pod.
};

// Errors that no change in the cluster can end.
bool IsLasting(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsUnimplemented(status);
}

}  // namespace

PodInputs::PodInputs(InputCache::Wiring wiring, PodSource& pods)
    : env_(wiring.env), pods_(pods), persist_(wiring.persist), cache_(std::move(wiring)) {
  if (persist_) FollowSource();
}

void PodInputs::FollowSource() {
  if (following_) return;
  following_ = pods_.Subscribe([this](const Pod& pod, bool deleted) { OnPod(pod, deleted); });
  listed_ = pods_.SubscribeListed([this](PodListSource source) {
    if (source != PodListSource::kLive) return;
    std::set<std::string> uids;
    for (const auto& [key, pod] : pods_.pods()) uids.insert(pod.uid);
    std::erase_if(retained_, [&](const auto& entry) { return !uids.contains(entry.first); });
    cache_.DropUnused();
  });
}

void PodInputs::OnPod(const Pod& pod, bool deleted) {
  if (deleted || ((persist_ || retained_.contains(pod.uid)) && HasEnded(pod.json))) {
    retained_.erase(pod.uid);
  } else if (persist_) {
    Retain(pod);
  }
  const auto watchers = pod_changed_.find(pod.uid);
  if (watchers == pod_changed_.end()) return;
  watchers->second.Emit(pod, deleted);
  if (deleted) pod_changed_.erase(watchers);
}

void PodInputs::Retain(const Pod& pod) {
  if (retained_.contains(pod.uid) || HasEnded(pod.json)) return;
  InputCache::Reader& reader = retained_.try_emplace(pod.uid, cache_, [] {}).first->second;
  reader.Run([&] { inputs::LookUpAll(pod, reader); });
}

absl::Status PodInputs::Admit(const Pod& pod) {
  MOORING_TRY(CheckPodIdentity(pod));
  FollowSource();
  const absl::StatusOr<const Pod*> known = pods_.Find(pod);
  if (!known.ok() && !absl::IsUnavailable(known.status())) return known.status();
  Retain(known.ok() ? **known : pod);
  return absl::OkStatus();
}

template <typename T>
base::Handle PodInputs::Resolve(const Pod& pod, absl::Duration timeout,
                                std::function<absl::StatusOr<T>(inputs::Sources&)> rule,
                                std::function<void(absl::StatusOr<T>)> done) {
  if (const absl::Status status = Admit(pod); !status.ok()) {
    return env_.loop.After(absl::ZeroDuration(),
                           [done = std::move(done), status] { done(status); });
  }
  const auto work = std::make_shared<std::optional<Evaluation>>(std::in_place, env_.loop, cache_);
  const auto attempt = [&work = *work, rule = std::move(rule), done = std::move(done),
                        timeout](bool last) {
    absl::StatusOr<T> result;
    work->reader.Run([&] { result = rule(work->reader); });
    if (absl::IsUnavailable(result.status())) {
      if (!last) return;
      result = absl::DeadlineExceededError(
          absl::StrCat("after ", absl::FormatDuration(timeout), ", ", result.status().message()));
    }
    const auto callback = done;
    work.reset();
    callback(std::move(result));
  };
  (*work)->evaluate = [attempt] { attempt(false); };
  (*work)->trigger = env_.loop.After(timeout, [attempt] { attempt(true); });
  return base::Handle([work] { work->reset(); });
}

base::Handle PodInputs::ResolveContainer(
    const Pod& pod, const std::string& container, const ResolveOptions& options,
    std::function<void(absl::StatusOr<ResolvedContainer>)> done) {
  return Resolve<ResolvedContainer>(
      pod, options.timeout,
      [pod, container, ips = options.pod_ips](inputs::Sources& sources) {
        return inputs::ResolveContainer(pod, container, ips, sources);
      },
      std::move(done));
}

base::Handle PodInputs::ReadVolume(const Pod& pod, const std::string& volume,
                                   const ResolveOptions& options,
                                   std::function<void(absl::StatusOr<VolumeFiles>)> done) {
  return Resolve<VolumeFiles>(
      pod, options.timeout,
      [pod, volume](inputs::Sources& sources) { return inputs::ReadVolume(pod, volume, sources); },
      std::move(done));
}

absl::StatusOr<base::Handle> PodInputs::WatchVolume(
    const Pod& pod, const std::string& volume,
    std::function<void(const absl::StatusOr<VolumeFiles>&)> changed) {
  MOORING_TRY(Admit(pod));
  struct Watching {
    Pod pod;
    bool deleted = false;
    std::optional<absl::StatusOr<VolumeFiles>> reported;
  };
  const absl::StatusOr<const Pod*> known = pods_.Find(pod);
  const auto state = std::make_shared<Watching>(Watching{known.ok() ? **known : pod});
  auto work = std::make_unique<Evaluation>(env_.loop, cache_);
  const auto read = [&reader = work->reader, state, volume] {
    absl::StatusOr<VolumeFiles> files = absl::NotFoundError("the pod has been deleted");
    reader.Run([&] {
      if (!state->deleted) files = inputs::ReadVolume(state->pod, volume, reader);
    });
    return files;
  };
  if (const absl::Status status = read().status(); IsLasting(status)) return status;
  work->evaluate = [read, state, changed = std::move(changed)] {
    absl::StatusOr<VolumeFiles> files = read();
    if (absl::IsUnavailable(files.status()) || state->reported == files) return;
    state->reported = std::move(files);
    changed(*state->reported);
  };
  work->trigger =
      pod_changed_[pod.uid].Subscribe([&waker = work->waker, state](const Pod& now, bool deleted) {
        state->pod = now;
        state->deleted = deleted;
        waker.Soon();
      });
  return base::Handle::Own(std::move(work));
}

}  // namespace mooring::kubelet
