#include "nodestatus/config/checks.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/net/ip.h"
#include "base/util/try.h"
#include "kube/api/quantity.h"
#include "nodestatus/config/resources.h"

namespace mooring::nodestatus {
namespace {

constexpr size_t kMaxName = 63;
constexpr size_t kMaxSubdomain = 253;

absl::Status Invalid(absl::string_view what, absl::string_view text, absl::string_view problem) {
  return absl::InvalidArgumentError(
      absl::StrCat(what, " \"", absl::Utf8SafeCEscape(text), "\" ", problem));
}

bool IsOneOf(absl::string_view text, std::initializer_list<absl::string_view> choices) {
  return std::ranges::count(choices, text) > 0;
}

// Letters and digits, with any of `inner` between them.
bool IsWord(absl::string_view text, absl::string_view inner) {
  return !text.empty() && absl::ascii_isalnum(text.front()) && absl::ascii_isalnum(text.back()) &&
         std::ranges::all_of(
             text, [&](char c) { return absl::ascii_isalnum(c) || absl::StrContains(inner, c); });
}

bool IsSubdomain(absl::string_view text) {
  const std::vector<absl::string_view> parts = absl::StrSplit(text, '.');
  return text.size() <= kMaxSubdomain && absl::AsciiStrToLower(text) == text &&
         std::ranges::all_of(parts, [](absl::string_view part) { return IsWord(part, "-"); });
}

absl::Status CheckKey(absl::string_view what, absl::string_view key) {
  const size_t slash = key.find('/');
  const absl::string_view name = key.substr(slash + 1);
  if (name.size() <= kMaxName && IsWord(name, "-_.") &&
      (slash == key.npos || IsSubdomain(key.substr(0, slash)))) {
    return absl::OkStatus();
  }
  return Invalid(what, key,
                 "must be like example.com/my-name: up to 63 letters, digits, '-', '_' and '.' "
                 "after the slash");
}

absl::Status CheckValue(absl::string_view what, absl::string_view key, absl::string_view value) {
  if (value.empty() || (value.size() <= kMaxName && IsWord(value, "-_."))) return absl::OkStatus();
  return Invalid(
      absl::StrCat(what, " ", key, ": the value"), value,
      "must be up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end");
}

bool InDomain(absl::string_view prefix, absl::string_view domain) {
  return absl::ConsumeSuffix(&prefix, domain) && (prefix.empty() || prefix.back() == '.');
}

absl::Status CheckTaints(const std::vector<Taint>& taints) {
  std::set<std::pair<std::string, std::string>> seen;
  for (const Taint& taint : taints) {
    MOORING_TRY(CheckKey("taint", taint.key));
    MOORING_TRY(CheckValue("taint", taint.key, taint.value));
    if (!IsOneOf(taint.effect, {"NoSchedule", "PreferNoSchedule", "NoExecute"})) {
      return Invalid(absl::StrCat("taint ", taint.key, ": the effect"), taint.effect,
                     "must be NoSchedule, PreferNoSchedule or NoExecute");
    }
    if (!seen.emplace(taint.key, taint.effect).second)
      return Invalid("taint", taint.key, "is given twice");
  }
  return absl::OkStatus();
}

absl::Status CheckCapacity(const std::string& name, const std::string& text) {
  MOORING_TRY(CheckKey("resource", name));
  const absl::StatusOr<kube::Quantity> amount = kube::Quantity::Parse(text);
  if (!amount.ok()) return base::Within("resource " + name, amount.status());
  const bool counted = name == "pods" || absl::StrContains(name, '/');
  if (amount->is_negative() || (counted && !amount->is_whole())) {
    return Invalid("resource " + name + ":", text,
                   counted ? "must be a whole number from 0" : "must not be negative");
  }
  return absl::OkStatus();
}

absl::Status CheckAddresses(const std::vector<Address>& addresses) {
  for (const Address& address : addresses) {
    if (IsOneOf(address.type, {"InternalIP", "ExternalIP"})) {
      if (!base::IpAddress::Parse(address.address))
        return Invalid(address.type, address.address, "is not an IP address");
    } else if (!IsOneOf(address.type, {"Hostname", "InternalDNS", "ExternalDNS"})) {
      return Invalid("address type", address.type,
                     "must be InternalIP, ExternalIP, Hostname, InternalDNS or ExternalDNS");
    } else if (!IsWord(address.address, "-_.:")) {
      return Invalid(address.type, address.address, "is not a host name");
    }
    if (std::ranges::count(addresses, address) > 1)
      return Invalid("address", address.address, "is given twice");
  }
  return absl::OkStatus();
}

}  // namespace

bool NodeMaySetLabel(absl::string_view key) {
  const size_t slash = key.find('/');
  const absl::string_view prefix = slash == key.npos ? "" : key.substr(0, slash);
  if (!InDomain(prefix, "kubernetes.io") && !InDomain(prefix, "k8s.io")) return true;
  return InDomain(prefix, "kubelet.kubernetes.io") || InDomain(prefix, "node.kubernetes.io") ||
         IsOneOf(key, {"kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch",
                       "beta.kubernetes.io/os", "beta.kubernetes.io/arch",
                       "beta.kubernetes.io/instance-type", "topology.kubernetes.io/zone",
                       "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone",
                       "failure-domain.beta.kubernetes.io/region"});
}

absl::Status CheckLabel(const std::string& key, const std::string& value) {
  MOORING_TRY(CheckKey("label", key));
  MOORING_TRY(CheckValue("label", key, value));
  if (NodeMaySetLabel(key)) return absl::OkStatus();
  return Invalid("label", key,
                 "is one that a node may not set; have an administrator use `kubectl label node`");
}

absl::Status CheckConfig(const Config& config) {
  if (!config.node_name.empty() && !IsSubdomain(config.node_name)) {
    return Invalid("the node name", config.node_name,
                   "must be letters, digits, '-' and '.', as in DNS; set --hostname-override");
  }
  for (const auto& [key, value] : config.node_labels) {
    if (const absl::Status label = CheckLabel(key, value); !label.ok())
      return base::Within("--node-labels", label);
  }
  if (const absl::Status taints = CheckTaints(config.register_with_taints); !taints.ok()) {
    return base::Within("registerWithTaints (--register-with-taints)", taints);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<base::IpAddress>> ParseNodeIps(const std::vector<std::string>& texts) {
  const auto invalid = [](const auto&... parts) {
    return absl::InvalidArgumentError(absl::StrCat("--node-ip: ", parts...));
  };
  std::vector<base::IpAddress> ips;
  for (const std::string& text : texts) {
    const std::optional<base::IpAddress> ip = base::IpAddress::Parse(text);
    if (!ip) return invalid("\"", absl::Utf8SafeCEscape(text), "\" is not an IP address");
    if (!ip->is_global_unicast() && !(ip->is_unspecified() && texts.size() == 1)) {
      return invalid(
          text,
          " is loopback, link-local, multicast or unspecified, so the cluster could not reach it");
    }
    ips.push_back(*ip);
  }
  if (ips.size() > 2 || (ips.size() == 2 && ips[0].is_v4() == ips[1].is_v4())) {
    return invalid("give one address, or one IPv4 and one IPv6 address");
  }
  return ips;
}

absl::Status CheckFacts(const Facts& facts) {
  for (const auto& [name, text] : facts.capacity) MOORING_TRY(CheckCapacity(name, text));
  for (const auto& [key, value] : facts.labels) MOORING_TRY(CheckLabel(key, value));
  for (const auto& [key, value] : facts.annotations) MOORING_TRY(CheckKey("annotation", key));
  if (facts.addresses) MOORING_TRY(CheckAddresses(*facts.addresses));
  for (const Condition& condition : facts.conditions) {
    MOORING_TRY(CheckKey("condition type", condition.type));
    if (condition.type == "Ready")
      return Invalid("condition", "Ready", "cannot be set: it follows from not_ready");
    if (!IsOneOf(condition.status, {"True", "False", "Unknown"})) {
      return Invalid("condition " + condition.type + ": the status", condition.status,
                     "must be True, False or Unknown");
    }
  }
  return absl::OkStatus();
}

}  // namespace mooring::nodestatus
