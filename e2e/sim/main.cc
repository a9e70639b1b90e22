#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "base/config/flags.h"
#include "e2e/sim/scenario.h"

int main(int argc, char** argv) {
  int seeds = 100;
  int first = 1;
  bool trace = false;
  mooring::base::FlagSet flags(
      "sim [FLAGS]", "Runs a node through seeded faults in virtual time. Exits 1 on a violation.");
  flags.Add("seeds", &seeds, "Run `N` seeds.");
  flags.Add("first", &first, "Begin with this `SEED`.");
  flags.Add("trace", &trace, "Print every fault, request and log line.");
  const absl::Status parsed = flags.Parse({argv + 1, argv + argc});
  if (!parsed.ok() || flags.help_wanted()) {
    absl::PrintF("%s\n", parsed.ok() ? flags.Help() : std::string(parsed.message()));
    return parsed.ok() ? 0 : 2;
  }

  absl::Duration simulated;
  std::map<std::string, int> faults;
  int injected = 0;
  int violations = 0;
  for (int seed = first; seed < first + seeds; ++seed) {
    const mooring::sim::Outcome outcome = mooring::sim::RunScenario(seed, trace);
    simulated += outcome.simulated;
    for (const auto& [kind, count] : outcome.faults) {
      faults[kind] += count;
      injected += count;
    }
    for (const std::string& violation : outcome.violations) {
      absl::PrintF("seed %d: %s\n", seed, violation);
      ++violations;
    }
  }
  for (const auto& [kind, count] : faults) absl::PrintF("%8d  %s\n", count, kind);
  absl::PrintF("%d seeds, %.1f node-days, %d faults injected, %d violations\n", seeds,
               absl::ToDoubleHours(simulated) / 24, injected, violations);
  return violations == 0 ? 0 : 1;
}
