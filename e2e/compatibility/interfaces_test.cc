// Holds today's wait reasons, control.proto and configuration fields against those of 0.1.0.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/env/wait_reasons.h"
#include "e2e/compatibility/release.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "mooring/options.h"
#include "testdata/testdata.h"

namespace mooring::release {
namespace {

TEST(Interfaces, EveryWaitReasonIsStillInTheCatalogue) {
  std::set<std::string> today;
  for (const base::WaitReason& reason : base::kWaitReasons) today.emplace(reason.name);
  for (const Row& row : List("wait_reasons.txt")) EXPECT_TRUE(today.contains(row[0])) << row[0];
}

// Returns each statement of a schema after the blocks that it is in, such as
// "message Wait/string reason = 1".
std::set<std::string> Statements(const std::string& schema) {
  std::set<std::string> statements;
  std::vector<std::string> scope = {""};
  for (const absl::string_view line : absl::StrSplit(schema, '\n')) {
    for (const char c : absl::StrCat(line.substr(0, line.find("//")), " ")) {
      if (c != '{' && c != '}' && c != ';') {
        scope.back() += c;
        continue;
      }
      absl::RemoveExtraAsciiWhitespace(&scope.back());
      if (c == ';') statements.insert(absl::StrJoin(scope, "/"));
      if (c == '{') scope.emplace_back();
      if (c == '}') scope.pop_back();
      scope.back().clear();
    }
  }
  return statements;
}

TEST(Interfaces, ControlProtoKeepsEveryFieldAndMethod) {
  const std::set<std::string> released = Statements(testdata::Read("0.1.0/control.proto"));
  const std::set<std::string> today = Statements(testdata::Read("../proto/control.proto"));
  ASSERT_TRUE(released.contains("message RotateRequest/enum Kind/SERVING = 2"));
  ASSERT_TRUE(released.contains("message Status/repeated Wait waits = 10"));
  for (const std::string& line : released) EXPECT_TRUE(today.contains(line)) << line;
}

TEST(Interfaces, EveryConfigurationFieldKeepsItsMeaning) {
  using Map = std::map<std::string, std::string>;
  const auto options =
      kubelet::OptionsFromFlags({"--config=" + testdata::Path("0.1.0/config.yaml")});
  ASSERT_EQ(options.status(), absl::OkStatus());
  const kubelet::Options& o = *options;
  EXPECT_FALSE(o.rotate_certificates);
  EXPECT_TRUE(o.server_tls_bootstrap);
  EXPECT_EQ(o.tls_cert_file, "/pki/tls.crt");
  EXPECT_EQ(o.tls_private_key_file, "/pki/tls.key");
  EXPECT_FALSE(o.register_node);
  EXPECT_THAT(o.register_with_taints, testing::ElementsAre(kubelet::Taint{"a", "b", "NoSchedule"}));
  EXPECT_EQ(o.provider_id, "cloud://1");
  EXPECT_FALSE(o.enable_controller_attach_detach);
  EXPECT_EQ(o.node_status_update_frequency, absl::Seconds(11));
  EXPECT_EQ(o.node_status_report_frequency, absl::Minutes(6));
  EXPECT_EQ(o.node_lease_duration, absl::Seconds(41));
  EXPECT_EQ(o.node_status_max_images, 51);
  EXPECT_EQ(o.max_pods, 111);
  EXPECT_EQ(o.pods_per_core, 2);
  EXPECT_FALSE(o.local_storage_capacity_isolation);
  EXPECT_EQ(o.kube_reserved, (Map{{"cpu", "100m"}}));
  EXPECT_EQ(o.system_reserved, (Map{{"memory", "1Gi"}}));
  EXPECT_EQ(o.reserved_system_cpus, "0-1");
  EXPECT_EQ(o.eviction_hard, (Map{{"memory.available", "200Mi"}}));
  EXPECT_FALSE(o.enable_server);
  EXPECT_EQ(o.address, "10.0.0.1");
  EXPECT_EQ(o.port, 1);
  EXPECT_EQ(o.read_only_port, 2);
  EXPECT_EQ(o.healthz_bind_address, "127.0.0.2");
  EXPECT_EQ(o.healthz_port, 3);
  EXPECT_FALSE(o.enable_debugging_handlers);
  EXPECT_EQ(o.tls_min_version, "VersionTLS12");
  EXPECT_THAT(o.tls_cipher_suites, testing::ElementsAre("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"));
  EXPECT_EQ(o.client_ca_file, "/pki/ca.crt");
  EXPECT_TRUE(o.anonymous_auth);
  EXPECT_FALSE(o.authentication_token_webhook);
  EXPECT_EQ(o.authentication_cache_ttl, absl::Minutes(3));
  EXPECT_TRUE(o.authorization_always_allow);
  EXPECT_EQ(o.authorized_cache_ttl, absl::Minutes(7));
  EXPECT_EQ(o.unauthorized_cache_ttl, absl::Seconds(31));
  EXPECT_EQ(o.container_runtime_endpoint, "unix:///run/runtime.sock");
  EXPECT_EQ(o.image_service_endpoint, "unix:///run/images.sock");
  EXPECT_EQ(o.verbosity, 4);
}

}  // namespace
}  // namespace mooring::release
