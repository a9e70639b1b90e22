// The addresses that a node reports, on machines with their own links, routes and /etc/hosts.
#include <string>

#include "absl/strings/str_cat.h"
#include "e2e/parity/machine.h"
#include "e2e/parity/parity.h"

namespace mooring::e2e::parity {
namespace {

constexpr char kIpv4[] = "address add 10.99.0.2/24 dev eth0\nroute add default via 10.99.0.1\n";
constexpr char kIpv6[] =
    "address add fd00:1::2/64 dev eth0 nodad\nroute add default via fd00:1::1\n";
constexpr char kSecondLink[] = "address add 10.42.0.1/24 dev eth1\n";
const std::string kDualStack = absl::StrCat(kIpv4, kIpv6);
const std::string kTwoLinks = absl::StrCat(kIpv4, kSecondLink);

Facts InternalIp(const std::string& address) {
  return {{"status.addresses", absl::StrCat("InternalIP=", address, " Hostname=$NAME")}};
}

const Facts kNoAddresses = {{"status.addresses", ""}};

std::string ManyRoutes() {
  std::string commands = kIpv4;
  for (int i = 0; i < 10000; ++i) {
    absl::StrAppend(&commands, "route add 10.", 100 + (i / 250), ".", i % 250,
                    ".0/24 via 10.99.0.1\n");
  }
  return commands;
}

const bool kByName = AddCases(
    "AddressByName",
    {
        {.name = "StaysWhenTheBridgeBringsUpALaterAddress",
         .config = "nodeStatusUpdateFrequency: 1s",
         .hosts = "10.99.0.2 $NAME\n10.42.0.1 $NAME",
         .network = kIpv4,
         .expected = InternalIp("10.99.0.2"),
         .probe =
             [](Machine& machine, Facts&) {
               machine.Ip(kSecondLink);
               machine.AwaitReports();
             }},
        {.name = "TheResolversFirstAnswerWins",
         .hosts = "10.99.0.2 $NAME\n10.42.0.1 $NAME",
         .network = kTwoLinks,
         .expected = InternalIp("10.99.0.2")},
        {.name = "TheOrderHoldsAcrossPrefixLengthsAndAliases",
         .hosts = "198.51.100.7 long.example.com $NAME\n10.99.0.2 $NAME",
         .network = absl::StrCat(kIpv4, "address add 198.51.100.7/32 dev lo"),
         .expected = InternalIp("198.51.100.7")},
        {.name = "LaterLinesCountWithoutMultiInHostConf",
         .files = {{"/etc/host.conf", ""}},
         .hosts = "127.0.1.1 $NAME\n10.42.0.1 $NAME",
         .network = kTwoLinks,
         .expected = InternalIp("10.42.0.1")},
        {.name = "UnusableAnswersArePassedOver",
         .hosts = "127.0.1.1 $NAME\n10.99.0.77 $NAME\n169.254.7.7 $NAME\nfd00:1::2 "
                  "$NAME\n10.42.0.1 $NAME",
         .network = absl::StrCat(kDualStack, kSecondLink, "address add 169.254.7.7/24 dev eth1"),
         .expected = InternalIp("10.42.0.1")},
        {.name = "OnlyLoopbackAsOnDebian",
         .hosts = "127.0.1.1 $NAME",
         .network = kTwoLinks,
         .expected = InternalIp("10.99.0.2")},
        {.name = "OnlyIpv6BeatsTheIpv4Route",
         .hosts = "fd00:1::2 $NAME",
         .network = kDualStack,
         .expected = InternalIp("fd00:1::2")},
        {.name = "TheNameIsAnAddress",
         .hostname = "10.77.0.9",
         .network = kIpv4,
         .expected = InternalIp("10.77.0.9")},
    });

const bool kByRoute = AddCases(
    "AddressByRoute",
    {
        {.name = "TenThousandRoutes", .network = ManyRoutes(), .expected = InternalIp("10.99.0.2")},
        {.name = "TheLowestMetricWins",
         .network = R"(address add 10.99.0.2/24 dev eth0
       address add 10.42.0.1/24 dev eth1
       route add default via 10.99.0.1 metric 200
       route add default via 10.42.0.9 metric 100)",
         .expected = InternalIp("10.42.0.1")},
        {.name = "TheFirstAddressOfTheLinkWinsOverTheRoutesSource",
         .network = R"(address add 169.254.7.7/24 dev eth0
       address add 10.99.0.9/24 dev eth0 label eth0:1
       address add 10.99.0.2/24 dev eth0
       route add default via 10.99.0.1 src 10.99.0.2)",
         .expected = InternalIp("10.99.0.9")},
        {.name = "OnlyIpv6", .network = kIpv6, .expected = InternalIp("fd00:1::2")},
        {.name = "ARouterWithItsAddressOnLoopback",
         .network = R"(address add 169.254.7.7/24 dev eth0
       address add 10.0.0.7/32 dev lo
       route add default via 169.254.7.1)",
         .expected = InternalIp("10.0.0.7")},
        {.name = "APointToPointLinkWithoutAGateway",
         .network = "address add 10.8.0.2 peer 10.8.0.1 dev eth1\nroute add default dev eth1",
         .expected = InternalIp("10.8.0.2")},
        {.name = "AnIpv6RouteWithoutAGateway",
         .network = "address add fd00:1::2/64 dev eth0 nodad\nroute add ::/0 dev eth0",
         .expected = kNoAddresses,
         .differences = {{"The only default route is IPv6 and has no gateway",
                          "status.addresses"}}},
        {.name = "Multipath",
         .network = R"(address add 10.99.0.2/24 dev eth0
       address add 10.42.0.1/24 dev eth1
       route add default nexthop via 10.42.0.9 nexthop via 10.99.0.1)",
         .expected = InternalIp("10.42.0.1")},
        {.name = "AVpnThatSplitsTheDefaultRoute",
         .network =
             kTwoLinks + "route add 0.0.0.0/1 via 10.42.0.9\nroute add 128.0.0.0/1 via 10.42.0.9",
         .expected = InternalIp("10.42.0.1")},
        {.name = "ADefaultRouteInAnotherTableIsIgnored",
         .network = kTwoLinks + "route add default via 10.42.0.9 table 100",
         .expected = InternalIp("10.99.0.2")},
        {.name = "NoDefaultRoute", .network = kSecondLink, .expected = kNoAddresses},
    });

const bool kByFlag = AddCases(
    "AddressByFlag",
    {
        {.name = "DualStackWithIpv6First",
         .flags = "--node-ip=FD00:1:0::2,10.99.0.2",
         .network = kDualStack,
         .expected = InternalIp("fd00:1::2 InternalIP=10.99.0.2")},
        {.name = "UnspecifiedIpv6PrefersThatFamily",
         .flags = "--node-ip=::",
         .network = kDualStack,
         .expected = InternalIp("fd00:1::2")},
        {.name = "UnspecifiedIpv4FallsBackToIpv6", .flags = "--node-ip=0.0.0.0", .network = kIpv6},
        {.name = "OnALinkThatIsDown",
         .flags = "--node-ip=10.42.0.1",
         .network = kTwoLinks + "link set eth1 down",
         .expected = InternalIp("10.42.0.1")},
        {.name = "LeadingZerosAreDecimal",
         .flags = "--node-ip=010.099.000.002",
         .expected = InternalIp("10.99.0.2")},
        {.name = "MappedIntoIpv6",
         .flags = "--node-ip=::ffff:10.99.0.2",
         .expected = InternalIp("10.99.0.2")},
        {.name = "TextThatIsNotAnAddressIsIgnored",
         .flags = "--node-ip=eth0,",
         .expected = InternalIp("10.99.0.2")},
        {.name = "NotOnThisMachine", .flags = "--node-ip=10.77.0.1", .expected = kNoAddresses},
        {.name = "Loopback", .flags = "--node-ip=127.0.0.1", .expected = kNoAddresses},
        {.name = "CloudProviderWithoutNodeIp",
         .flags = "--cloud-provider=external",
         .expected = {{"status.addresses", "Hostname=$NAME"}}},
        {.name = "CloudProviderWithUnspecifiedNodeIp",
         .flags = "--cloud-provider=external --node-ip=0.0.0.0",
         .expected = InternalIp("10.99.0.2")},
        {.name = "CloudProviderWithDualStack",
         .flags = "--cloud-provider=external --node-ip=10.99.0.2,fd00:99::2",
         .expected = {{"metadata.annotations.alpha.kubernetes.io/provided-node-ip",
                       "10.99.0.2,fd00:99::2"}}},
    });

}  // namespace
}  // namespace mooring::e2e::parity
