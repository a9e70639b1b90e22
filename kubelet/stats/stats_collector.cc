#include "kubelet/stats/stats_collector.h"

#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/env/watchdog.h"
#include "base/event/signal.h"
#include "base/util/try.h"
#include "kubelet/stats/machine_usage.h"
#include "kubelet/stats/stats_pages.h"

namespace mooring::kubelet {
namespace {

constexpr absl::Duration kWarningPeriod = absl::Minutes(1);

}  // namespace

// Makes one of the pages, one scrape at a time. A reading that hangs is carried over to the next
// scrape, so that it holds one worker however many scrapes there are.
class StatsCollector::Scraper {
 public:
  Scraper(StatsCollector& collector, StatsPage page)
      : collector_(collector), env_(collector.env_), page_(page) {}

  base::Handle Get(Done done) {
    if (!clients_) Begin();
    return clients_->Subscribe(std::move(done));
  }

 private:
  using Clients = base::Signal<std::shared_ptr<const std::string>>;

  void Begin() {
    clients_ = std::make_unique<Clients>();
    sample_ = StatsSample{.node_name = collector_.options_.node_name};
    if (collector_.options_.inspect_host) {
      if (!reading_machine_) ReadMachine();
      if (!reading_filesystem_ && page_ == StatsPage::kSummary) ReadFilesystem();
    }
    AskForPods();
    deadline_ = env_.loop.After(PodStatsSource::kTimeout, [this] {
      deadline_.Reset();
      FinishIfDue();
    });
  }

  void ReadMachine() {
    reading_machine_ = base::Compute(
        env_,
        {.what = "reading the node's usage from /proc and /sys/fs/cgroup",
         .remedy = "look for a hung task in `dmesg`"},
        [files = env_.files, brief = page_ != StatsPage::kSummary] {
          return ReadMachineUsage(*files, brief);
        },
        [this](MachineUsage usage) {
          reading_machine_.Reset();
          if (!sample_) return;
          NoteError(usage.error);
          sample_->machine_time = env_.loop.Now();
          if (usage.cpu_time) collector_.rates_.ObserveNode(*usage.cpu_time, sample_->machine_time);
          sample_->machine = std::move(usage);
          FinishIfDue();
        });
  }

  void ReadFilesystem() {
    const std::string& root_dir = collector_.options_.root_dir;
    reading_filesystem_ = base::Compute(
        env_, base::FileOperation("measuring", root_dir),
        [root_dir] { return ReadFilesystemUsage(root_dir); },
        [this](const absl::StatusOr<FilesystemUsage>& usage) {
          reading_filesystem_.Reset();
          if (!sample_) return;
          NoteError(usage.status());
          sample_->filesystem_time = env_.loop.Now();
          if (usage.ok()) sample_->filesystem = *usage;
          FinishIfDue();
        });
  }

  void AskForPods() {
    asking_for_pods_ = collector_.pods_.Get([this](absl::StatusOr<PodSample> pods) {
      asking_for_pods_.Reset();
      if (pods.ok()) {
        collector_.rates_.ObservePods(*pods);
        sample_->pods = *std::move(pods);
      } else {
        NoteError(base::Within("the pods' figures", pods.status()));
      }
      FinishIfDue();
    });
  }

  void NoteError(const absl::Status& error) {
    if (error.ok()) return;
    sample_->incomplete = true;
    collector_.LogFailure(error);
  }

  void FinishIfDue() {
    const bool reading = reading_machine_ || reading_filesystem_;
    if (asking_for_pods_ || (reading && deadline_)) return;
    deadline_.Reset();
    if (reading) {
      NoteError(absl::DeadlineExceededError("the machine was not read within " +
                                            absl::FormatDuration(PodStatsSource::kTimeout)));
    }
    const bool metrics = page_ == StatsPage::kResourceMetrics;
    if (!metrics) sample_->rates = collector_.rates_;
    writing_ = base::Compute(
        env_.loop,
        [metrics, sample = std::make_shared<StatsSample>(*std::exchange(sample_, std::nullopt))] {
          return std::make_shared<const std::string>(metrics ? ResourceMetricsText(*sample)
                                                             : SummaryJson(*sample));
        },
        [this](const std::shared_ptr<const std::string>& body) {
          std::exchange(clients_, nullptr)->Emit(body);
        });
  }

  StatsCollector& collector_;
  base::Env& env_;
  const StatsPage page_;
  std::unique_ptr<Clients> clients_;   // It is null between scrapes.
  std::optional<StatsSample> sample_;  // It is set while figures are being gathered.
  base::Handle reading_machine_;
  base::Handle reading_filesystem_;
  base::Handle asking_for_pods_;
  base::Handle deadline_;
  base::Handle writing_;
};

StatsCollector::StatsCollector(base::Env& env, const Options& options, PodStatsSource& pods)
    : env_(env), options_(options), pods_(pods) {}

StatsCollector::~StatsCollector() = default;

base::Handle StatsCollector::Get(StatsPage page, Done done) {
  std::unique_ptr<Scraper>& scraper = scrapers_[page];
  if (!scraper) scraper = std::make_unique<Scraper>(*this, page);
  return scraper->Get(std::move(done));
}

void StatsCollector::LogFailure(const absl::Status& error) {
  const base::MonoTime now = env_.loop.Mono();
  if (last_warning_ && now - *last_warning_ < kWarningPeriod) return;
  last_warning_ = now;
  env_.log.Warning("Some figures are missing from /metrics/resource or /stats/summary",
                   {{"err", error}});
}

}  // namespace mooring::kubelet
