#include "certmgr/client/plan.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "certmgr/csr/csr.h"
#include "certmgr/rotation/schedule.h"

namespace mooring::certmgr {
namespace {

// A credential that is no certificate has no dates, and counts as valid.
Validity ValidityOf(const std::optional<Candidate>& candidate, absl::Time now) {
  if (!candidate || !candidate->credential.pair) return Validity::kValid;
  return ValidityAt(*candidate->credential.pair, now);
}

bool IsKeyless(const std::optional<Candidate>& candidate, const ClientSituation& situation) {
  return candidate && !situation.keyless.empty() &&
         situation.keyless.contains(candidate->Fingerprint());
}

// The server's acceptance outweighs the dates.
bool BelievedToWork(const std::optional<Candidate>& candidate, const ClientSituation& situation) {
  if (!candidate || !situation.rejected.empty() || IsKeyless(candidate, situation)) return false;
  return (situation.accepted && SameCredential(candidate, situation.in_use)) ||
         ValidityOf(candidate, situation.now) == Validity::kValid;
}

std::string Remedy(const ClientSituation& situation) {
  const ClientConfig& config = situation.config;
  const std::string replace =
      absl::StrCat("put a kubeconfig with a valid credential for ",
                   NodeNames(config.node_name).common_name, " at ", config.kubeconfig);
  if (config.bootstrap_kubeconfig.empty())
    return replace + ", or start with --bootstrap-kubeconfig";
  if (situation.bootstrap->ok()) {
    return "check the API server's --client-ca-file; the node bootstraps again within a minute";
  }
  return absl::StrCat("write a kubeconfig with a bootstrap token (`kubeadm token create`) to ",
                      config.bootstrap_kubeconfig, ", or ", replace);
}

std::string WhyNoCredential(const ClientSituation& situation) {
  const StoredCredentials& stored = situation.stored;
  std::string message = "there is no usable client credential";
  if (!stored.kubeconfig.ok())
    absl::StrAppend(&message, "; ", stored.kubeconfig.status().message());
  for (const auto& [path, why] : Choose(stored.candidates, situation.now).losers) {
    absl::StrAppend(&message, "; ", path, ": ", why);
  }
  if (!stored.problems.empty() && stored.kubeconfig.ok())
    absl::StrAppend(&message, "; ", stored.problems.front().message());
  return message;
}

Wait Obstacle(const std::optional<Candidate>& credential, const ClientSituation& situation) {
  Wait wait{.remedy = Remedy(situation)};
  const Validity validity = ValidityOf(credential, situation.now);
  if (!credential || !situation.has_cluster) {
    wait.reason = base::Reason("NoClientCredential");
    wait.message = WhyNoCredential(situation);
  } else if (IsKeyless(credential, situation)) {
    wait.reason = base::Reason("NoClientCredential");
    wait.message = absl::StrCat("the key of the certificate in ", credential->path, " is lost");
  } else if (validity == Validity::kValid) {
    wait.reason = base::Reason("ClientCredentialRejected");
    wait.message = "the API server answers 401 to the credential in " + credential->path;
  } else {
    wait.reason = validity == Validity::kExpired ? base::Reason("ClientCertificateExpired")
                                                 : base::Reason("ClientCertificateNotYetValid");
    wait.message = absl::StrCat("the client certificate in ", credential->path, " ",
                                DescribeDates(*credential->credential.pair, situation.now));
    if (!situation.clock_checked) {
      wait.message += " by this machine's clock";
      wait.remedy = "set this machine's clock if it is wrong (timedatectl), or " + wait.remedy;
    }
  }
  if (!situation.config.bootstrap_kubeconfig.empty() && !situation.bootstrap->ok()) {
    absl::StrAppend(&wait.message, "; cannot bootstrap: ", situation.bootstrap->message());
  }
  return wait;
}

}  // namespace

bool SameCredential(const std::optional<Candidate>& a, const std::optional<Candidate>& b) {
  return a && b ? a->Fingerprint() == b->Fingerprint() : !a && !b;
}

ClientPlan PlanClientCredential(const ClientSituation& situation) {
  ClientPlan plan{.choice = {.winner = situation.in_use}};
  if (!BelievedToWork(situation.in_use, situation)) {
    std::vector<Candidate> candidates = situation.stored.candidates;
    if (situation.in_use) candidates.insert(candidates.begin(), *situation.in_use);
    std::set<std::string> useless = situation.rejected;
    useless.insert(situation.keyless.begin(), situation.keyless.end());
    plan.choice = Choose(candidates, situation.now, useless);
  }
  const std::optional<Candidate>& credential = plan.choice.winner;
  if (situation.has_cluster && BelievedToWork(credential, situation)) return plan;

  const bool paused = situation.bootstrapped_recently && !situation.rejected.empty() &&
                      ValidityOf(credential, situation.now) == Validity::kValid;
  const bool can_bootstrap = situation.bootstrap && situation.bootstrap->ok() && !paused;
  plan.action = can_bootstrap ? ClientPlan::Action::kBootstrap : ClientPlan::Action::kWait;
  if (!can_bootstrap && situation.bootstrap) plan.obstacle = Obstacle(credential, situation);
  return plan;
}

}  // namespace mooring::certmgr
