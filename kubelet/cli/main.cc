#include <malloc.h>
#include <nss.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/fs/files.h"
#include "base/pki/keys.h"
#include "base/util/static_program.h"
#include "base/util/text.h"
#include "base/util/version.h"
#include "kubelet/cli/command.h"
#include "kubelet/cli/commands.h"
#include "kubelet/config/flags.h"
#include "kubelet/join/join_request.h"

namespace mooring::cli {
namespace {

struct Subcommand {
  const char* name;
  int (*run)(const std::vector<std::string>&);
  const char* summary;
};

// Runs the node, unless the flags only ask for the help or the kubelet version.
int RunOrPrint(const std::vector<std::string>& args) {
  const std::optional<std::string> text = kubelet::RequestedText(args);
  if (!text) return Run(args);
  Print(*text);
  return 0;
}

constexpr Subcommand kSubcommands[] = {
    {"join", Join, "Verify a cluster and store a bootstrap token, from kubeadm's join command"},
    {"enroll", Enroll, "Make this machine's key, and print the line that an approver needs"},
    {"run", RunOrPrint, "Join this machine to a cluster and keep it a member (the default)"},
    {"status", Status, "Show the node's health and what it is waiting for"},
    {"rotate", Rotate, "Replace the client or serving certificate now"},
    {"pods", Pods, "List the pods that a node's agent reports"},
    {"wait-port", WaitPort, "Print a node's port once its agent has reported it"},
    {"approve", Approve, "Approve the CSRs of nodes that are safe"},
    {"explain", Explain, "Show how each of the approver's rules judges a CSR"},
    {"fleet", Fleet, "Run many simulated nodes, to load a control plane"},
};

void PrintUsage(std::FILE* out) {
  absl::FPrintF(out, "Usage: mooring [COMMAND] [FLAGS]\n\nCommands:\n");
  for (const Subcommand& command : kSubcommands) {
    absl::FPrintF(out, "  %-10s %s\n", command.name, command.summary);
  }
  absl::FPrintF(
      out, "\n`mooring COMMAND --help` lists its flags. `mooring version` says what is inside.\n");
}

int Main(const std::string& program, const std::vector<std::string>& args) {
  const std::string first = args.empty() ? "" : args[0];
  // Under the kubelet's name it takes flags as a kubelet does, so that kubeadm accepts its version.
  if (program == "kubelet" && (args.empty() || absl::StartsWith(first, "-"))) {
    return RunOrPrint(args);
  }
  if (first == "--version" || first == "version") {
    absl::PrintF("mooring %s\n", base::kVersion);
    if (first == "version") {
      absl::PrintF("BoringSSL: %s\nKey stores: %s\n", base::DescribeBoringSsl(),
                   base::IsStaticProgram() ? "only file, since this program is static"
                                           : "file, tpm, pkcs11");
    }
    return 0;
  }
  if (first == "help" && args.size() > 1) return Main(program, {args[1], "--help"});
  if (first == "help" || first == "--help" || first == "-h") {
    PrintUsage(stdout);
    return 0;
  }
  if (absl::StartsWith(first, "-")) return RunOrPrint(args);
  // kubeadm's join command was pasted straight after "mooring".
  if (absl::StartsWith(first, "kubeadm")) return Join(args);
  for (const Subcommand& command : kSubcommands) {
    if (first == command.name) return command.run({args.begin() + 1, args.end()});
  }
  if (!args.empty()) {
    absl::FPrintF(stderr, "mooring: there is no command %s\n\n",
                  base::Quoted(kubelet::RedactTokens(first)));
  }
  PrintUsage(stderr);
  return kExitUsage;
}

}  // namespace
}  // namespace mooring::cli

int main(int argc, char** argv) {
  // The node must keep running when the reader of its log goes away.
  std::signal(SIGPIPE, SIG_IGN);
  // tpm2-tss would print several lines for each failed attempt, which a wait already describes.
  setenv("TSS2_LOG", "all+none", /*overwrite=*/0);  // NOLINT(concurrency-mt-unsafe): no thread yet.
  // The threads seldom allocate at the same time, and a heap for each would only take memory.
  mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): no thread yet.
  // Any other source in /etc/nsswitch.conf would load a library that was built for another glibc.
  if (mooring::base::IsStaticProgram()) __nss_configure_lookup("hosts", "files dns");
  return mooring::cli::Main(mooring::base::BaseName(argv[0]), {argv + 1, argv + argc});
}
