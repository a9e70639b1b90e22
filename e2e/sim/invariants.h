#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "e2e/sim/world.h"

namespace mooring::sim {

// Whatever has this prefix on the Node belongs to an administrator.
inline constexpr char kForeign[] = "admin.example.com/";

// Watches a World from the server's side and from the disk's, and records each broken promise.
class Invariants {
 public:
  explicit Invariants(World& world);

  // Faults grant these excuses. The node cannot act on news that is kept from it, and cannot resume
  // a CSR whose key the disk refused or lost.
  void ExcuseLateNews() { news_late_until_ = world_.loop.Mono() + kExcuseTime; }
  void ExcuseLostKeys();
  void ExcuseLostPairs() { stored_.clear(); }

  // Call this after the server has been restored, which no subscriber hears of.
  void NoteRestore();

  // Call this when the node is healthy and has had time to store its pairs.
  void CheckSettled();
  // Call this after a crash or a power cut.
  void CheckDisk();

  void Violate(const std::string& what);
  const std::vector<std::string>& violations() const { return violations_; }
  // A hash of every request, with its time and its answer.
  uint64_t digest() const { return digest_; }

 private:
  static constexpr absl::Duration kExcuseTime = absl::Minutes(9);

  struct Filed {
    std::string signer;
    base::CertificateRequest request;
  };

  void OnRequest(const SimNetwork::Arrival& arrival);
  void OnNode(const ModelServer::Change& change);
  void OnCsr(const ModelServer::Change& change);

  World& world_;
  std::vector<std::string> violations_;
  uint64_t digest_ = 0;
  std::deque<base::MonoTime> recent_requests_;
  int reported_process_ = 0;
  bool tainted_ = false;
  int last_untainted_process_ = 0;  // The last that may have seen a Node without the cloud's taint.
  base::MonoTime news_late_until_;
  base::MonoTime keys_unsafe_until_;
  std::map<std::string, Filed> pending_;  // By CSR name.
  std::set<std::string> spent_keys_;
  std::set<std::string> stored_;  // Prefixes.
  base::Handle requests_;
  base::Handle changes_;
};

}  // namespace mooring::sim
