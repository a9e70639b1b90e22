#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "mooring/facts.h"

namespace mooring {

// A problem that keeps the node from being healthy. Mooring keeps trying, and removes the wait when
// the problem has gone.
struct Wait {
  std::string reason;   // A stable CamelCase name. docs/troubleshooting.md lists them all.
  std::string message;  // What is wrong, with the last error if there is one.
  std::string remedy;   // The setting, file or command that would end the wait.
  absl::Time since;     // When the wait began, by this machine's clock.
};

// The node uses its client certificate to call the API server, and its serving certificate on the
// secure port.
enum class CertificateKind { kClient, kServing };

// Describes a certificate in use, and never includes its key. Its times are by the API server's
// clock (see AgentStatus::clock_skew).
struct CertificateInfo {
  std::string common_name;
  std::vector<std::string> dns_names;
  std::vector<std::string> ip_addresses;
  absl::Time not_before;
  absl::Time not_after;
  // When Mooring will begin to renew it. Unset if Mooring does not renew this certificate.
  std::optional<absl::Time> next_rotation;
  // The certificate, followed by any intermediate certificates.
  std::string chain_pem;
  // The file that holds the certificate. Empty until it has been stored.
  std::string path;
};

// A snapshot of a running agent, as `mooring status` shows it.
struct AgentStatus {
  std::string node_name;
  // The URL of the API server in use. Empty until one has been chosen.
  std::string api_endpoint;
  // The number of the secure port, or 0 if the port is off.
  int port = 0;
  // The Ready condition and all conditions, as this process last reported them.
  bool ready = false;
  std::vector<Condition> conditions;
  // When this process last renewed the Lease, and when it last wrote the Node's status, by this
  // machine's clock. Each is unset until the first time.
  std::optional<absl::Time> last_heartbeat;
  std::optional<absl::Time> last_report;
  // Each is unset while the node has no such certificate.
  std::optional<CertificateInfo> client_certificate;
  std::optional<CertificateInfo> serving_certificate;
  // Root causes come first. A wait that only follows from another is left out.
  std::vector<Wait> waits;
  // How far the API server's clock is ahead of this machine's, so it is negative if this machine is
  // fast. It is zero if they agree to within a few seconds, or the server has not answered yet.
  absl::Duration clock_skew;
};

}  // namespace mooring
