#include "nodestatus/machine/addresses.h"

#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/event/testing/sim_loop.h"
#include "base/fs/testing/sim_disk.h"
#include "gtest/gtest.h"
#include "nodestatus/machine/testing/fake_host.h"

namespace mooring::nodestatus {
namespace {

using Strings = std::vector<std::string>;

base::IpAddress Ip(const std::string& text) { return base::IpAddress::Parse(text).value(); }

std::vector<base::IpAddress> Ips(const Strings& texts) {
  std::vector<base::IpAddress> ips;
  for (const std::string& text : texts) ips.push_back(Ip(text));
  return ips;
}

std::string Find(Host& host, const AddressQuery& query) {
  const auto found = FindAddresses(host, query);
  if (!found.ok()) return std::string(found.status().message());
  return absl::StrJoin(*found, " ",
                       [](std::string* out, const Address& address) { *out += address.address; });
}

TEST(Addresses, AreChosenAsTheKubeletChoosesThem) {
  const DefaultRoute eth4{"eth0", true};
  const DefaultRoute eth6{"eth0", false};
  const struct {
    const char* situation;
    Strings node_ips;
    Strings resolved;
    std::vector<DefaultRoute> routes;
    const char* expected;
  } cases[] = {
      {"the flag wins", {"10.42.0.1"}, {"10.99.0.2"}, {eth4}, "10.42.0.1 n"},
      {"two flags keep their order", {"fd00::2", "10.99.0.2"}, {}, {}, "fd00::2 10.99.0.2 n"},
      {"the flag is on a link that is down", {"10.7.0.1"}, {}, {}, "10.7.0.1 n"},
      {"the flag is not local",
       {"10.0.0.9"},
       {},
       {eth4},
       "--node-ip 10.0.0.9 is on no interface of this machine"},
      {"the flag is loopback",
       {"127.0.0.1"},
       {},
       {eth4},
       "--node-ip 127.0.0.1 is loopback, link-local or multicast, so the cluster could not reach "
       "it"},
      {"the resolver's order holds", {}, {"10.99.0.2", "10.42.0.1"}, {}, "10.99.0.2 n"},
      {"and so does the reverse order", {}, {"10.42.0.1", "10.99.0.2"}, {}, "10.42.0.1 n"},
      {"loopback and foreign answers are skipped",
       {},
       {"127.0.0.1", "10.0.0.9", "10.42.0.1"},
       {eth4},
       "10.42.0.1 n"},
      {"IPv4 is preferred", {}, {"fd00::2", "10.42.0.1"}, {}, "10.42.0.1 n"},
      {":: prefers IPv6", {"::"}, {"10.42.0.1", "fd00::2"}, {}, "fd00::2 n"},
      {"a name of the other family beats a route", {}, {"fd00::2"}, {eth4}, "fd00::2 n"},
      {"the first route wins", {}, {}, {{"cni0", true}, eth4}, "10.42.0.1 n"},
      {"an IPv4 route beats an earlier IPv6 route", {}, {}, {eth6, eth4}, "10.99.0.2 n"},
      {":: prefers an IPv6 route", {"::"}, {}, {eth4, eth6}, "fd00::2 n"},
      {"a route through a link that is down", {}, {}, {{"down0", true}, eth4}, "10.99.0.2 n"},
      {"lo stands in for a link-local link", {"::"}, {}, {{"bgp0", false}, eth6}, "fd00::1 n"},
      {"an IPv6 route without a gateway comes last",
       {"::"},
       {},
       {{"eth0", false, false}, eth4},
       "10.99.0.2 n"},
      {"but is better than nothing", {}, {}, {{"eth0", false, false}}, "fd00::2 n"},
      {"no name and no route",
       {},
       {},
       {},
       "the node's name does not resolve (no such host), and there is no default route"},
      {"a foreign name and a bare link",
       {},
       {"10.0.0.9"},
       {{"bgp0", true}},
       "n resolves to no usable address of this machine, and no interface with a default route has "
       "a usable address"},
  };
  sim::FakeHost host;
  host.interfaces = std::vector<InterfaceAddress>{
      {"lo", Ip("127.0.0.1")},   {"lo", Ip("fd00::1")},           {"cni0", Ip("10.42.0.1")},
      {"eth0", Ip("10.99.0.2")}, {"eth0", Ip("10.99.0.3")},       {"eth0", Ip("fd00::2")},
      {"bgp0", Ip("fe80::1")},   {"down0", Ip("10.7.0.1"), false}};
  for (const auto& row : cases) {
    host.routes = row.routes;
    EXPECT_EQ(Find(host, {.node_name = "n",
                          .node_ips = Ips(row.node_ips),
                          .resolved = Ips(row.resolved),
                          .look_up_problem = "no such host"}),
              row.expected)
        << row.situation;
  }
}

TEST(Addresses, ALiteralNameOrACloudProviderNeedsNoLookUp) {
  sim::FakeHost host;
  const AddressQuery literal{.node_name = "10.1.2.3"};
  EXPECT_EQ(Find(host, literal), "10.1.2.3 10.1.2.3");
  EXPECT_FALSE(literal.needs_look_up());
  AddressQuery cloud{.node_name = "n", .external_cloud_provider = true};
  EXPECT_EQ(Find(host, cloud), "n");
  EXPECT_FALSE(cloud.needs_look_up());
  cloud.node_ips = {Ip("0.0.0.0")};
  EXPECT_EQ(Find(host, cloud), "192.0.2.10 n");
  EXPECT_TRUE(cloud.needs_look_up());
}

TEST(Addresses, TheKernelsErrorIsReported) {
  sim::FakeHost host;
  host.routes = absl::ResourceExhaustedError("cannot list the routes");
  EXPECT_EQ(Find(host, {.node_name = "n"}), "cannot list the routes");
  host.interfaces = absl::PermissionDeniedError("cannot list the interfaces");
  EXPECT_EQ(Find(host, {.node_name = "n"}), "cannot list the interfaces");
}

TEST(LookUpName, AddsTheLinesOfTheHostsFileThatGlibcSkips) {
  sim::SimLoop loop;
  sim::SimDisk disk(loop);
  disk.Put("/etc/hosts", "127.0.1.1 n\n10.0.0.1 other # n\n\nbad n\n10.0.0.2\tn.example N\n");
  sim::FakeHost host;
  host.dns["n"] = {Ip("127.0.1.1")};
  EXPECT_EQ(LookUpName(disk, host, "n").value(), Ips({"127.0.1.1", "10.0.0.2"}));
}

TEST(ResolvedName, IgnoresRoundRobinAndOutagesButFollowsALastingChange) {
  const auto forward = Ips({"10.0.0.1", "10.0.0.2"});
  const auto backward = Ips({"10.0.0.2", "10.0.0.1"});
  ResolvedName name;
  for (int i = 0; i < 10; ++i) {
    name.Update(i % 2 == 0 ? forward : backward);
    EXPECT_EQ(name.addresses(), forward);
  }
  name.Update(absl::UnavailableError("timeout"));
  EXPECT_EQ(name.addresses(), forward);
  name.Update(backward);
  name.Update(backward);
  EXPECT_EQ(name.addresses(), backward);
  name.Update(Ips({"10.0.0.3"}));
  EXPECT_EQ(name.addresses(), Ips({"10.0.0.3"}));
  name.Update(absl::NotFoundError("no such host"));
  EXPECT_TRUE(name.addresses().empty());
}

}  // namespace
}  // namespace mooring::nodestatus
