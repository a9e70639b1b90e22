#include <unistd.h>

#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/util/text.h"
#include "kubelet/cli/command.h"
#include "kubelet/cli/commands.h"
#include "kubelet/cli/status_view.h"
#include "kubelet/control/client.h"
#include "mooring/options.h"

namespace mooring::cli {

int Rotate(const std::vector<std::string>& args) {
  std::string kind;
  std::string root_dir = kubelet::Options().root_dir;
  absl::Duration timeout = absl::Minutes(1);
  base::FlagSet flags(
      "mooring rotate client|serving [FLAGS]",
      "Asks the running agent to replace a certificate now, and waits until the new one is in "
      "use.\n"
      "After a timeout the rotation goes on, and the error says what it is waiting for.");
  flags.AddArgument("client|serving", &kind);
  flags.Add("root-dir", &root_dir, "The agent's root `DIR`.");
  flags.Add("timeout", &timeout, "How long to wait.");
  if (const std::optional<int> code = ParseFlags(flags, args)) return *code;
  if (kind != "client" && kind != "serving") {
    return Fail(absl::InvalidArgumentError("the certificate must be client or serving, not " +
                                           base::Quoted(kind)),
                kExitUsage);
  }
  if (timeout < absl::Milliseconds(1))
    return Fail(absl::InvalidArgumentError("--timeout must be above zero"), kExitUsage);

  if (isatty(STDERR_FILENO) != 0) {
    absl::FPrintF(
        stderr,
        "Waiting up to %s for the new certificate; `mooring status` shows what delays it.\n",
        absl::FormatDuration(timeout));
  }
  absl::StatusOr<CertificateInfo> certificate = kubelet::control::Rotate(
      root_dir, kind == "client" ? CertificateKind::kClient : CertificateKind::kServing, timeout);
  if (!certificate.ok()) return Fail(certificate.status());
  const auto live = kubelet::control::GetStatus(root_dir);
  const absl::Duration skew = live.ok() ? live->status.clock_skew : absl::ZeroDuration();
  // The pair is used before it is stored, which has usually happened by now.
  if (live.ok()) {
    const std::optional<CertificateInfo>& latest =
        kind == "client" ? live->status.client_certificate : live->status.serving_certificate;
    if (latest) certificate = *latest;
  }
  Print("The new " + kind + " certificate is in use\n" +
        FormatCertificate(*certificate, absl::Now() + skew) + FormatClockSkew(skew));
  return 0;
}

}  // namespace mooring::cli
