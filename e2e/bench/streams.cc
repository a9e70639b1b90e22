#include "e2e/bench/streams.h"

#include <stdexcept>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "e2e/bench/stage.h"

namespace mooring::bench {
namespace {

using cluster::Process;
using e2e::Must;

constexpr int kMegabytes = 200;

// Sends that many zeroes to each client of port $0.
constexpr char kSource[] = R"(
import socket
server = socket.create_server(("127.0.0.1", $0))
print("listening", flush=True)
for _ in range(1000):
    with server.accept()[0] as client:
        for _ in range($1):
            client.sendall(bytes(1000000))
)";

// Returns the rate at which a shell command prints all the data, in MB/s.
double Rate(const std::string& command) {
  const absl::Time start = absl::Now();
  const cluster::Outcome outcome = Must(cluster::Run({{"bash", "-c", command + " | wc -c"}}));
  if (outcome.out != absl::StrCat(kMegabytes, "000000\n"))
    throw std::runtime_error(absl::StrCat(command, " gave ", outcome.out, outcome.err));
  return kMegabytes / absl::ToDoubleSeconds(absl::Now() - start);
}

}  // namespace

void MeasureStreams(int runs, Report& report) {
  e2e::Node node("streams");
  node.flags["v"] = "0";
  node.Start({Built("examples/toy_runtime")});
  node.AwaitServing();
  const std::string pods = "/api/v1/namespaces/default/pods";
  e2e::Create(pods, R"({"metadata":{"name":"source"},"spec":{"nodeName":"streams",
      "automountServiceAccountToken":false,
      "containers":[{"name":"c","image":"none","command":["sleep","600"]}]}})");
  node.Await("the pod",
             [&] { return e2e::Get(pods + "/source")["status"]["phase"].str() == "Running"; });

  const std::string kubectl = absl::StrCat(Must(cluster::FindTool("kubectl")), " --kubeconfig ",
                                           e2e::TheCluster().admin_kubeconfig());
  const int remote = cluster::NewPort();
  const int local = cluster::NewPort();
  const auto source = Must(
      Process::Start({{"/usr/bin/python3", "-c", absl::Substitute(kSource, remote, kMegabytes)}}));
  const auto forward = Must(
      Process::Start({{"sh", "-c",
                       absl::Substitute("exec $0 port-forward --address=127.0.0.1 source $1:$2",
                                        kubectl, local, remote)}}));
  e2e::Await("both ends",
             [&] { return !source->out().empty() && absl::StrContains(forward->out(), "->"); });
  for (int run = 0; run < runs; ++run) {
    report.Add(
        "kubectl exec, from the pod", "MB/s", kMooring,
        Rate(absl::Substitute("$0 exec source -- head -c $1MB /dev/zero", kubectl, kMegabytes)));
    report.Add("kubectl port-forward, from the pod", "MB/s", kMooring,
               Rate(absl::Substitute("head -c $0MB </dev/tcp/127.0.0.1/$1", kMegabytes, local)));
  }
}

}  // namespace mooring::bench
