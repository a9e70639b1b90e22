#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nodestatus/config/checks.h"

namespace mooring::nodestatus {
namespace {

using Strings = std::vector<std::string>;

// `error` is part of the expected message, or empty if the input is valid.
void ExpectVerdict(const absl::Status& status, const std::string& error, const char* situation) {
  EXPECT_EQ(status.ok(), error.empty()) << situation << ": " << status;
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr(error)) << situation;
}

TEST(CheckFacts, AppliesTheRulesOfANode) {
  using Addresses = std::vector<Address>;
  const struct {
    const char* situation;
    Facts facts;
    const char* error;
  } cases[] = {
      {"nothing", {}, ""},
      {"a fraction of a CPU", {.capacity = {{"cpu", "1500m"}}}, ""},
      {"a fraction of a device", {.capacity = {{"example.com/gpu", "0.5"}}}, "whole number"},
      {"a fraction of a native resource", {.capacity = {{"kubernetes.io/batch-cpu", "0.5"}}}, ""},
      {"a resource that no pod could name", {.capacity = {{"Vendor.example/a/b", "1"}}}, ""},
      {"a negative amount", {.capacity = {{"memory", "-1"}}}, "negative"},
      {"an amount that is not a quantity", {.capacity = {{"memory", "lots"}}}, "memory"},
      {"a label that nodes may set", {.labels = {{"a.node.kubernetes.io/b", ""}}}, ""},
      {"a role", {.labels = {{"node-role.kubernetes.io/edge", ""}}}, "may not set"},
      {"a domain that only ends like k8s.io", {.labels = {{"x-k8s.io/a", "b"}}}, ""},
      {"a label with a capital prefix", {.labels = {{"Example.com/a", "b"}}}, "Example.com/a"},
      {"a long label value", {.labels = {{"a", std::string(64, 'x')}}}, "63"},
      {"an annotation with a capital prefix", {.annotations = {{"Example.com/a", "b c"}}}, ""},
      {"an annotation under k8s.io", {.annotations = {{"a.k8s.io/b", "c"}}}, ""},
      {"an annotation with a space", {.annotations = {{"a b", "c"}}}, "annotation"},
      {"too many annotation bytes", {.annotations = {{"a", std::string(1 << 18, 'x')}}}, "262144"},
      {"an absolute DNS name", {.addresses = Addresses{{"InternalDNS", "n.example.com."}}}, ""},
      {"a name as an IP", {.addresses = Addresses{{"InternalIP", "n"}}}, "not an IP"},
      {"one address twice",
       {.addresses = Addresses{{"Hostname", "n"}, {"Hostname", "n"}}},
       "twice"},
      {"a free-form condition type", {.conditions = {{"GPU 0 healthy", "True"}}}, ""},
      {"a condition type with an escape", {.conditions = {{"a\x1b", "True"}}}, "a\\x1b"},
      {"Ready as a condition", {.conditions = {{"Ready", "True"}}}, "not_ready"},
      {"a condition without a status", {.conditions = {{"A", "yes"}}}, "True, False or Unknown"},
      {"another system", {.system = {.os_image = "Some OS (1.0)", .architecture = "wasm"}}, ""},
      {"an architecture that cannot be a label", {.system = {.architecture = "x86 64"}}, "x86 64"},
      {"an OS that cannot be a label", {.system = {.operating_system = "GNU/Linux"}}, "GNU/Linux"},
      {"an ID with a newline", {.system = {.machine_id = "a\n"}}, "a\\n"},
      {"negative swap", {.system = {.swap_bytes = -1}}, "swap_bytes"},
      {"features", {.declared_features = Strings{"B", "A/b2", "B"}}, ""},
      {"a lower-case feature", {.declared_features = Strings{"feature"}}, "MyFeature"},
      {"an empty feature", {.declared_features = Strings{""}}, "MyFeature"},
      {"a feature with an empty part", {.declared_features = Strings{"A/"}}, "MyFeature"},
  };
  for (const auto& row : cases) ExpectVerdict(CheckFacts(row.facts), row.error, row.situation);
}

TEST(CheckConfig, NamesTheSetting) {
  const struct {
    const char* situation;
    Config config;
    const char* error;
  } cases[] = {
      {"a long name", {.node_name = std::string(100, 'a') + ".example.com"}, ""},
      {"a name with an underscore", {.node_name = "a_b"}, "--hostname-override"},
      {"a forbidden label", {.node_labels = {{"kubernetes.io/role", "a"}}}, "--node-labels"},
      {"a taint that could not be a label",
       {.register_with_taints = {{"node-role.kubernetes.io/master", "", "NoSchedule"}}},
       ""},
      {"one key with two effects",
       {.register_with_taints = {{"a", "", "NoSchedule"}, {"a", "", "NoExecute"}}},
       ""},
      {"one taint twice",
       {.register_with_taints = {{"a", "1", "NoExecute"}, {"a", "2", "NoExecute"}}},
       "twice"},
      {"a taint without an effect", {.register_with_taints = {{"a"}}}, "--register-with-taints"},
  };
  for (const auto& row : cases) ExpectVerdict(CheckConfig(row.config), row.error, row.situation);
}

TEST(ParseNodeIps, TakesOneAddressOfEachFamily) {
  const struct {
    const char* situation;
    Strings texts;
    const char* error;
  } cases[] = {
      {"none", {}, ""},
      {"a family", {"::"}, ""},
      {"both families", {"fd00::1", "10.0.0.1"}, ""},
      {"one family twice", {"10.0.0.1", "10.0.0.2"}, "one IPv4 and one IPv6"},
      {"a family in a pair", {"10.0.0.1", "::"}, "only pick the family"},
      {"loopback, with which the kubelet starts too", {"127.0.0.1"}, ""},
      {"a name", {"eth0"}, "not an IP address"},
  };
  for (const auto& row : cases)
    ExpectVerdict(ParseNodeIps(row.texts).status(), row.error, row.situation);
}

}  // namespace
}  // namespace mooring::nodestatus
