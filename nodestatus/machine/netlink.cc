#include "nodestatus/machine/netlink.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/util/descriptor.h"
#include "base/util/try.h"

namespace mooring::nodestatus {
namespace {

// How often to start again when a table changes while it is being listed.
constexpr int kAttempts = 5;
// The kernel sizes the pieces of a dump by the reader's buffer, up to this.
constexpr size_t kPieceBytes = 32768;

// Reads a struct from the front of `bytes`, with zeros for whatever is missing.
template <typename T>
T Read(absl::string_view bytes) {
  T value{};
  if (!bytes.empty()) std::memcpy(&value, bytes.data(), std::min(sizeof(T), bytes.size()));
  return value;
}

// What follows the first `size` bytes and their padding.
absl::string_view After(absl::string_view bytes, size_t size) {
  return bytes.substr(std::min<size_t>(NLMSG_ALIGN(size), bytes.size()));
}

// The value of an attribute, or nothing if the list has none of that type.
absl::string_view Attribute(absl::string_view list, int type) {
  while (list.size() >= sizeof(rtattr)) {
    const auto header = Read<rtattr>(list);
    if (header.rta_len < sizeof(rtattr)) break;
    if ((header.rta_type & NLA_TYPE_MASK) == type)
      return After(list.substr(0, header.rta_len), sizeof(rtattr));
    list = After(list, header.rta_len);
  }
  return {};
}

// Receives one datagram, however large, into `buffer`.
absl::StatusOr<absl::string_view> Receive(int socket, std::string& buffer) {
  for (const int flags : {MSG_PEEK | MSG_TRUNC, 0}) {
    const ssize_t size = TEMP_FAILURE_RETRY(recv(socket, buffer.data(), buffer.size(), flags));
    if (size < 0) return absl::ErrnoToStatus(errno, "recv");
    if (flags == 0) return absl::string_view(buffer.data(), size);
    buffer.resize(std::max<size_t>(buffer.size(), size));
  }
  return absl::string_view();
}

// Calls `visit` with each entry of a table. Returns false if the table changed meanwhile, in which
// case entries may have been missed.
template <typename Header>
absl::StatusOr<bool> DumpOnce(uint16_t type, const Header& filter,
                              const std::function<void(absl::string_view)>& visit) {
  const base::Descriptor netlink(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (netlink.get() < 0) return absl::ErrnoToStatus(errno, "socket");
  const struct {
    nlmsghdr header;
    Header filter;
  } request{
      {.nlmsg_len = sizeof(request), .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
      filter};
  if (TEMP_FAILURE_RETRY(send(netlink.get(), &request, sizeof(request), 0)) < 0)
    return absl::ErrnoToStatus(errno, "send");
  std::string buffer(kPieceBytes, '\0');
  bool consistent = true;
  while (true) {
    MOORING_ASSIGN(absl::string_view piece, Receive(netlink.get(), buffer));
    do {
      const auto header = Read<nlmsghdr>(piece);
      if (header.nlmsg_len < sizeof(header) || header.nlmsg_len > piece.size())
        return absl::DataLossError("the kernel's answer is cut short");
      const absl::string_view body = After(piece.substr(0, header.nlmsg_len), sizeof(header));
      if ((header.nlmsg_flags & NLM_F_DUMP_INTR) != 0) consistent = false;
      if (header.nlmsg_type == NLMSG_DONE || header.nlmsg_type == NLMSG_ERROR) {
        const int error = Read<int>(body);
        if (error < 0) return absl::ErrnoToStatus(-error, "the kernel's answer");
        return consistent;
      }
      if (header.nlmsg_type >= NLMSG_MIN_TYPE) visit(body);
      piece = After(piece, header.nlmsg_len);
    } while (!piece.empty());
  }
}

// Lists a kernel table. `parse` is given each entry's header and attributes, and adds what it wants
// to the result.
template <typename Result, typename Header, typename Parse>
absl::StatusOr<Result> Dump(absl::string_view what, uint16_t type, Parse parse) {
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Result result;
    const absl::StatusOr<bool> consistent = DumpOnce(type, Header{}, [&](absl::string_view body) {
      parse(Read<Header>(body), After(body, sizeof(Header)), result);
    });
    if (!consistent.ok())
      return base::Within(absl::StrCat("cannot list the ", what, " by netlink"),
                          consistent.status());
    if (*consistent) return result;
  }
  return absl::AbortedError(absl::StrCat("the ", what, " kept changing while they were listed"));
}

struct Link {
  std::string name;
  bool up = false;
};
using Links = std::map<int, Link>;

absl::StatusOr<Links> ListLinks() {
  return Dump<Links, ifinfomsg>(
      "network interfaces", RTM_GETLINK,
      [](const ifinfomsg& link, absl::string_view attributes, Links& links) {
        const absl::string_view name = Attribute(attributes, IFLA_IFNAME);
        links[link.ifi_index] = {std::string(name.substr(0, name.find('\0'))),
                                 (link.ifi_flags & IFF_UP) != 0};
      });
}

struct NextHop {
  int interface_index = 0;
  bool has_gateway = false;
};

std::vector<NextHop> NextHops(absl::string_view attributes) {
  const auto has_gateway = [](absl::string_view list) {
    return !Attribute(list, RTA_GATEWAY).empty();
  };
  absl::string_view rest = Attribute(attributes, RTA_MULTIPATH);
  if (rest.empty()) return {{Read<int>(Attribute(attributes, RTA_OIF)), has_gateway(attributes)}};
  std::vector<NextHop> hops;
  while (Read<rtnexthop>(rest).rtnh_len >= sizeof(rtnexthop)) {
    const auto hop = Read<rtnexthop>(rest);
    hops.push_back(
        {hop.rtnh_ifindex, has_gateway(After(rest.substr(0, hop.rtnh_len), sizeof(hop)))});
    rest = After(rest, hop.rtnh_len);
  }
  return hops;
}

}  // namespace

absl::StatusOr<std::vector<InterfaceAddress>> ListInterfaceAddresses() {
  MOORING_ASSIGN(const Links links, ListLinks());
  return Dump<std::vector<InterfaceAddress>, ifaddrmsg>(
      "IP addresses", RTM_GETADDR,
      [&links](const ifaddrmsg& entry, absl::string_view attributes,
               std::vector<InterfaceAddress>& found) {
        // On a point-to-point link, IFA_ADDRESS is the peer's address.
        absl::string_view bytes = Attribute(attributes, IFA_LOCAL);
        if (bytes.empty()) bytes = Attribute(attributes, IFA_ADDRESS);
        const std::optional<base::IpAddress> ip = base::IpAddress::FromBytes(bytes);
        const auto link = links.find(static_cast<int>(entry.ifa_index));
        if (ip && link != links.end()) found.push_back({link->second.name, *ip, link->second.up});
      });
}

absl::StatusOr<std::vector<DefaultRoute>> ListDefaultRoutes() {
  MOORING_ASSIGN(const Links links, ListLinks());
  return Dump<std::vector<DefaultRoute>, rtmsg>(
      "routes", RTM_GETROUTE,
      [&links](const rtmsg& route, absl::string_view attributes, std::vector<DefaultRoute>& found) {
        // The kubelet reads /proc/net/route, which shows only the main table, and
        // /proc/net/ipv6_route, which shows all tables.
        const bool v4 = route.rtm_family == AF_INET;
        if (v4 ? route.rtm_table != RT_TABLE_MAIN : route.rtm_family != AF_INET6) return;
        const bool to_zero =
            Attribute(attributes, RTA_DST).find_first_not_of('\0') == std::string::npos;
        if (!to_zero || route.rtm_type != RTN_UNICAST) return;
        for (const NextHop& hop : NextHops(attributes)) {
          const auto link = links.find(hop.interface_index);
          if (link != links.end()) found.push_back({link->second.name, v4, hop.has_gateway});
        }
      });
}

}  // namespace mooring::nodestatus
