// A runtime that does no work of its own, so that the benchmark measures only Mooring's. It
// resolves each pod's container, reports it as running, and finishes it as soon as it is deleted.
#include <unistd.h>

#include <iostream>
#include <memory>
#include <set>
#include <string>

#include "absl/strings/match.h"
#include "mooring/agent.h"

int main(int argc, char** argv) {
  std::unique_ptr<mooring::kubelet::Agent> agent;
  std::set<std::string> running;
  const auto on_pod = [&](const mooring::Pod& pod, bool deleted) {
    mooring::PodServices& pods = agent->pods();
    absl::Status status;
    if (deleted) {
      running.erase(pod.uid);
    } else if (absl::StrContains(pod.json, "\"deletionTimestamp\"")) {
      status = pods.Finish(pod);
    } else if (running.insert(pod.uid).second) {
      status = pods.ResolveContainer(pod, "c").status();
      status.Update(pods.ReportStatus(pod, R"({"phase":"Running",
          "conditions":[{"type":"Ready","status":"True"}],
          "containerStatuses":[{"name":"c","ready":true,"state":{"running":{}}}]})"));
    }
    if (!status.ok()) std::cerr << status << "\n";
  };
  agent = mooring::kubelet::Agent::Create(argc, argv, {.on_pod = on_pod}).value();
  if (!agent->Start().ok()) return 1;
  pause();
}
