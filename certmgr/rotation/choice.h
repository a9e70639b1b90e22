#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/log/log.h"
#include "certmgr/store/pair_store.h"
#include "kube/config/kubeconfig.h"

namespace mooring::certmgr {

// A credential that was found on the disk.
struct Candidate {
  kube::Credential credential;
  std::string path;    // The file that holds it.
  bool spare = false;  // An earlier pair in the store, wanted only if the others are worse.
  std::string unfit;   // Why it must never be used. Empty if it may be.

  // Equal for the same credential, wherever it was found.
  std::string Fingerprint() const;
};

// The store's current pair, then its spares.
std::vector<Candidate> Candidates(const PairStore::Contents& contents);

struct Choice {
  struct Loser {
    std::string path;
    std::string why;
  };

  std::optional<Candidate> winner;
  std::vector<Loser> losers;  // Leaves out spares, unless nothing won.

  void LogLosers(const base::Logger& log) const;
};

// Prefers what is valid, then what is not valid yet, then what has a fingerprint that the server
// has `rejected`, then what has expired: a clock may be wrong, so dates alone rule nothing out.
// Between equals it takes the first, or a later certificate for the same name.
Choice Choose(const std::vector<Candidate>& candidates, absl::Time now,
              const std::set<std::string>& rejected = {});

}  // namespace mooring::certmgr
