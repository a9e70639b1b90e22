#include <algorithm>
#include <chrono>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/config/flags.h"
#include "base/fs/absolute_path.h"
#include "base/fs/files.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "certmgr/machine/machine_key.h"
#include "kubelet/cli/command.h"
#include "kubelet/cli/commands.h"
#include "kubelet/config/join_files.h"
#include "kubelet/join/discovery.h"
#include "kubelet/join/join_request.h"
#include "kubelet/join/one_call.h"
#include "kubelet/join/store_join.h"
#include "mooring/options.h"

namespace mooring::cli {
namespace {

// The last attempt gets at least this long, so that it ends with a cause and not just a timeout.
constexpr absl::Duration kShortestAttempt = absl::Seconds(2);

// The real network, with retries until `timeout` has passed. It reports each new kind of failure.
kubelet::DiscoveryIo RealIo(absl::Duration timeout) {
  const auto start = std::chrono::steady_clock::now();
  const auto remaining = [start, timeout] {
    return timeout - absl::FromChrono(std::chrono::steady_clock::now() - start);
  };
  return {.get =
              [remaining](const kube::Cluster& cluster, const std::string& token,
                          const std::string& path) {
                return kubelet::GetOnce(cluster, token, path,
                                        std::max(remaining(), kShortestAttempt));
              },
          .pause =
              [remaining, reported = absl::StatusCode::kOk](const absl::Status& failure) mutable {
                if (remaining() <= absl::ZeroDuration()) return false;
                if (failure.code() != reported) {
                  const absl::string_view message = failure.message();
                  absl::FPrintF(stderr, "Retrying: %s\n", message.substr(0, message.find("; ")));
                }
                reported = failure.code();
                absl::SleepFor(absl::Seconds(1));
                return true;
              }};
}

std::string ShellWord(const std::string& text) {
  const bool plain = std::ranges::all_of(
      text, [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("/._-", c); });
  return plain ? text : absl::StrCat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

void PrintNextSteps(const std::string& root_dir, const kubelet::JoinRequest& request,
                    const kubelet::DiscoveredCluster& cluster, kubelet::JoinOutcome outcome) {
  const kubelet::JoinFiles files(root_dir);
  Print(absl::StrCat("Verified the cluster at ", request.server, ".\n"));
  if (outcome == kubelet::JoinOutcome::kRefreshed) {
    Print(absl::StrCat(root_dir, " already belongs to this cluster, and keeps its certificates.\n",
                       "Replaced ", files.bootstrap_kubeconfig, " and ", files.ca, ".\n"));
  } else {
    Print(absl::StrCat("Stored ", files.bootstrap_kubeconfig, ", ", files.ca, " and ", files.config,
                       ".\n"));
  }
  if (cluster.server_tls_bootstrap) {
    Print(
        "This cluster's nodes request their serving certificates, so something must approve "
        "this node's.\n");
  } else if (outcome != kubelet::JoinOutcome::kRefreshed) {
    Print(
        absl::StrCat("The node will serve a self-signed certificate. If the API server verifies "
                     "nodes, set\nserverTLSBootstrap: true in ",
                     files.config, ".\n"));
  }
  const certmgr::MachineFiles machine(certmgr::MachineFiles::DirectoryUnder(root_dir));
  const auto key = certmgr::ParseMachineKey(base::RealFiles()->Read(machine.key).value_or(""));
  if (key.ok() && (*key)->reference() != nullptr) {
    Print(absl::StrCat(
        "\nTo keep the node's keys with its machine key, add this to the flags of `mooring run`,\n",
        "or to /etc/default/mooring:\n\n  --key-store=",
        ShellWord(base::Printable((*key)->reference()->store)), "\n"));
  }
  Print("\nStart the node, if it is not running, while the token is valid:\n\n");
  if (root_dir == kubelet::Options().root_dir) {
    Print("  systemctl enable --now mooring\n\nor, without the package:\n\n  mooring run\n");
  } else {
    Print(absl::StrCat("  mooring run --root-dir ", ShellWord(root_dir), "\n"));
  }
}

}  // namespace

int Join(const std::vector<std::string>& args) {
  std::string endpoint;
  std::string token;
  std::vector<std::string> pins;
  std::string root_dir = kubelet::Options().root_dir;
  absl::Duration timeout = absl::Minutes(5);
  base::FlagSet flags(
      "mooring join HOST:PORT --token TOKEN --discovery-token-ca-cert-hash sha256:HEX [FLAGS]",
      "Verifies a cluster and stores what `mooring run` needs to join it. Paste the line that\n"
      "`kubeadm token create --print-join-command` prints, with or without its first two words.");
  flags.AddArgument("HOST:PORT", &endpoint);
  flags.Add("token", &token, "A bootstrap `TOKEN`. It is sent only to a verified server.");
  flags.Add("discovery-token-ca-cert-hash", &pins,
            "The `HASH` of the public key of the cluster's CA. It may be repeated.");
  flags.Add("root-dir", &root_dir, "The `DIRECTORY` that `mooring run` will be given.");
  flags.Add("timeout", &timeout, "Give up on an unreachable cluster after this `DURATION`.");
  flags.Add({.name = "control-plane",
             .set =
                 [](absl::string_view) {
                   return absl::InvalidArgumentError(
                       "Mooring runs no static pods; use the line for worker nodes");
                 },
             .is_switch = true});
  flags.Add({.name = "node-name", .set = [](absl::string_view) {
               return absl::InvalidArgumentError(
                   "give the name to `mooring run` with --hostname-override");
             }});
  flags.Require("token");
  if (const absl::Status parsed = flags.Parse(kubelet::UnwrapPastedCommand(args)); !parsed.ok()) {
    return Fail(absl::InvalidArgumentError(kubelet::RedactTokens(std::string(parsed.message()))),
                kExitUsage);
  }
  if (flags.help_wanted()) {
    Print(flags.Help());
    return 0;
  }
  const auto request = kubelet::JoinRequest::Parse(endpoint, token, pins);
  if (!request.ok()) return Fail(request.status(), kExitUsage);
  if (root_dir.empty()) {
    return Fail(absl::InvalidArgumentError("--root-dir must not be empty"), kExitUsage);
  }
  root_dir = base::AbsolutePath(root_dir);

  const auto cluster = kubelet::DiscoverCluster(*request, RealIo(timeout));
  if (!cluster.ok()) return Fail(cluster.status());
  const auto outcome = kubelet::StoreJoin(*base::RealFiles(), root_dir, *request, *cluster);
  if (absl::IsPermissionDenied(outcome.status())) {
    return Fail(base::Within("use sudo, or choose another --root-dir", outcome.status()));
  }
  if (!outcome.ok()) return Fail(outcome.status());
  PrintNextSteps(root_dir, *request, *cluster, *outcome);
  return 0;
}

}  // namespace mooring::cli
