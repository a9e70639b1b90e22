#include "certmgr/approval/rules.h"

#include <algorithm>
#include <optional>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/pki/x509.h"
#include "certmgr/approval/address.h"
#include "certmgr/approval/request_rules.h"
#include "re2/re2.h"

namespace mooring::approver {
namespace {

// One request and all that it is judged against.
struct Case {
  const Policy::Settings& settings;
  const Request& request;
  const Cluster& cluster;
  absl::StatusOr<base::CertificateRequest> parsed;
  std::string node_name;  // Empty if the requester is not a node.
  const Node* node = nullptr;
  // Both are in canonical form. Only the AlternativeNames rule reads the malformed ones.
  std::vector<std::string> sans;
  std::vector<std::string> malformed_sans;
};

bool Lists(const Node* node, const std::string& address) {
  return node != nullptr && std::ranges::binary_search(node->addresses, address);
}

bool InAny(const std::vector<base::IpPrefix>& ranges, const base::IpAddress& ip) {
  return std::ranges::any_of(ranges, [&](const auto& range) { return range.Contains(ip); });
}

RuleResult Requester(const Case& c) {
  const std::string& user = c.request.username;
  if (c.node_name.empty()) {
    return Result(Outcome::kFail, "the requester ", Quote(user), " is not system:node:NAME");
  }
  if (!absl::c_linear_search(c.request.groups, kNodesGroup)) {
    return Result(Outcome::kFail, "the requester ", Quote(user), " is not in ", kNodesGroup);
  }
  if (c.parsed.ok() && c.parsed->names.common_name != user) {
    return Result(Outcome::kFail, "the common name ", Quote(c.parsed->names.common_name),
                  " is not the requester ", Quote(user));
  }
  return {};
}

RuleResult Signature(const Case& c) { return CheckSignature(c.parsed); }
RuleResult Organization(const Case& c) { return CheckOrganization(*c.parsed); }
RuleResult Usages(const Case& c) { return CheckUsages(c.request.usages, "server auth"); }
RuleResult KeyStrength(const Case& c) { return CheckKeyStrength(*c.parsed); }
RuleResult NotCa(const Case& c) { return CheckNotCa(*c.parsed); }
RuleResult Lifetime(const Case& c) {
  return CheckLifetime(c.request.expiration_seconds.value_or(0),
                       c.settings.options.max_expiration_seconds);
}

RuleResult AlternativeNames(const Case& c) {
  const auto refuse = [](const std::string& san, absl::string_view kind) {
    return Result(Outcome::kFail, "SAN ", Quote(san), " is ", kind);
  };
  if (!c.parsed->emails.empty()) return refuse(c.parsed->emails.front(), "an email address");
  if (!c.parsed->uris.empty()) return refuse(c.parsed->uris.front(), "a URI");
  if (!c.malformed_sans.empty()) {
    const std::string& san = c.malformed_sans.front();
    return refuse(san, absl::StrContains(san, '*') ? "a wildcard" : "not a DNS name");
  }
  if (c.parsed->other_alternative_names) {
    return Result(Outcome::kFail, "a SAN is neither a DNS name nor an IP address");
  }
  if (c.sans.empty()) return Result(Outcome::kFail, "the request has no SAN");
  return {};
}

// Returns why the address is reserved, or "".
absl::string_view Reservation(const Case& c, const std::string& san) {
  const std::optional<base::IpAddress> ip = base::IpAddress::Parse(san);
  if (c.settings.reserved.contains(san) || (ip && InAny(c.settings.reserved_ranges, *ip))) {
    return "in --reserved-sans";
  }
  if (!ip) {
    if (san == "localhost" || san == "localhost.localdomain" || absl::EndsWith(san, ".localhost")) {
      return "a loopback name";
    }
    const bool service = san == "kubernetes" || san == "kubernetes.default" ||
                         san == "kubernetes.default.svc" ||
                         absl::StartsWith(san, "kubernetes.default.svc.");
    return service ? "a name of the kubernetes Service" : "";
  }
  if (ip->is_loopback()) return "a loopback address";
  if (ip->is_link_local()) return "a link-local address";
  if (ip->is_unspecified() || ip->is_multicast()) return "not the address of one machine";
  const bool service = std::ranges::any_of(
      c.cluster.service_ips, [&](const std::string& text) { return Canonical(text) == san; });
  return service ? "a cluster IP of the kubernetes Service" : "";
}

RuleResult NotReserved(const Case& c) {
  for (const std::string& san : c.sans) {
    const absl::string_view why = Reservation(c, san);
    if (!why.empty()) return Result(Outcome::kFail, "SAN ", Quote(san), " is ", why);
  }
  return {};
}

RuleResult ProviderPrefixes(const Case& c) {
  if (c.settings.prefixes.empty()) return Result(Outcome::kSkip, "no --provider-ip-prefixes");
  for (const std::string& san : c.sans) {
    const std::optional<base::IpAddress> ip = base::IpAddress::Parse(san);
    if (ip && !InAny(c.settings.prefixes, *ip)) {
      return Result(Outcome::kFail, "SAN ", Quote(san), " is outside --provider-ip-prefixes");
    }
  }
  return {};
}

RuleResult ProviderNames(const Case& c) {
  if (c.settings.prefixes.empty()) return Result(Outcome::kSkip, "no --provider-ip-prefixes");
  for (const std::string& san : c.sans) {
    if (base::IpAddress::Parse(san)) continue;
    if (c.settings.regex && !RE2::FullMatch(san, *c.settings.regex)) {
      return Result(Outcome::kFail, "SAN ", Quote(san), " does not match --provider-regex");
    }
    if (!c.settings.regex && san != c.node_name) {
      return Result(Outcome::kFail, "SAN ", Quote(san),
                    " is not the node's own name, and there is no --provider-regex");
    }
  }
  return {};
}

RuleResult NodeExists(const Case& c) {
  if (c.node != nullptr) return {};
  return Result(Outcome::kWait, "there is no Node ", Quote(c.node_name));
}

RuleResult CloudProvider(const Case& c) {
  if (!c.node->awaits_cloud_provider) return {};
  return Result(Outcome::kWait, "Node ", Quote(c.node_name),
                " still has the cloud provider's uninitialized taint");
}

RuleResult NodeAddresses(const Case& c) {
  for (const std::string& san : c.sans) {
    if (Lists(c.node, san)) continue;
    return Result(Outcome::kWait, "SAN ", Quote(san), " is not among the addresses of Node ",
                  Quote(c.node_name));
  }
  return {};
}

RuleResult Inventory(const Case& c) {
  if (!c.settings.options.use_inventory) return Result(Outcome::kSkip, "no --inventory");
  const Node* entry = c.cluster.inventory.Find(c.node_name);
  if (entry == nullptr) {
    return Result(Outcome::kWait, "node ", Quote(c.node_name), " is not in the inventory");
  }
  for (const std::string& san : c.sans) {
    if (san == c.node_name || Lists(entry, san)) continue;
    return Result(Outcome::kWait, "the inventory does not give SAN ", Quote(san), " to node ",
                  Quote(c.node_name));
  }
  return {};
}

RuleResult ApiServerHost(const Case& c) {
  const PolicyOptions& options = c.settings.options;
  const std::string host = Canonical(c.cluster.api_server_host);
  if (!absl::c_linear_search(c.sans, host) ||
      absl::c_linear_search(options.api_server_nodes, c.node_name) ||
      (options.use_inventory && Lists(c.cluster.inventory.Find(c.node_name), host))) {
    return {};
  }
  return Result(Outcome::kWait, "SAN ", Quote(host),
                " is the API server's host; if this node is that machine, ",
                options.use_inventory ? "give it the address in the inventory"
                                      : "name it in --api-server-nodes");
}

// With an inventory only its claims count, or one node could block another by claiming its address.
RuleResult Uncontested(const Case& c) {
  const bool by_inventory = c.settings.options.use_inventory;
  const Roster& roster = by_inventory ? c.cluster.inventory : c.cluster.nodes;
  for (const std::string& san : c.sans) {
    std::vector<std::string> others = roster.Claimants(san, kMaxNamed + 2);
    std::erase(others, c.node_name);
    if (others.empty()) continue;
    return Result(Outcome::kWait, "SAN ", Quote(san), ", which node ", Quote(c.node_name),
                  " asks for, is ", by_inventory ? "given by the inventory to " : "claimed by ",
                  QuoteSome(others));
  }
  return {};
}

// What a rule needs in order to run. Each value includes the ones before it.
enum class Needs { kNothing, kParsedRequest, kNodeName, kNode };

struct Rule {
  const char* name;
  Needs needs;
  RuleResult (*apply)(const Case&);
};

constexpr Rule kRules[] = {
    {"Requester", Needs::kNothing, Requester},
    {"Signature", Needs::kNothing, Signature},
    {"Organization", Needs::kParsedRequest, Organization},
    {"Usages", Needs::kNothing, Usages},
    {"KeyStrength", Needs::kParsedRequest, KeyStrength},
    {"NotCA", Needs::kParsedRequest, NotCa},
    {"AlternativeNames", Needs::kParsedRequest, AlternativeNames},
    {"Lifetime", Needs::kNothing, Lifetime},
    {"NotReserved", Needs::kParsedRequest, NotReserved},
    {"ProviderPrefixes", Needs::kParsedRequest, ProviderPrefixes},
    {"ProviderNames", Needs::kNodeName, ProviderNames},
    {"NodeExists", Needs::kNodeName, NodeExists},
    {"CloudProvider", Needs::kNode, CloudProvider},
    {"NodeAddresses", Needs::kNode, NodeAddresses},
    {"Inventory", Needs::kNodeName, Inventory},
    {"APIServerHost", Needs::kNodeName, ApiServerHost},
    {kUncontestedRule, Needs::kNodeName, Uncontested},
};

// Another rule fails or waits on anything that this reports, so a skip never leads to approval.
absl::string_view Missing(const Case& c, Needs needs) {
  if (needs >= Needs::kParsedRequest && !c.parsed.ok()) return "the request cannot be read";
  if (needs >= Needs::kNodeName && c.node_name.empty()) return "the requester is not a node";
  if (needs >= Needs::kNode && c.node == nullptr) return "there is no Node";
  return "";
}

Case MakeCase(const Policy::Settings& settings, const Request& request, const Cluster& cluster) {
  Case c{settings, request, cluster, base::ParseCertificateRequest(request.pem)};
  if (absl::string_view user = request.username; absl::ConsumePrefix(&user, kNodeUserPrefix)) {
    c.node_name = std::string(user);
    c.node = cluster.nodes.Find(user);
  }
  if (!c.parsed.ok()) return c;
  for (const auto* names : {&c.parsed->names.dns_names, &c.parsed->names.ip_addresses}) {
    for (const std::string& name : *names) {
      std::string san = Canonical(name);
      std::vector<std::string>& list = IsWellFormed(san) ? c.sans : c.malformed_sans;
      list.push_back(std::move(san));
    }
  }
  return c;
}

}  // namespace

std::vector<RuleResult> ApplyRules(const Policy::Settings& settings, const Request& request,
                                   const Cluster& cluster) {
  const Case c = MakeCase(settings, request, cluster);
  std::vector<RuleResult> results;
  for (const Rule& rule : kRules) {
    const absl::string_view missing = Missing(c, rule.needs);
    results.push_back(missing.empty() ? rule.apply(c) : Result(Outcome::kSkip, missing));
    results.back().rule = rule.name;
  }
  return results;
}

}  // namespace mooring::approver
