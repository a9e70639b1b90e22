#pragma once

#include <string_view>

// The catalogue of wait reasons. They are public and never change. A test checks that
// docs/troubleshooting.md explains exactly these.
namespace mooring::base {

// What a node's work depends on. Each value presupposes the ones before it.
enum class Need { kNothing, kConnection, kCredential, kNode };

// Says which waits follow from which. While one wait blocks something, the waits that need it are
// not shown, since they would end by themselves.
struct Dependencies {
  Need needs = Need::kNothing;
  Need blocks = Need::kNothing;

  bool operator==(const Dependencies&) const = default;
};

struct WaitReason {
  std::string_view name;
  Dependencies dependencies;
};

inline constexpr WaitReason kWaitReasons[] = {
    // The connection to the API server.
    {"ApiServerCertificateDates", {.blocks = Need::kConnection}},
    {"ApiServerFailing", {.blocks = Need::kConnection}},
    {"ApiServerNameNotResolved", {.blocks = Need::kConnection}},
    {"ApiServerNotTrusted", {.blocks = Need::kConnection}},
    {"ApiServerUnreachable", {.blocks = Need::kConnection}},
    {"ApiServerUrlInvalid", {.blocks = Need::kConnection}},
    {"HandshakeNotSigned", {.blocks = Need::kConnection}},
    // The credential.
    {"ClientCertificateExpired", {.blocks = Need::kCredential}},
    {"ClientCertificateNotYetValid", {.blocks = Need::kCredential}},
    {"ClientCredentialRejected", {.blocks = Need::kCredential}},
    {"ExecPluginFailed", {.blocks = Need::kCredential}},
    {"KubeconfigUnusable"},
    {"NoClientCredential", {.blocks = Need::kCredential}},
    {"TokenFileUnusable", {.blocks = Need::kCredential}},
    // Certificates.
    {"AddressesFlapping"},
    {"CertificateNotProved", {.needs = Need::kConnection}},
    {"CertificateNotRenewed", {.needs = Need::kCredential}},
    {"CertificateNotStored"},
    {"CsrDenied"},
    {"CsrFailed"},
    {"CsrForbidden", {.needs = Need::kCredential}},
    {"CsrNotFiled", {.needs = Need::kCredential}},
    {"CsrNotSigned"},
    {"CsrPending"},
    {"CsrUnauthorized", {.needs = Need::kCredential}},
    {"IssuedCertificateUnusable"},
    {"KeyLost"},
    {"KeyNotGenerated"},
    {"KeyStoreUnavailable"},
    {"NoNodeForCertificate", {.needs = Need::kNode}},
    {"NodeHasNoIp"},
    {"ServingFilesOutOfDate"},
    {"ServingFilesUnusable"},
    {"WaitingForCloudProvider"},
    // The Node.
    {"CsiNodeNotWritten", {.needs = Need::kNode}},
    {"DuplicateNodeName"},
    {"LabelsNotApplied", {.needs = Need::kNode}},
    {"LeaseNotRenewed", {.needs = Need::kNode}},
    {"NodeDeletedRepeatedly", {.needs = Need::kCredential, .blocks = Need::kNode}},
    {"NodeNotCreated", {.needs = Need::kCredential, .blocks = Need::kNode}},
    {"NodeNotRead", {.needs = Need::kCredential, .blocks = Need::kNode}},
    {"NodeWatchRefused", {.needs = Need::kCredential, .blocks = Need::kNode}},
    {"NotReady"},
    {"Recovering"},
    {"RegistrationRefused", {.needs = Need::kCredential, .blocks = Need::kNode}},
    {"StatusNotReported", {.needs = Need::kNode}},
    {"WatchNotCurrent", {.needs = Need::kCredential}},
    {"WritesUndone", {.needs = Need::kNode}},
    // The machine, its runtime and its plugins.
    {"AddressNotFound"},
    {"CsiPluginNotRegistered"},
    {"MachineNotRead"},
    {"NetworkNotReady"},
    {"PluginRegistryUnusable"},
    {"PodCidrNotAccepted"},
    {"RuntimeNotReady"},
    {"RuntimeUnreachable"},
    // The node's pods.
    {"PodInputUnavailable", {.needs = Need::kCredential}},
    {"PodStatusNotDelivered", {.needs = Need::kCredential}},
    {"PodsNotSaved"},
    // The agent itself.
    {"ClientCaUnusable"},
    {"ControlSocketUnavailable"},
    {"HookNotReturning"},
    {"OperationOverdue"},
    {"PortNotServing"},
    {"ReportNotSaved"},
    {"ReviewsFailing", {.needs = Need::kCredential}},
    {"ThreadNotStarted"},
    // What `mooring status` says when the agent does not answer.
    {"AgentNotResponding"},
    {"AgentNotRunning"},
    {"StoredFilesUnusable"},
};

// Returns `name`, and does not compile unless the catalogue has it: {.reason = Reason("NotReady")}.
consteval const char* Reason(const char* name) {
  for (const WaitReason& reason : kWaitReasons) {
    if (reason.name == name) return name;
  }
  throw "add this reason to kWaitReasons and to docs/troubleshooting.md";
}

}  // namespace mooring::base
