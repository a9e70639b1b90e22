#include "e2e/bench/idle.h"

#include <filesystem>
#include <iostream>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "e2e/harness/relay.h"

namespace mooring::bench {
namespace {

// How often each thread has gone to sleep, and so been woken.
std::map<int, double> Sleeps(int pid) {
  std::map<int, double> sleeps;
  for (const auto& task :
       std::filesystem::directory_iterator(absl::StrCat("/proc/", pid, "/task"))) {
    const int thread = std::stoi(task.path().filename());
    sleeps[thread] = ProcessStatus(thread, "voluntary_ctxt_switches");
  }
  return sleeps;
}

struct Idler {
  std::string who;
  e2e::Relay relay;
  std::unique_ptr<e2e::Node> node;
  // These are as of the start of the period.
  size_t bytes = 0;
  absl::Duration cpu;
  std::map<int, double> sleeps;
};

void PrintRequests(const Idler& idler, absl::Time since) {
  std::map<std::string, int> counts;
  for (const cluster::AuditEvent& event : e2e::Audit({.user = idler.node->user(), .since = since}))
    ++counts[absl::StrCat(event.verb, " ", event.resource)];
  std::cerr << idler.who
            << ", while idle: " << absl::StrJoin(counts, ", ", absl::PairFormatter(" x")) << "\n";
}

}  // namespace

void MeasureIdle(const Programs& programs, absl::Duration period, Report& report) {
  const Stage stage;
  std::list<Idler> idlers;
  for (const std::string& who : programs) {
    Idler& idler = idlers.emplace_back(who);
    idler.node = stage.NewNode(who, idler.relay.url());
    stage.Start(*idler.node, who);
    Joined(*idler.node);
  }
  absl::SleepFor(absl::Seconds(25));  // By then the Events are sent and spare threads have ended.

  const absl::Time start = absl::Now();
  for (Idler& idler : idlers) {
    const int pid = idler.node->process().pid();
    idler.bytes = idler.relay.bytes();
    report.Add("TLS bytes until 25 s after the join", "kB", idler.who, idler.bytes / 1e3);
    idler.cpu = CpuTime(pid);
    idler.sleeps = Sleeps(pid);
  }
  absl::SleepFor(period);
  const double minutes = absl::ToDoubleMinutes(period);
  for (Idler& idler : idlers) {
    const int pid = idler.node->process().pid();
    report.Add("idle TLS bytes a day", "MB", idler.who,
               (idler.relay.bytes() - idler.bytes) / minutes * 24 * 60 / 1e6);
    report.Add("idle RSS", "MiB", idler.who, ResidentMib(pid));
    report.Add("idle CPU a minute", idler.who, (CpuTime(pid) - idler.cpu) / minutes);
    double wakeups = 0;
    for (const auto& [thread, count] : Sleeps(pid)) wakeups += count - idler.sleeps[thread];
    report.Add("idle wake-ups a minute", "", idler.who, wakeups / minutes);
    PrintRequests(idler, start);
  }
}

}  // namespace mooring::bench
