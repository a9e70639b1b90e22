#include "nodestatus/machine/addresses.h"

#include <algorithm>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "base/util/try.h"

namespace mooring::nodestatus {
namespace {

using base::IpAddress;
using Interfaces = std::vector<InterfaceAddress>;

constexpr int kRepeatsToReorder = 3;

// As with the kubelet, an interface that is down counts.
bool IsLocal(const IpAddress& ip, const Interfaces& interfaces) {
  return std::ranges::count(interfaces, ip, &InterfaceAddress::address) > 0;
}

bool HasExplicitIp(const AddressQuery& query) {
  return !query.node_ips.empty() && !query.node_ips.front().is_unspecified();
}

std::optional<IpAddress> AddressOfRoute(const DefaultRoute& route, const Interfaces& interfaces) {
  // A router may have only link-local addresses on its links, and keep its own address on lo.
  for (const absl::string_view name :
       {absl::string_view(route.interface), absl::string_view("lo")}) {
    for (const auto& [interface, ip, up] : interfaces) {
      if (up && interface == name && ip.is_v4() == route.v4 && ip.is_global_unicast()) return ip;
    }
  }
  return std::nullopt;
}

absl::StatusOr<IpAddress> Detect(Host& host, const AddressQuery& query) {
  if (const auto literal = IpAddress::Parse(query.node_name)) return *literal;
  const bool prefer_v4 = query.node_ips.empty() || query.node_ips.front().is_v4();
  MOORING_ASSIGN(const Interfaces interfaces, host.Interfaces());
  for (const bool v4 : {prefer_v4, !prefer_v4}) {
    for (const IpAddress& ip : query.resolved) {
      if (ip.is_v4() == v4 && ip.is_global_unicast() && IsLocal(ip, interfaces)) return ip;
    }
  }

  MOORING_ASSIGN(const std::vector<DefaultRoute> routes, host.DefaultRoutes());
  // The kubelet ignores an IPv6 route that has no gateway. Here it is the last resort.
  const auto rank = [prefer_v4](const DefaultRoute& route) {
    if (!route.v4 && !route.has_gateway) return 2;
    return route.v4 == prefer_v4 ? 0 : 1;
  };
  for (const int wanted_rank : {0, 1, 2}) {
    for (const DefaultRoute& route : routes) {
      if (rank(route) != wanted_rank) continue;
      if (const auto ip = AddressOfRoute(route, interfaces)) return *ip;
    }
  }
  return absl::NotFoundError(absl::StrCat(
      query.resolved.empty() ? "the node's name does not resolve (" + query.look_up_problem + ")"
                             : query.node_name + " resolves to no usable address of this machine",
      routes.empty() ? ", and there is no default route"
                     : ", and no interface with a default route has a usable address"));
}

}  // namespace

bool AddressQuery::needs_look_up() const {
  const bool left_to_provider = external_cloud_provider && node_ips.empty();
  return !left_to_provider && !HasExplicitIp(*this) && !IpAddress::Parse(node_name);
}

absl::StatusOr<std::vector<Address>> FindAddresses(Host& host, const AddressQuery& query) {
  std::vector<Address> addresses;
  if (HasExplicitIp(query)) {
    MOORING_ASSIGN(const Interfaces interfaces, host.Interfaces());
    for (const IpAddress& ip : query.node_ips) {
      if (!ip.is_global_unicast()) {
        return absl::InvalidArgumentError(absl::StrCat(
            "--node-ip ", ip.ToString(),
            " is loopback, link-local or multicast, so the cluster could not reach it"));
      }
      if (!IsLocal(ip, interfaces)) {
        return absl::NotFoundError(
            absl::StrCat("--node-ip ", ip.ToString(), " is on no interface of this machine"));
      }
      addresses.push_back({"InternalIP", ip.ToString()});
    }
  } else if (!query.node_ips.empty() || !query.external_cloud_provider) {
    MOORING_ASSIGN(const IpAddress ip, Detect(host, query));
    addresses.push_back({"InternalIP", ip.ToString()});
  }
  addresses.push_back({"Hostname", query.node_name});
  return addresses;
}

absl::StatusOr<std::vector<IpAddress>> LookUpName(base::Files& files, Host& host,
                                                  const std::string& name) {
  MOORING_ASSIGN(std::vector<IpAddress> ips, host.LookUp(name));
  // The resolver's answer is enough if the file is missing or too large to read.
  const std::string hosts = files.Read("/etc/hosts").value_or("");
  const auto is_name = [&name](absl::string_view word) {
    return absl::EqualsIgnoreCase(absl::StripSuffix(word, "."), name);
  };
  for (const absl::string_view line : absl::StrSplit(hosts, '\n')) {
    const std::vector<absl::string_view> words =
        absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    if (words.empty() || std::none_of(words.begin() + 1, words.end(), is_name)) continue;
    const std::optional<IpAddress> ip = IpAddress::Parse(words.front());
    if (ip && std::ranges::count(ips, *ip) == 0) ips.push_back(*ip);
  }
  return ips;
}

void ResolvedName::Update(const absl::StatusOr<std::vector<IpAddress>>& answer) {
  if (!answer.ok() && !absl::IsNotFound(answer.status())) return;
  const std::vector<IpAddress> ips = answer.value_or(std::vector<IpAddress>());
  repeats_ = ips == latest_answer_ ? std::min(repeats_ + 1, kRepeatsToReorder) : 1;
  latest_answer_ = ips;
  if (repeats_ == kRepeatsToReorder || !std::ranges::is_permutation(ips, addresses_))
    addresses_ = ips;
}

}  // namespace mooring::nodestatus
