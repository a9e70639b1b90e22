#include <memory>
#include <string>
#include <vector>

#include "base/event/testing/sim_loop.h"
#include "base/fs/memory_files.h"
#include "base/util/json.h"
#include "gmock/gmock.h"
#include "kubelet/stats/machine_usage.h"
#include "kubelet/stats/stats_collector.h"

namespace mooring::kubelet {
namespace {

using testing::HasSubstr;
using testing::Not;

class StatsTest : public testing::Test {
 protected:
  StatsTest() {
    Put("/proc/stat", "cpu  100 0 100 9999 50 0 0 0 0 0\ncpu0 1 1 1 1\nbtime 1000\n");
    Put("/proc/meminfo",
        "MemTotal: 100 kB\nSwapTotal: 8 kB\nSwapFree: 6 kB\nAnonPages: 10 kB\nCached: 20 kB\n"
        "Buffers: 1 kB\nSwapCached: 0 kB\nInactive(file): 11 kB\n");
  }
  void Put(const std::string& path, const std::string& text) {
    ASSERT_TRUE(files_->Put(path, text).ok());
  }
  std::string Page(StatsPage page) {
    std::string text;
    const base::Handle scrape = collector_.Get(page, [&](const auto& body) { text = *body; });
    EXPECT_TRUE(loop_.RunUntil([&] { return !text.empty(); }, absl::Seconds(4)));
    return text;
  }

  sim::SimLoop loop_;
  const std::shared_ptr<base::MemoryFiles> files_ = std::make_shared<base::MemoryFiles>();
  base::Env env_{loop_, files_, nullptr, {}};
  const Options options_{.node_name = "node"};
  PodStatsSource pods_{loop_};
  StatsCollector collector_{env_, options_, pods_};
};

TEST_F(StatsTest, TheMachineIsReadFromCgroupV2OrV1OrProc) {
  const auto expect = [&](absl::Duration cpu, int64_t working_set) {
    const MachineUsage usage = ReadMachineUsage(*files_, /*only_cpu_and_memory=*/true);
    EXPECT_EQ(usage.error, absl::OkStatus());
    EXPECT_EQ(usage.cpu_time, cpu);
    EXPECT_EQ(usage.memory.value().working_set, working_set);
  };
  expect(absl::Seconds(2), 20 << 10);
  Put("/sys/fs/cgroup/cpuacct/cpuacct.usage", "3000000000\n");
  Put("/sys/fs/cgroup/memory/memory.usage_in_bytes", "900\n");
  Put("/sys/fs/cgroup/memory/memory.stat",
      "pgfault 1\npgmajfault 0\ntotal_rss 5\ntotal_inactive_file 100\n");
  expect(absl::Seconds(3), 800);
  Put("/sys/fs/cgroup/cpu.stat", "usage_usec 4000000\n");
  Put("/sys/fs/cgroup/memory.stat",
      "anon 50\nfile_mapped 7\nfile 30\ninactive_file 10\npgfault 1\npgmajfault 0\n");
  expect(absl::Seconds(4), 70);
}

TEST_F(StatsTest, PodsAreSummedAndHaveARateFromTheSecondScrape) {
  PodStats pod{
      "ns", "web", "1", {{"a", loop_.Now(), absl::Seconds(1), 10}, {"b", loop_.Now(), {}, 5}}};
  const base::Handle provider = pods_.Provide([&](const PodStatsSource::Done& done) {
    done(PodSample{{pod}, loop_.Now()});
    return base::Handle();
  });
  EXPECT_THAT(
      Page(StatsPage::kResourceMetrics),
      HasSubstr("pod_memory_working_set_bytes{namespace=\"ns\",pod=\"web\"} 15 1893456000000\n"));
  loop_.RunFor(absl::Seconds(10));
  pod.containers[0].cpu_time += absl::Seconds(5);
  EXPECT_EQ(base::IntegerAt(base::ParseJson(Page(StatsPage::kCpuAndMemorySummary)),
                            "/pods/0/cpu/usageNanoCores", 0),
            500'000'000);

  pod.containers[1].name = "a";
  EXPECT_THAT(Page(StatsPage::kResourceMetrics), Not(HasSubstr("web")));
}

TEST_F(StatsTest, ARuntimeThatDoesNotAnswerCostsOnlyThePodsFigures) {
  const base::Handle provider = pods_.Provide([](const auto&) { return base::Handle(); });
  const std::string page = Page(StatsPage::kResourceMetrics);
  EXPECT_THAT(page, HasSubstr("node_cpu_usage_seconds_total 2 "));
  EXPECT_THAT(page, HasSubstr("resource_scrape_error 1\n"));
}

}  // namespace
}  // namespace mooring::kubelet
