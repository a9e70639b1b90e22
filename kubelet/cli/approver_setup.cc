#include "kubelet/cli/approver_setup.h"

#include <utility>

#include "base/fs/files.h"
#include "base/net/url.h"
#include "base/util/try.h"
#include "certmgr/approval/request_rules.h"
#include "kubelet/cli/command.h"

namespace mooring::cli {

void ApproverFlags::AddTo(base::FlagSet& flags) {
  flags.Section("Source of truth for serving CSRs (choose one)");
  flags.Add("inventory", &inventory,
            "Grant each node only what the YAML `FILE` lists for it, as in "
            "node-1: [10.0.0.5, node-1.example.com]. Reloaded when it changes.");
  flags.Add("provider-ip-prefixes", &policy.provider_ip_prefixes,
            "Grant only IP addresses in these CIDR `RANGES`.");
  flags.Add("provider-regex", &policy.provider_regex,
            "With --provider-ip-prefixes, grant only DNS names that match `REGEX` in full. Without "
            "it, only the node's own name.");
  flags.Add("trust-node-status", &policy.trust_node_status,
            "Grant whatever a Node lists as its own addresses.");
  flags.Section("Client CSRs (with either flag, the source of truth may be left out)");
  flags.Add("machines", &machines.list_file,
            "Approve the client CSRs of the machines in this `FILE`, which holds the lines that "
            "mooring enroll prints. Reloaded when it changes.");
  flags.Add("machine-ca", &machines.ca_file,
            "Approve the client CSRs of machines whose key has a certificate for their name from a "
            "CA in this `FILE`. Reloaded when it changes.");
  flags.Section("Limits");
  flags.Add("reserved-sans", &policy.reserved_sans,
            "Never grant these DNS names, IP addresses or CIDR ranges: a `LIST`.");
  flags.Add("api-server-nodes", &policy.api_server_nodes,
            "The `NODES` that may have the host of the API server's URL.");
  flags.Add("max-expiration-sec", &policy.max_expiration_seconds,
            "Deny a request for a lifetime of more than `SECONDS`.");
  flags.Section("Operation");
  AddKubeconfigFlag(flags, &kubeconfig);
  flags.Add("dry-run", &dry_run, "Log verdicts and write nothing.");
  flags.Add("metrics-bind-address", &metrics_address,
            "Serve /healthz, /readyz and /metrics over plain HTTP on `[IP]:PORT`.");
  flags.Add("v", &verbosity, "Log more at a higher `LEVEL`.");
}

absl::StatusOr<ApproverSetup> LoadApproverSetup(const ApproverFlags& flags,
                                                const base::Logger& log) {
  approver::Controller::Options options{.dry_run = flags.dry_run};
  approver::PolicyOptions policy = flags.policy;
  policy.use_inventory = !flags.inventory.empty();
  if (flags.machines.empty() || policy.use_inventory || policy.trust_node_status ||
      !policy.provider_ip_prefixes.empty() || !policy.provider_regex.empty()) {
    MOORING_ASSIGN(options.serving, approver::Policy::Create(policy));
  }

  const std::shared_ptr<base::Files> files = base::RealFiles();
  if (!flags.machines.empty()) {
    MOORING_TRY(approver::CheckLifetimeLimit(policy.max_expiration_seconds));
    MOORING_ASSIGN(approver::Machines machines, approver::Machines::Read(*files, flags.machines));
    options.clients = {flags.machines, std::move(machines), policy.max_expiration_seconds};
  }
  if (!flags.inventory.empty()) {
    MOORING_ASSIGN(const std::string text, files->Read(flags.inventory));
    MOORING_TRY(approver::ParseInventory(text, flags.inventory).status());
  }
  MOORING_ASSIGN(auto session, kube::Session::Open(flags.kubeconfig, log));
  MOORING_ASSIGN(const base::Url url, base::ParseUrl(session->cluster().servers.front(), "https"));
  options.view = {.api_server_host = url.host, .inventory_file = flags.inventory};
  return ApproverSetup{.options = std::move(options), .session = std::move(session)};
}

}  // namespace mooring::cli
