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
#include "e2e/bench/many_nodes.h"
#include "e2e/bench/many_pods.h"
#include "e2e/bench/one_node.h"
#include "e2e/harness/harness.h"
#include "tools/cluster/namespace.h"

namespace mooring::bench {
namespace {

void Main(const std::vector<std::string>& args) {
  std::string parts = "join,idle,soak,approver,pods,fleet";
  std::string fleets = "100,1000";
  std::string json;
  std::string chart;
  int runs = 9;
  int rotations = 1000;
  double rate = 20;
  absl::Duration period = absl::Minutes(5);
  base::FlagSet flags(
      "tools/bench [FLAGS]",
      "Measures Mooring beside the stock kubelet. All parts take about 40 minutes.");
  flags.Add("parts", &parts, "The `PARTS` to run.");
  flags.Add("runs", &runs, "Join `N` times.");
  flags.Add("period", &period, "How long a node idles and a fleet holds: a `DURATION`.");
  flags.Add("rotations", &rotations, "Soak through `N` rotations and reconnects.");
  flags.Add("fleets", &fleets, "The `SIZES` of the fleets.");
  flags.Add("rate", &rate, "A fleet starts `N` nodes a second.");
  flags.Add("json", &json, "Write every sample to `FILE`.");
  flags.Add("chart", &chart, "Draw an SVG in `FILE`.");
  e2e::Must(flags.Parse(args));
  if (flags.help_wanted()) {
    std::cout << flags.Help();
    return;
  }

  Report report;
  const std::map<std::string, std::function<void()>> measures = {
      {"join", [&] { MeasureJoin(runs, report); }},
      {"idle", [&] { MeasureIdle(period, report); }},
      {"soak", [&] { MeasureSoak(rotations, report); }},
      {"approver", [&] { MeasureApprover(report); }},
      {"pods", [&] { MeasurePods(report); }},
      {"fleet", [&] {
         for (const std::string& size : base::SplitList(fleets))
           MeasureFleet(e2e::Must(base::ParseInt(size)), rate, period, report);
       }}};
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
