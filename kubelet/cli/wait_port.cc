#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "kubelet/cli/command.h"
#include "kubelet/cli/commands.h"
#include "mooring/port_gate.h"

namespace mooring::cli {

int WaitPort(const std::vector<std::string>& args) {
  PortGate::Options options;
  absl::Duration timeout;
  base::FlagSet flags(
      "mooring wait-port --node NAME --since RFC3339|now [FLAGS]",
      "Prints the port of a node's agent, once the agent has reported it since the given time.");
  AddKubeconfigFlag(flags, &options.kubeconfig);
  flags.Add("node", &options.node_name, "The node's `NAME`.");
  flags.Add(
      {.name = "since",
       .help = "The `TIME` at which the agent was started.",
       .set = [&](absl::string_view text) {
         options.since = absl::Now();
         if (text == "now" || absl::ParseTime(absl::RFC3339_full, text, &options.since, nullptr))
           return absl::OkStatus();
         return absl::InvalidArgumentError("give `now`, or a time such as 2030-01-02T15:04:05Z");
       }});
  flags.Add("timeout", &timeout, "Give up after this `DURATION`; 0 means never.");
  flags.Require("node");
  flags.Require("since");
  if (const std::optional<int> code = ParseFlags(flags, args)) return *code;

  const auto gate = PortGate::Start(std::move(options));
  if (!gate.ok()) return Fail(gate.status(), kExitUsage);
  const absl::StatusOr<int> port =
      (*gate)->WaitForPort(timeout == absl::ZeroDuration() ? absl::InfiniteDuration() : timeout);
  if (!port.ok()) return Fail(port.status());
  Print(absl::StrCat(*port, "\n"));
  return 0;
}

}  // namespace mooring::cli
