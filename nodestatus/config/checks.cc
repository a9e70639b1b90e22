#include "nodestatus/config/checks.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/net/ip.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kube/api/quantity.h"

namespace mooring::nodestatus {
namespace {

constexpr size_t kMaxName = 63;
constexpr size_t kMaxSubdomain = 253;
constexpr size_t kMaxAnnotationBytes = size_t{256} << 10;

absl::Status Invalid(absl::string_view what, absl::string_view text, absl::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat(what, " ", base::Quoted(text), " ", problem));
}

bool IsOneOf(absl::string_view text, std::initializer_list<absl::string_view> choices) {
  return std::ranges::count(choices, text) > 0;
}

// Whether the text is letters and digits, with any characters of `inner` between them.
bool IsWord(absl::string_view text, absl::string_view inner) {
  return !text.empty() && absl::ascii_isalnum(text.front()) && absl::ascii_isalnum(text.back()) &&
         std::ranges::all_of(
             text, [&](char c) { return absl::ascii_isalnum(c) || absl::StrContains(inner, c); });
}

absl::Status CheckKey(absl::string_view what, absl::string_view key) {
  const size_t slash = key.find('/');
  const absl::string_view name = key.substr(slash + 1);
  if (name.size() <= kMaxName && IsWord(name, "-_.") &&
      (slash == key.npos || IsDnsSubdomain(key.substr(0, slash)))) {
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

// The API server has no rule for these names on a Node, but they appear in logs and in waits.
absl::Status CheckName(absl::string_view what, absl::string_view name) {
  if (!name.empty() && base::Printable(name) == name) return absl::OkStatus();
  return Invalid(what, name, "must be printable text, and not empty");
}

// Pods and extended resources come in whole numbers. Names under kubernetes.io are not extended.
bool IsCounted(const std::string& name) {
  return name == "pods" ||
         (absl::StrContains(name, '/') && !absl::StrContains(name, "kubernetes.io/") &&
          !absl::StartsWith(name, "requests.") && CheckKey("", "requests." + name).ok());
}

absl::Status CheckCapacity(const std::string& name, const std::string& text) {
  MOORING_TRY(CheckName("resource", name));
  const absl::StatusOr<kube::Quantity> amount = kube::Quantity::Parse(text);
  if (!amount.ok()) return base::Within("resource " + name, amount.status());
  const bool counted = IsCounted(name);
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
    } else if (!IsWord(absl::StripSuffix(address.address, "."), "-_.:")) {
      return Invalid(address.type, address.address, "is not a host name");
    }
    if (std::ranges::count(addresses, address) > 1)
      return Invalid("address", address.address, "is given twice");
  }
  return absl::OkStatus();
}

absl::Status CheckAnnotations(const std::map<std::string, std::string>& annotations) {
  size_t bytes = 0;
  for (const auto& [key, value] : annotations) {
    // Unlike a label's key, an annotation's may have capitals in its prefix.
    if (!CheckKey("", absl::AsciiStrToLower(key)).ok()) return CheckKey("annotation", key);
    bytes += key.size() + value.size();
  }
  if (bytes <= kMaxAnnotationBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "the annotations have ", bytes, " bytes, and a Node may have ", kMaxAnnotationBytes));
}

absl::Status CheckSystem(const SystemInfo& system) {
  // These two also become labels.
  MOORING_TRY(CheckValue("system", "operating_system", system.operating_system));
  MOORING_TRY(CheckValue("system", "architecture", system.architecture));
  if (system.swap_bytes < 0) return absl::InvalidArgumentError("system swap_bytes is negative");
  for (const std::string* text :
       {&system.machine_id, &system.system_uuid, &system.boot_id, &system.kernel_version,
        &system.os_image, &system.container_runtime_version}) {
    if (base::Printable(*text) != *text) return Invalid("system", *text, "must be printable text");
  }
  return absl::OkStatus();
}

absl::Status CheckDeclaredFeature(const std::string& feature) {
  const std::vector<absl::string_view> parts = absl::StrSplit(feature, '/');
  const auto is_word = [](absl::string_view part) {
    return IsWord(part, "") && absl::ascii_isalpha(part.front());
  };
  if (feature.size() <= kMaxSubdomain && std::ranges::all_of(parts, is_word) &&
      absl::ascii_isupper(feature.front())) {
    return absl::OkStatus();
  }
  return Invalid("declared feature", feature,
                 "must be like MyFeature or MyFeature/mySubFeature, in up to 253 characters");
}

}  // namespace

bool IsDnsSubdomain(absl::string_view text) {
  const std::vector<absl::string_view> parts = absl::StrSplit(text, '.');
  return text.size() <= kMaxSubdomain && absl::AsciiStrToLower(text) == text &&
         std::ranges::all_of(parts, [](absl::string_view part) { return IsWord(part, "-"); });
}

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
  if (!config.node_name.empty() && !IsDnsSubdomain(config.node_name)) {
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
    if (!ip) return invalid(base::Quoted(text), " is not an IP address");
    ips.push_back(*ip);
  }
  if (ips.size() > 2 || (ips.size() == 2 && ips[0].is_v4() == ips[1].is_v4())) {
    return invalid("give one address, or one IPv4 and one IPv6 address");
  }
  if (ips.size() == 2 && std::ranges::any_of(ips, &base::IpAddress::is_unspecified))
    return invalid("0.0.0.0 and :: only pick the family, and cannot be one of two addresses");
  return ips;
}

absl::Status CheckFacts(const Facts& facts) {
  for (const auto& [name, text] : facts.capacity) MOORING_TRY(CheckCapacity(name, text));
  for (const auto& [key, value] : facts.labels) MOORING_TRY(CheckLabel(key, value));
  MOORING_TRY(CheckAnnotations(facts.annotations));
  MOORING_TRY(CheckSystem(facts.system));
  if (facts.declared_features) {
    for (const std::string& feature : *facts.declared_features)
      MOORING_TRY(CheckDeclaredFeature(feature));
  }
  if (facts.addresses) MOORING_TRY(CheckAddresses(*facts.addresses));
  for (const Condition& condition : facts.conditions) {
    MOORING_TRY(CheckName("condition type", condition.type));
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
