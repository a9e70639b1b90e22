#include <algorithm>
#include <cstdio>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/config/flags.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kubelet/cli/command.h"
#include "kubelet/cli/commands.h"
#include "kubelet/cli/status_view.h"
#include "kubelet/control/client.h"
#include "kubelet/pods/pod_json.h"
#include "mooring/options.h"
#include "mooring/pods_client.h"

namespace mooring::cli {
namespace {

using kubelet::NodePods;
using kubelet::PodsClientOptions;

void Warn(absl::string_view message) {
  absl::FPrintF(stderr, "mooring: warning: %s\n", base::Printable(message));
}

void AddPortFlags(base::FlagSet& flags, PodsClientOptions& options) {
  flags.Section("The secure port");
  AddKubeconfigFlag(flags, &options.kubeconfig);
  flags.Add("address", &options.address, "The node's `IP` address.");
  flags.Add("port", &options.port, "The secure `PORT`.");
  flags.Add("certificate-authority", &options.ca_file,
            "Verify the port against the certificates in `FILE`, instead of the cluster's CA.");
  flags.Add(
      "tls-server-name", &options.tls_server_name,
      "The `NAME` that the port's certificate must have: by default the address, or for a loopback "
      "address this machine's host name.");
  flags.Add("insecure-skip-tls-verify", &options.insecure_skip_tls_verify,
            "Do not verify the port's certificate. The credential then goes to whoever answers.");
  flags.Add("timeout", &options.timeout, "Give up on a port after this `DURATION`.");
  flags.Section("The read-only port");
  flags.Add("allow-read-only", &options.allow_read_only,
            "If the secure port fails, print a warning and ask the read-only port, which is not "
            "authenticated.");
  flags.Add("read-only-port", &options.read_only_port, "The read-only `PORT`.");
}

absl::StatusOr<NodePods> AskSocket(const std::string& root_dir) {
  MOORING_ASSIGN(const kubelet::control::Pods answer, kubelet::control::ListPods(root_dir));
  MOORING_ASSIGN(std::vector<Pod> pods, kubelet::ParsePodList(answer.json));
  if (answer.stale) Warn("this list is stale: the agent has lost the API server since it was made");
  return NodePods{.pods = std::move(pods), .json = answer.json};
}

absl::StatusOr<NodePods> AskPorts(const PodsClientOptions& options) {
  MOORING_ASSIGN(NodePods found, kubelet::ListPods(options));
  if (!found.secure_port_error.ok()) {
    Warn(absl::StrCat("this list is from the read-only port, since the secure one failed: ",
                      found.secure_port_error.message()));
  }
  return found;
}

absl::StatusOr<NodePods> AskSocketThenPorts(const std::string& root_dir,
                                            const PodsClientOptions& options) {
  absl::StatusOr<NodePods> local = AskSocket(root_dir);
  if (local.ok()) return local;
  absl::StatusOr<NodePods> remote = AskPorts(options);
  if (remote.ok()) return remote;
  return absl::UnavailableError(absl::StrCat("control socket: ", local.status().message(),
                                             "; secure port: ", remote.status().message()));
}

std::string Table(std::vector<Pod> pods) {
  std::ranges::sort(pods, {},
                    [](const Pod& pod) { return std::tie(pod.namespace_name, pod.name); });
  for (Pod& pod : pods) {
    for (std::string* text : {&pod.namespace_name, &pod.name, &pod.uid})
      *text = base::Printable(*text);
  }
  pods.insert(pods.begin(), {"NAMESPACE", "NAME", "UID"});
  int namespace_width = 0;
  int name_width = 0;
  for (const Pod& pod : pods) {
    namespace_width = std::max(namespace_width, static_cast<int>(pod.namespace_name.size()));
    name_width = std::max(name_width, static_cast<int>(pod.name.size()));
  }
  std::string table;
  for (const Pod& pod : pods) {
    absl::StrAppendFormat(&table, "%-*s   %-*s   %s\n", namespace_width, pod.namespace_name,
                          name_width, pod.name, pod.uid);
  }
  return table;
}

}  // namespace

int Pods(const std::vector<std::string>& args) {
  std::string root_dir = kubelet::Options().root_dir;
  std::string output = "table";
  PodsClientOptions options;
  base::FlagSet flags("mooring pods [FLAGS]",
                      "Lists a node's pods, as its agent knows them. Asks Mooring's control "
                      "socket, then the secure port of Mooring or a kubelet. With --address or "
                      "--port and no --root-dir, it skips the socket.");
  flags.Add("root-dir", &root_dir, "The agent's root `DIRECTORY`, which holds its control socket.");
  flags.AddChoice("output,o", &output, {"table", "json"},
                  "The `FORMAT`; json is a v1 PodList with every field.");
  AddPortFlags(flags, options);
  if (const std::optional<int> code = ParseFlags(flags, args)) return *code;

  // The socket could belong to a different node from the one that was named.
  const bool skip_socket =
      (flags.Given("address") || flags.Given("port")) && !flags.Given("root-dir");
  const absl::StatusOr<NodePods> found =
      skip_socket ? AskPorts(options) : AskSocketThenPorts(root_dir, options);
  if (!found.ok()) return Fail(found.status());
  Print(output == "json" ? PrintableJson(found->json) : Table(found->pods));
  return 0;
}

}  // namespace mooring::cli
