#include "kubelet/stats/pod_stats_source.h"

#include <cstdint>
#include <set>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/event/signal.h"
#include "base/thread/no_throw.h"
#include "base/util/text.h"
#include "base/util/try.h"

namespace mooring::kubelet {
namespace {

constexpr size_t kLongestName = 253;
constexpr size_t kMostPods = 10'000;
constexpr size_t kMostContainers = 30'000;

// Scrapers hold a time as 64 bits of nanoseconds.
bool IsPlausible(absl::Time time) {
  return time >= absl::UnixEpoch() && time <= absl::FromUnixNanos(INT64_MAX);
}

// Replaces a name with its printable form, since both formats must be UTF-8.
absl::Status CleanName(absl::string_view what, std::string& name) {
  if (name.empty() || name.size() > kLongestName) {
    return absl::InvalidArgumentError(absl::StrCat(what, " must have 1 to 253 bytes"));
  }
  name = base::Printable(name);
  return absl::OkStatus();
}

absl::Status CleanPod(PodStats& pod) {
  MOORING_TRY(CleanName("its namespace", pod.namespace_name));
  MOORING_TRY(CleanName("its name", pod.name));
  if (!pod.uid.empty()) MOORING_TRY(CleanName("its UID", pod.uid));
  std::set<absl::string_view> names;
  absl::Duration cpu_left = absl::Nanoseconds(INT64_MAX);
  int64_t memory_left = INT64_MAX;
  for (ContainerStats& container : pod.containers) {
    MOORING_TRY(CleanName("a container's name", container.name));
    const auto refuse = [&container](absl::string_view why) {
      return absl::InvalidArgumentError(absl::StrCat("container ", container.name, " ", why));
    };
    if (!names.insert(container.name).second) return refuse("is listed twice");
    if (container.cpu_time < absl::ZeroDuration() || container.cpu_time > cpu_left) {
      return refuse("has a cpu_time that is negative or too large");
    }
    if (container.memory_working_set_bytes < 0 ||
        container.memory_working_set_bytes > memory_left) {
      return refuse("has a memory_working_set_bytes that is negative or too large");
    }
    if (!IsPlausible(container.started)) {
      return refuse("has a start time before 1970 or after 2262");
    }
    cpu_left -= container.cpu_time;
    memory_left -= container.memory_working_set_bytes;
  }
  return absl::OkStatus();
}

// A scraper rejects a whole page for one repeated series, and the node's figures with it.
absl::StatusOr<PodSample> Cleaned(absl::StatusOr<PodSample> sample) {
  MOORING_TRY(sample.status());
  if (!IsPlausible(sample->time)) {
    return absl::InvalidArgumentError("they were measured before 1970 or after 2262");
  }
  size_t containers = 0;
  for (const PodStats& pod : sample->pods) containers += pod.containers.size();
  if (sample->pods.size() > kMostPods || containers > kMostContainers) {
    return absl::InvalidArgumentError(absl::StrCat("there are more than ", kMostPods, " pods or ",
                                                   kMostContainers, " containers"));
  }
  std::set<std::pair<absl::string_view, absl::string_view>> names;
  for (PodStats& pod : sample->pods) {
    absl::Status status = CleanPod(pod);
    if (status.ok() && !names.emplace(pod.namespace_name, pod.name).second) {
      status = absl::InvalidArgumentError("it is listed twice");
    }
    if (status.ok()) continue;
    const std::string name = base::Truncated(pod.namespace_name + "/" + pod.name, kLongestName);
    return base::Within("pod " + base::Printable(name), status);
  }
  return sample;
}

}  // namespace

base::Handle PodStatsSource::Provide(Provider provider) {
  const auto entry = providers_->insert(providers_->end(), std::move(provider));
  return base::Handle([providers = providers_, entry] { providers->erase(entry); });
}

base::Handle PodStatsSource::Get(Done done) {
  struct Question {
    Done done;
    absl::StatusOr<PodSample> answer = absl::DeadlineExceededError(
        "the runtime gave no figures within " + absl::FormatDuration(kTimeout));
    base::Handle asking;
    base::Handle finishing;
  };
  const auto question = std::make_shared<Question>(Question{.done = std::move(done)});
  const auto finish = [&open = *question] {
    open.asking.Reset();
    const Done callback = std::exchange(open.done, nullptr);  // It may destroy the question.
    callback(std::move(open.answer));
  };
  const auto answer = [&loop = loop_, weak = std::weak_ptr(question),
                       finish](absl::StatusOr<PodSample> sample) {
    const auto open = weak.lock();
    if (!open || !open->done) return;
    open->answer = Cleaned(std::move(sample));
    open->finishing = loop.After(absl::ZeroDuration(), finish);
  };
  if (providers_->empty()) {
    answer(PodSample{.time = loop_.Now()});
  } else {
    question->finishing = loop_.After(kTimeout, finish);
    const Provider provider = providers_->back();  // The call may withdraw it.
    question->asking = provider(answer);
  }
  return base::Handle([question] { *question = Question(); });
}

PodStatsSource::Provider ProviderFromHook(
    base::Loop& loop, const std::function<absl::StatusOr<std::vector<PodStats>>()>& hook,
    base::HookQueue& queue) {
  struct Calls {
    uint64_t questions = 0;
    // Each answer carries the number of the latest question that it is recent enough for.
    base::Signal<uint64_t, const absl::StatusOr<PodSample>&> answers;
  };
  return [&loop, &hook, &queue, calls = std::make_shared<Calls>()](PodStatsSource::Done done) {
    const uint64_t number = ++calls->questions;
    // The task may outlive the provider, for example if the hook stops the Agent.
    queue.PostLatest("stats", [&loop, &hook, number, weak = std::weak_ptr(calls)] {
      absl::StatusOr<PodSample> sample = base::NoThrow([&]() -> absl::StatusOr<PodSample> {
        MOORING_ASSIGN(std::vector<PodStats> pods, hook());
        return PodSample{std::move(pods), loop.Now()};
      });
      loop.Post([weak, number, sample = std::move(sample)] {
        if (const auto alive = weak.lock()) alive->answers.Emit(number, sample);
      });
    });
    return calls->answers.Subscribe(
        [number, done = std::move(done)](uint64_t answered,
                                         const absl::StatusOr<PodSample>& sample) {
          if (answered >= number) done(sample);
        });
  };
}

}  // namespace mooring::kubelet
