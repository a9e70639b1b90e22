#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/config/flags.h"
#include "base/fs/absolute_path.h"
#include "base/fs/files.h"
#include "e2e/bench/idle.h"
#include "e2e/bench/many_nodes.h"
#include "e2e/bench/many_pods.h"
#include "e2e/bench/one_node.h"
#include "e2e/bench/streams.h"
#include "e2e/harness/harness.h"
#include "tools/cluster/namespace.h"

namespace mooring::bench {
namespace {

void Main(const std::vector<std::string>& args) {
  std::string parts =
      "join,link,idle,streams,soak,approver,machines,pods,fleet,gateway,gateway-ports";
  std::string json;
  std::string chart;
  // These are the defaults of a full run and of a quick one.
  const bool quick = std::ranges::count(args, "--quick") > 0;
  bool quick_flag = false;
  std::string sizes = quick ? "200" : "100,1000";
  int runs = quick ? 3 : 9;
  int rotations = quick ? 100 : 1000;
  double rate = 20;
  absl::Duration period = quick ? absl::Seconds(30) : absl::Minutes(10);
  base::FlagSet flags("tools/bench [FLAGS]", "Measures Mooring beside the stock kubelet.");
  flags.Add("parts", &parts, "The `PARTS` to run.");
  flags.Add("quick", &quick_flag,
            "Leave out the kubelet, and lower the defaults so that each part takes at most about a "
            "minute.");
  flags.Add("runs", &runs, "Repeat each short measure `N` times.");
  flags.Add("period", &period, "How long nodes idle: a `DURATION`.");
  flags.Add("rotations", &rotations, "Soak through `N` rotations and reconnects.");
  flags.Add("fleets", &sizes,
            "The `SIZES` of the fleets and the gateways, and the numbers of pods and machines.");
  flags.Add("rate", &rate, "A fleet starts `N` nodes a second.");
  flags.Add("json", &json, "Write every sample to `FILE`.");
  flags.Add("chart", &chart, "Draw an SVG in `FILE`.");
  e2e::Must(flags.Parse(args));
  if (flags.help_wanted()) {
    std::cout << flags.Help();
    return;
  }

  Report report;
  const Programs programs = quick ? Programs{kMooring} : Programs{kMooring, kKubelet};
  const auto for_each_size = [&](const std::function<void(int)>& measure) {
    return [&sizes, measure] {
      for (const std::string& size : base::SplitList(sizes))
        measure(e2e::Must(base::ParseInt(size)));
    };
  };
  const std::map<std::string, std::function<void()>> measures = {
      {"join", [&] { MeasureJoin(programs, runs, report); }},
      {"link", [&] { MeasureLink(programs, runs, report); }},
      {"idle", [&] { MeasureIdle(programs, period, report); }},
      {"streams", [&] { MeasureStreams(runs, report); }},
      {"soak", [&] { MeasureSoak(rotations, report); }},
      {"approver", [&] { MeasureApprover(1000, quick, report); }},
      {"machines", for_each_size([&](int size) { MeasureMachines(size, report); })},
      {"pods", for_each_size([&](int size) { MeasurePods(size, report); })},
      {"fleet", for_each_size([&](int size) { MeasureFleet(size, rate, period, report); })},
      {"gateway", for_each_size([&](int size) { MeasureGateway(size, false, period, report); })},
      {"gateway-ports",
       for_each_size([&](int size) { MeasureGateway(size, true, period, report); })}};
  for (const std::string& part : base::SplitList(parts)) {
    if (!measures.contains(part)) throw std::runtime_error("--parts: there is no part " + part);
  }

  e2e::Must(cluster::EnterNamespace());
  e2e::ConfigureCluster(
      {.controller_manager_flags = {"--kube-api-qps=1000", "--kube-api-burst=1000"}});
  for (const std::string& part : base::SplitList(parts)) {
    std::cerr << "Measuring: " << part << "\n";
    measures.at(part)();
  }
  std::cout
      << report.Table()
      << "\nThe kubelet also carries pod machinery, so its memory and CPU are not like for like.\n";
  if (!json.empty()) e2e::WriteFile(base::AbsolutePath(json), report.Json());
  if (!chart.empty()) e2e::WriteFile(base::AbsolutePath(chart), report.Chart());
}

}  // namespace

}  // namespace mooring::bench

int main(int argc, char** argv) try {
  mooring::bench::Main({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::cerr << "bench: " << error.what() << "\n";
  return 1;
}
