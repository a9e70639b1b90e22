#pragma once

#include <optional>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "certmgr/client/client_keeper.h"
#include "certmgr/client/credential_files.h"
#include "certmgr/rotation/choice.h"
#include "mooring/status.h"

namespace mooring::certmgr {

// All that the choice of a client credential depends on.
struct ClientSituation {
  const ClientConfig& config;
  const StoredCredentials& stored;
  // OK if the bootstrap kubeconfig has a credential, else why not. Unset until it has been read.
  std::optional<absl::Status> bootstrap;
  bool has_cluster = true;  // Some kubeconfig has said where the API server is.
  std::optional<Candidate> in_use;
  bool accepted = false;           // The server's last answer accepted in_use.
  std::set<std::string> rejected;  // The fingerprints that the server keeps refusing.
  std::set<std::string> keyless;   // The fingerprints of those whose key is lost.
  // A rejection led to a bootstrap less than a minute ago. Without this, a server that accepts each
  // new certificate and then rejects it would be flooded with CSRs.
  bool bootstrapped_recently = false;
  absl::Time now;
  bool clock_checked = true;  // `now` is the API server's time, and not merely this machine's.
};

struct ClientPlan {
  enum class Action {
    kKeep,       // The credential is believed to work, and files its own renewals.
    kBootstrap,  // It is not, so the bootstrap kubeconfig must ask for a new one.
    kWait,       // It is not, and the node cannot bootstrap now.
  };

  Action action = Action::kKeep;
  // The winner is the credential to send. That holds even if it is believed not to work, because
  // the belief may rest on a wrong clock.
  Choice choice;
  std::optional<Wait>
      obstacle;  // With kWait: why, unless the bootstrap kubeconfig is yet to be read.
};

// Decides which credential a node uses and whether it bootstraps. It is a pure function.
ClientPlan PlanClientCredential(const ClientSituation& situation);

// Whether both are unset or are the same credential.
bool SameCredential(const std::optional<Candidate>& a, const std::optional<Candidate>& b);

}  // namespace mooring::certmgr
