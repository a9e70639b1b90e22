#include <functional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/pki/testing/test_requests.h"
#include "gtest/gtest.h"
#include "mooring/approval.h"

namespace mooring::approver {
namespace {

// Node a asks for its own name and address, and every rule holds. Node b is its neighbour.
struct Situation {
  Situation() {
    cluster.nodes.Put({"a", {"a", "10.0.0.1"}});
    cluster.nodes.Put({"b", {"b.example.com", "10.0.0.2"}});
  }

  // The node lists these as its addresses and asks for them.
  void Claim(const std::vector<std::string>& addresses) {
    cluster.nodes.Put({"a", addresses});
    csr.sans = addresses;
  }
  void UsePrefixes(const std::string& regex = "") {
    options = {.provider_ip_prefixes = {"10.0.0.0/16", "fd00::/64"}, .provider_regex = regex};
  }
  void UseInventory(absl::string_view yaml) {
    options = {.use_inventory = true};
    cluster.inventory = ParseInventory(yaml, "inventory.yaml").value();
  }
  Verdict Judge() {
    if (request.pem.empty()) request.pem = csr.Pem();
    return Policy::Create(options).value().Judge(request, cluster);
  }

  PolicyOptions options{.trust_node_status = true};
  sim::TestRequest csr{.common_name = "system:node:a", .sans = {"a", "10.0.0.1"}};
  Request request{.signer_name = std::string(kServingSigner),
                  .username = "system:node:a",
                  .groups = {"system:nodes", "system:authenticated"},
                  .usages = {"digital signature", "server auth"}};
  Cluster cluster{.service_ips = {"10.96.0.1", "fd00:96:0::1"}, .api_server_host = "API.example"};
};

using S = Situation;

struct Row {
  const char* situation;
  std::function<void(S&)> change;
  const char* rule = "";  // The only one that does not hold.
  std::string told;       // Part of the message.
};

void Expect(Decision decision, const std::vector<Row>& rows) {
  for (const Row& row : rows) {
    SCOPED_TRACE(row.situation);
    Situation situation;
    row.change(situation);
    const Verdict verdict = situation.Judge();
    std::string broken;
    for (const RuleResult& result : verdict.results) {
      if (result.outcome >= Outcome::kWait) broken += result.rule;
    }
    EXPECT_EQ(verdict.decision, decision) << verdict.message;
    EXPECT_EQ(verdict.rule, row.rule);
    EXPECT_EQ(broken, row.rule);
    EXPECT_TRUE(absl::StrContains(verdict.message, row.told)) << verdict.message;
  }
}

TEST(Policy, ApprovesWhatHonestNodesAskFor) {
  Expect(
      Decision::kApprove,
      {
          {"a plain node", [](S&) {}},
          {"some of its addresses", [](S& s) { s.csr.sans = {"10.0.0.1"}; }},
          {"an Ed25519 key", [](S& s) { s.csr.key = sim::TestKey::kEd25519; }},
          {"an RSA key with key encipherment",
           [](S& s) {
             s.csr.key = sim::TestKey::kRsa2048;
             s.request.usages.emplace_back("key encipherment");
           }},
          {"the longest lifetime",
           [](S& s) { s.request.expiration_seconds = s.options.max_expiration_seconds; }},
          {"other spellings",
           [](S& s) {
             s.cluster.nodes.Put({"a", {"A.Example.com.", "FD00:0::01", "::ffff:10.0.0.1"}});
             s.csr.sans = {"a.EXAMPLE.com", "fd00::1", "10.0.0.1"};
           }},
          {"a cloud node with several names and both families",
           [](S& s) {
             s.UsePrefixes(R"(ip-[\d-]+\.ec2\.internal|ec2-[\d-]+\.Amazonaws\.com)");
             s.Claim({"ip-10-0-0-1.ec2.internal", "ec2-3-4.amazonaws.com", "10.0.0.1", "fd00::1"});
           }},
          {"its own name with no regex", [](S& s) { s.UsePrefixes(); }},
          {"a name that only begins like a reserved one",
           [](S& s) { s.Claim({"kubernetes-1", "kubernetes.default.svcs", "localhost-1"}); }},
          {"its own name, which the inventory implies",
           [](S& s) { s.UseInventory("a: [10.0.0.1]"); }},
          {"an address of its own by the inventory, which another Node claims",
           [](S& s) {
             s.UseInventory("a: [10.0.0.1]");
             s.cluster.nodes.Put({"b", {"a", "10.0.0.1"}});
           }},
          {"the API server's host by flag",
           [](S& s) {
             s.options.api_server_nodes = {"a"};
             s.Claim({"api.example"});
           }},
          {"the API server's host by inventory",
           [](S& s) {
             s.UseInventory("a: [api.example]");
             s.Claim({"api.example"});
           }},
      });
}

TEST(Policy, DeniesAWrongRequest) {
  Expect(
      Decision::kDeny,
      {
          {"a user", [](S& s) { s.request.username = "eve"; }, "Requester", "\"eve\""},
          {"no node name", [](S& s) { s.request.username = s.csr.common_name = "system:node:"; },
           "Requester"},
          {"outside the group", [](S& s) { s.request.groups = {"x"}; }, "Requester"},
          {"another's CN", [](S& s) { s.csr.common_name += "b"; }, "Requester", "system:node:ab"},
          {"a forged signature", [](S& s) { s.csr.forged = true; }, "Signature"},
          {"garbage", [](S& s) { s.request.pem = "garbage"; }, "Signature", "PEM"},
          {"no organisation", [](S& s) { s.csr.organizations = {}; }, "Organization"},
          {"a second organisation",
           [](S& s) { s.csr.organizations.emplace_back("system:masters"); }, "Organization",
           "system:masters"},
          {"a unit", [](S& s) { s.csr.organizational_unit = "x"; }, "Organization"},
          {"client auth", [](S& s) { s.request.usages.emplace_back("client auth"); }, "Usages"},
          {"too few usages", [](S& s) { s.request.usages = {"server auth"}; }, "Usages"},
          {"RSA-1024", [](S& s) { s.csr.key = sim::TestKey::kRsa1024; }, "KeyStrength", "1024"},
          {"P-224", [](S& s) { s.csr.key = sim::TestKey::kP224; }, "KeyStrength", "224"},
          {"a CA", [](S& s) { s.csr.ca = true; }, "NotCA"},
          {"no SAN", [](S& s) { s.csr.sans = {}; }, "AlternativeNames"},
          {"an email", [](S& s) { s.csr.sans.emplace_back("email:a@b"); }, "AlternativeNames",
           "a@b"},
          {"a URI", [](S& s) { s.csr.sans.emplace_back("uri:x://a"); }, "AlternativeNames",
           "x://a"},
          {"a wildcard", [](S& s) { s.Claim({"*.example.com"}); }, "AlternativeNames", "wildcard"},
          {"a NUL in a name", [](S& s) { s.Claim({std::string("kubernetes\0.a", 13)}); },
           "AlternativeNames", "\\x00"},
          {"two last dots", [](S& s) { s.Claim({"kubernetes.."}); }, "AlternativeNames"},
          {"a second too long",
           [](S& s) { s.request.expiration_seconds = s.options.max_expiration_seconds + 1; },
           "Lifetime"},
      });
}

TEST(Policy, DeniesWhatTheProviderDoesNotHave) {
  const auto claim = [](const char* regex, const char* san) {
    return [=](S& s) {
      s.UsePrefixes(regex);
      s.Claim({san});
    };
  };
  Expect(Decision::kDeny,
         {
             {"an IPv4 address", claim("", "10.1.0.1"), "ProviderPrefixes", "10.1.0.1"},
             {"an IPv6 address", claim("", "fd01::1"), "ProviderPrefixes", "fd01::1"},
             {"a longer name with no regex", claim("", "a.evil"), "ProviderNames", "a.evil"},
             {"a match at the start", claim(R"(a\.lan)", "a.lan.evil"), "ProviderNames"},
             {"a match at the end", claim(R"(x|a\.lan)", "evil-a.lan"), "ProviderNames"},
         });
}

TEST(Policy, DeniesReservedNamesWhateverTheInventorySays) {
  for (const std::string san :
       {"127.0.0.1", "127.8.8.8", "::1", "169.254.0.9", "fe80::1", "0.0.0.0", "224.0.0.1",
        "localhost", "a.localhost", "kubernetes", "Kubernetes.", "kubernetes.default",
        "kubernetes.default.svc", "kubernetes.default.svc.cluster.local", "10.96.0.1", "fd00:96::1",
        "vault.example", "192.0.2.7"}) {
    const auto claim = [&](S& s) {
      s.UseInventory(absl::StrCat("a: ['", san, "']"));
      s.options.reserved_sans = {"Vault.Example", "192.0.2.0/24"};
      s.Claim({san});
    };
    Expect(Decision::kDeny, {{san.c_str(), claim, "NotReserved", san.substr(1, san.size() - 2)}});
  }
}

TEST(Policy, AnIpAddressWrittenAsADnsNameIsStillThatAddress) {
  Situation situation;
  situation.csr.sans = {"dns:10.96.0.1"};
  EXPECT_EQ(situation.Judge().rule, "NotReserved");
}

TEST(Policy, WaitsForWhatMayBecomeRight) {
  Expect(
      Decision::kPending,
      {
          {"no Node", [](S& s) { s.cluster.nodes.Remove("a"); }, "NodeExists"},
          {"the taint", [](S& s) { s.cluster.nodes.Put({"a", {"a", "10.0.0.1"}, true}); },
           "CloudProvider"},
          {"no addresses yet", [](S& s) { s.cluster.nodes.Put({"a"}); }, "NodeAddresses", "\"a\""},
          {"another's address", [](S& s) { s.Claim({"10.0.0.2"}); }, "Uncontested", "[\"b\"]"},
          {"another's name", [](S& s) { s.Claim({"B"}); }, "Uncontested", "[\"b\"]"},
          {"its address claimed by another", [](S& s) { s.cluster.nodes.Put({"c", {"10.0.0.1"}}); },
           "Uncontested", "[\"c\"]"},
          {"not in the inventory", [](S& s) { s.UseInventory("b: []"); }, "Inventory"},
          {"an address that the inventory lacks", [](S& s) { s.UseInventory("a: []"); },
           "Inventory", "10.0.0.1"},
          {"an address that the inventory gives twice",
           [](S& s) { s.UseInventory("{a: [10.0.0.1], b: [10.0.0.1]}"); }, "Uncontested"},
          {"the API server's host", [](S& s) { s.Claim({"api.example"}); }, "APIServerHost",
           "--api-server-nodes"},
          {"the API server's host as its own name",
           [](S& s) {
             s.UseInventory("a: [10.0.0.1]");
             s.cluster.api_server_host = "a";
           },
           "APIServerHost"},
      });
}

TEST(Policy, ADenialOutranksAWait) {
  Situation situation;
  situation.cluster.nodes.Remove("a");
  situation.csr.ca = true;
  EXPECT_EQ(situation.Judge().decision, Decision::kDeny);
}

TEST(Policy, LeavesOtherSignersAlone) {
  Situation situation;
  situation.request.signer_name = "kubernetes.io/kube-apiserver-client-kubelet";
  EXPECT_EQ(situation.Judge().decision, Decision::kIgnore);
}

TEST(Policy, RefusesOptionsThatMakeNoSense) {
  const std::pair<PolicyOptions, const char*> rows[] = {
      {{}, "source of truth"},
      {{.use_inventory = true, .trust_node_status = true}, "exactly one"},
      {{.trust_node_status = true, .provider_regex = ".*"}, "needs --provider-ip-prefixes"},
      {{.provider_ip_prefixes = {"10.0.0.0/33"}}, "10.0.0.0/33"},
      {{.provider_ip_prefixes = {"::/0"}, .provider_regex = "("}, "--provider-regex"},
      {{.trust_node_status = true, .reserved_sans = {"*.example"}}, "--reserved-sans"},
      {{.trust_node_status = true, .max_expiration_seconds = 0}, "--max-expiration-sec"},
  };
  for (const auto& [options, told] : rows) {
    const absl::Status status = Policy::Create(options).status();
    EXPECT_TRUE(absl::StrContains(status.message(), told)) << told << ": " << status;
  }
}

TEST(Roster, ForgetsTheClaimsOfAChangedOrRemovedNode) {
  using Names = std::vector<std::string>;
  Roster roster;
  EXPECT_TRUE(roster.Put({"b", {"X", "b"}}));
  EXPECT_TRUE(roster.Put({"a", {"x", "y"}}));
  EXPECT_FALSE(roster.Put({"a", {"Y", "x", "x."}}));
  EXPECT_EQ(roster.Claimants("X", 5), (Names{"a", "b"}));
  EXPECT_EQ(roster.Claimants("x", 1), Names{"a"});
  EXPECT_TRUE(roster.Put({"a", {"y"}}));
  EXPECT_TRUE(roster.Remove("b"));
  EXPECT_FALSE(roster.Remove("b"));
  EXPECT_EQ(roster.Claimants("x", 5), Names{});
  EXPECT_EQ(roster.Claimants("b", 5), Names{});
  EXPECT_EQ(roster.Claimants("a", 5), Names{"a"});
}

TEST(Inventory, ReadsEveryWayToWriteIt) {
  for (const char* yaml :
       {"n: [10.0.0.5, n.example, 'fd00::5']",
        "\xEF\xBB\xBF# Rack 1\r\nN:\r\n- N.example\r\n- fd00::5\r\n- 10.0.0.5\r\n",
        R"({"n": ["10.0.0.5", "n.example", "fd00:0::5"]})"}) {
    const absl::StatusOr<Roster> inventory = ParseInventory(yaml, "f");
    ASSERT_TRUE(inventory.ok()) << inventory.status();
    ASSERT_EQ(inventory->Names(), std::vector<std::string>{"n"});
    EXPECT_EQ(*inventory->Find("n"), (Node{"n", {"10.0.0.5", "fd00::5", "n.example"}}));
  }
  EXPECT_EQ(ParseInventory("# No node yet.\n", "f").value().size(), 0);
}

TEST(Inventory, NamesTheLineOfAMistake) {
  for (const char* line : {"b: 10.0.0.2", "b: [10.0.0.500]", "b: [10.0.0.0/24]", "b: ['*.example']",
                           "b: [x y]", "b: [[x]]", "b c: []", "a: []", "A: []"}) {
    const absl::Status status =
        ParseInventory(absl::StrCat("a: [10.0.0.1]\n", line), "f.yaml").status();
    EXPECT_TRUE(absl::StartsWith(status.message(), "f.yaml:2")) << line << ": " << status;
  }
}

}  // namespace
}  // namespace mooring::approver
