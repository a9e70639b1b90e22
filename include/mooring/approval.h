#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// Decides whether a node may have the serving certificate that it asks for. Nothing here reads a
// clock, a file or the network. Threads may share any of these objects while none changes it.
namespace mooring::approver {

inline constexpr absl::string_view kServingSigner = "kubernetes.io/kubelet-serving";

// The spec of a CertificateSigningRequest.
struct Request {
  std::string signer_name;
  std::string username;
  std::vector<std::string> groups;
  std::vector<std::string> usages;
  std::string pem;
  std::optional<int32_t> expiration_seconds;
};

struct Node {
  std::string name;
  std::vector<std::string> addresses;  // DNS names and IP addresses, in any notation.
  bool awaits_cloud_provider = false;  // The Node has the cloud provider's uninitialized taint.
  bool operator==(const Node&) const = default;
};

// Nodes by name and by address. A node claims its addresses and its own name.
class Roster {
 public:
  Roster() = default;
  Roster(Roster&&) = default;
  Roster& operator=(Roster&&) = default;

  // Both return whether anything changed.
  bool Put(Node node);
  bool Remove(absl::string_view name);

  // Returns null if there is no such node. The pointer is valid until the next change. The node's
  // addresses are normalised and sorted.
  const Node* Find(absl::string_view name) const;
  // Returns the names of the first `limit` nodes that claim `address`, in order.
  std::vector<std::string> Claimants(absl::string_view address, size_t limit) const;
  std::vector<std::string> Names() const;
  size_t size() const { return nodes_.size(); }

 private:
  std::map<std::string, Node, std::less<>> nodes_;
  // Address and name, as views into nodes_.
  std::set<std::pair<absl::string_view, absl::string_view>> claims_;
};

// Reads YAML such as `node-1: [10.0.0.5, node-1.example.com]`. Errors name `file` and the line.
absl::StatusOr<Roster> ParseInventory(absl::string_view yaml, absl::string_view file);

// All that a verdict depends on besides the request.
struct Cluster {
  Roster nodes;                          // Every Node, with the addresses in its status.
  Roster inventory;                      // Read only with PolicyOptions::use_inventory.
  std::vector<std::string> service_ips;  // Of the Service default/kubernetes.
  std::string api_server_host;  // The host in the URL by which the approver reaches the cluster.
};

// These are the flags of `mooring approve`, and errors call them by those names.
struct PolicyOptions {
  // The next three are the sources of truth. Choose exactly one.
  // Grants each node its own name and what Cluster::inventory lists for it.
  bool use_inventory = false;
  // Grants only IP addresses in these CIDR ranges.
  std::vector<std::string> provider_ip_prefixes;
  // Grants whatever a Node lists as its own addresses.
  bool trust_node_status = false;

  // With provider_ip_prefixes, every DNS name must match this in full. If it is empty, only the
  // node's own name is granted.
  std::string provider_regex;
  // These DNS names, IP addresses and CIDR ranges are never granted.
  std::vector<std::string> reserved_sans;
  // These nodes may be granted Cluster::api_server_host.
  std::vector<std::string> api_server_nodes;
  // A request for a longer lifetime is denied.
  int32_t max_expiration_seconds = 367 * 24 * 60 * 60;
};

enum class Outcome {
  kPass,
  kSkip,  // The rule does not apply, or needs what another rule found missing.
  kWait,  // It fails now, but a change to the cluster could make it pass.
  kFail,
};

struct RuleResult {
  std::string rule;  // A stable CamelCase name.
  Outcome outcome = Outcome::kPass;
  std::string message;  // Why it does not pass.
};

enum class Decision { kIgnore, kApprove, kPending, kDeny };

struct Verdict {
  Decision decision = Decision::kIgnore;  // kIgnore: the request is for another signer.
  // The name and message of the first rule that fails, or else of the first that waits.
  std::string rule;
  std::string message;
  std::vector<RuleResult> results;  // There is one for every rule.
};

class Policy {
 public:
  // Fails unless the options are well formed and choose exactly one source of truth.
  static absl::StatusOr<Policy> Create(PolicyOptions options);

  Verdict Judge(const Request& request, const Cluster& cluster) const;

  struct Settings;  // Internal.

 private:
  explicit Policy(std::shared_ptr<const Settings> settings) : settings_(std::move(settings)) {}

  std::shared_ptr<const Settings> settings_;
};

}  // namespace mooring::approver
