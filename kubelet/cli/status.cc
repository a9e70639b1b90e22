#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/env/wait_reasons.h"
#include "base/fs/files.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "certmgr/serving/stored_certificates.h"
#include "kubelet/cli/command.h"
#include "kubelet/cli/commands.h"
#include "kubelet/cli/status_view.h"
#include "kubelet/control/client.h"
#include "kubelet/control/socket.h"
#include "kubelet/control/startup_note.h"
#include "mooring/options.h"

namespace mooring::cli {
namespace {

// For when the agent gave no status. `error` says why.
StatusView FromFiles(const std::string& root_dir, const std::string& cert_dir,
                     const absl::Status& error) {
  namespace control = kubelet::control;
  const certmgr::StoredCertificates stored =
      certmgr::ReadStoredCertificates(base::RealFiles(), cert_dir);
  StatusView view{
      .status = {.client_certificate = stored.client, .serving_certificate = stored.serving},
      .agent = AgentState::kNotResponding,
      .now = absl::Now()};
  AgentStatus& status = view.status;
  if (stored.client) {
    status.node_name = std::string(absl::StripPrefix(stored.client->common_name, "system:node:"));
  }
  Wait wait{.reason = base::Reason("AgentNotResponding"),
            .message = std::string(error.message()),
            .remedy =
                "read its log with journalctl -u mooring; if it is stuck, systemctl restart "
                "mooring",
            .since = view.now};
  if (const std::optional<std::string> note = control::ReadStartupNote(root_dir)) {
    wait.reason = base::Reason("OperationOverdue");
    wait.message = absl::StrCat("the agent is starting, and ", base::Printable(*note));
    wait.remedy = kStartupRemedy;
  } else if (absl::IsNotFound(error)) {
    // A running agent holds these locks even while it has no socket.
    if (control::IsLocked(cert_dir) || control::IsLocked(control::Directory(root_dir))) {
      absl::StrAppend(&wait.message, ", but an agent has locked its directory");
      wait.remedy =
          "check that the agent has this --root-dir and not --enable-control-api=false, "
          "or read its log with journalctl -u mooring";
    } else {
      view.agent = AgentState::kNotRunning;
      wait.reason = base::Reason("AgentNotRunning");
      wait.remedy = "systemctl start mooring, or check --root-dir";
    }
  }
  status.waits.push_back(wait);
  if (!stored.problems.empty()) {
    status.waits.push_back({.reason = base::Reason("StoredFilesUnusable"),
                            .message = absl::StrJoin(stored.problems, "; "),
                            .remedy = "run sudo mooring status if a file is unreadable; the agent "
                                      "sets a damaged one aside when it starts",
                            .since = view.now});
  }
  return view;
}

StatusView FromAgent(const kubelet::control::LiveStatus& live) {
  StatusView view{.status = live.status, .agent = AgentState::kResponding, .now = absl::Now()};
  if (live.lease_duration > absl::ZeroDuration()) view.lease_duration = live.lease_duration;
  return view;
}

}  // namespace

int Status(const std::vector<std::string>& args) {
  std::string root_dir = kubelet::Options().root_dir;
  std::string cert_dir;
  std::string output = "text";
  base::FlagSet flags(
      "mooring status [FLAGS]",
      "Shows the node's health, and what it is waiting for. Exits 0 if it is healthy, else 1.");
  flags.Add("root-dir", &root_dir, "The agent's root `DIR`.");
  flags.Add("cert-dir", &cert_dir,
            "The `DIR` to read if the agent does not answer; by default pki under the root.");
  flags.AddChoice("output,o", &output, {"text", "json"}, "The `FORMAT`.");
  if (const std::optional<int> code = ParseFlags(flags, args)) return *code;
  if (cert_dir.empty()) cert_dir = base::JoinPath(root_dir, "pki");

  const absl::StatusOr<kubelet::control::LiveStatus> live = kubelet::control::GetStatus(root_dir);
  if (absl::IsPermissionDenied(live.status())) {
    return Fail(base::Within("run this as the agent's user, or with sudo", live.status()));
  }
  const StatusView view =
      live.ok() ? FromAgent(*live) : FromFiles(root_dir, cert_dir, live.status());
  Print(output == "json" ? FormatJson(view) : FormatText(view));
  return Healthy(view) ? 0 : kExitFailure;
}

}  // namespace mooring::cli
