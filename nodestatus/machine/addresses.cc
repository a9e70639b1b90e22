#include "nodestatus/machine/addresses.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "base/util/try.h"

namespace mooring::nodestatus {
namespace {

using base::IpAddress;
using Interfaces = std::vector<InterfaceAddress>;

bool IsLocal(const IpAddress& ip, const Interfaces& interfaces) {
  return std::ranges::count(interfaces, ip, &InterfaceAddress::address) > 0;
}

std::optional<IpAddress> FromRoutes(std::vector<DefaultRoute> routes, const Interfaces& interfaces,
                                    bool prefer_v4) {
  for (const bool v4 : {prefer_v4, !prefer_v4}) {
    std::vector<std::string> names;
    for (const DefaultRoute& route : routes) {
      if (route.v4 == v4) names.push_back(route.interface);
    }
    // A router keeps its own address on lo, and only link-local ones on its links.
    if (!names.empty()) names.emplace_back("lo");
    for (const std::string& name : names) {
      for (const auto& [interface, ip, up] : interfaces) {
        if (up && interface == name && ip.is_v4() == v4 && ip.is_global_unicast()) return ip;
      }
    }
  }
  return std::nullopt;
}

absl::StatusOr<IpAddress> Detect(Host& host, const Interfaces& interfaces,
                                 const AddressQuery& query) {
  if (const auto literal = IpAddress::Parse(query.node_name)) return *literal;
  const bool prefer_v4 = query.node_ips.empty() || query.node_ips.front().is_v4();
  const absl::StatusOr<std::vector<IpAddress>> looked_up = host.LookUp(query.node_name);
  std::vector<IpAddress> named = looked_up.value_or(std::vector<IpAddress>());
  if (absl::IsUnavailable(looked_up.status()) && !query.previous.empty()) {
    if (const auto last = IpAddress::Parse(query.previous.front().address)) named = {*last};
  }
  // Name servers rotate their answers.
  std::ranges::sort(named);
  for (const bool v4 : {prefer_v4, !prefer_v4}) {
    for (const IpAddress& ip : named) {
      if (ip.is_v4() == v4 && ip.is_global_unicast() && IsLocal(ip, interfaces)) return ip;
    }
  }
  MOORING_ASSIGN(const std::vector<DefaultRoute> routes, host.DefaultRoutes());
  if (const auto routed = FromRoutes(routes, interfaces, prefer_v4)) return *routed;
  return absl::NotFoundError(absl::StrCat(query.node_name,
                                          " resolves to no address of this machine, ",
                                          "and no interface with a default route has one"));
}

}  // namespace

absl::StatusOr<std::vector<Address>> FindAddresses(base::Files& /*files*/, Host& host,
                                                   const AddressQuery& query) {
  std::vector<Address> addresses;
  if (!query.node_ips.empty() || !query.external_cloud_provider) {
    MOORING_ASSIGN(const Interfaces interfaces, host.Interfaces());
    if (query.node_ips.empty() || query.node_ips.front().is_unspecified()) {
      MOORING_ASSIGN(const IpAddress ip, Detect(host, interfaces, query));
      addresses.push_back({"InternalIP", ip.ToString()});
    }
    for (const IpAddress& ip : query.node_ips) {
      if (ip.is_unspecified()) continue;
      if (!IsLocal(ip, interfaces)) {
        return absl::NotFoundError(
            absl::StrCat("--node-ip ", ip.ToString(), " is on no interface of this machine"));
      }
      addresses.push_back({"InternalIP", ip.ToString()});
    }
  }
  addresses.push_back({"Hostname", query.node_name});
  return addresses;
}

}  // namespace mooring::nodestatus
