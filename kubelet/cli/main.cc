#include <csignal>
#include <cstdio>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/util/version.h"
#include "kubelet/cli/commands.h"

namespace mooring::cli {
namespace {

struct Subcommand {
  const char* name;
  int (*run)(const std::vector<std::string>&);
  const char* summary;
};

constexpr Subcommand kSubcommands[] = {
    {"run", Run, "Join this machine to a cluster and keep it a member (the default)"},

    {"status", Status, "Show how the node is, and what it is waiting for"},
    {"rotate", Rotate, "Replace the client or serving certificate now"},
    {"pods", Pods, "List the pods that a node's agent knows of"},
    {"wait-port", WaitPort, "Print a node's port once its agent has reported it"},
    {"approve", Approve, "Approve the serving CSRs that are safe"},
    {"explain", Explain, "Show how each of the approver's rules judges a CSR"},
    {"fleet", Fleet, "Run many simulated nodes, to load a control plane"},

};

void PrintUsage(std::FILE* out) {
  absl::FPrintF(out, "Usage: mooring [COMMAND] [FLAGS]\n\nCommands:\n");
  for (const Subcommand& command : kSubcommands) {
    absl::FPrintF(out, "  %-10s %s\n", command.name, command.summary);
  }
  absl::FPrintF(
      out, "\n`mooring COMMAND --help` lists its flags. `mooring --version` prints the version.\n");
}

int Main(const std::vector<std::string>& args) {
  const std::string first = args.empty() ? "" : args[0];
  if (first == "--version" || first == "version") {
    absl::PrintF("mooring %s\n", base::kVersion);
    return 0;
  }
  if (first == "help" && args.size() > 1) return Main({args[1], "--help"});
  if (first == "help" || first == "--help" || first == "-h") {
    PrintUsage(stdout);
    return 0;
  }
  if (absl::StartsWith(first, "-")) return Run(args);
  for (const Subcommand& command : kSubcommands) {
    if (first == command.name) return command.run({args.begin() + 1, args.end()});
  }
  if (!args.empty()) absl::FPrintF(stderr, "mooring: there is no command \"%s\"\n\n", first);
  PrintUsage(stderr);
  return 2;
}

}  // namespace
}  // namespace mooring::cli

int main(int argc, char** argv) {
  // A log reader that goes away must not take the node with it.
  std::signal(SIGPIPE, SIG_IGN);
  return mooring::cli::Main({argv + 1, argv + argc});
}
