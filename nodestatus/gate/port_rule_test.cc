#include <cstdint>

#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "kube/api/api.h"
#include "nodestatus/gate/port_rule.h"

namespace mooring::nodestatus {
namespace {

constexpr absl::Time kSince = absl::FromUnixMillis(100'600);

api::Node Reported(int port, int64_t second) {
  api::Node node;
  node.mutable_metadata()->set_uid("uid");
  node.mutable_status()->mutable_daemon_endpoints()->mutable_kubelet_endpoint()->set_port(port);
  api::NodeCondition& ready = *node.mutable_status()->add_conditions();
  ready.set_type("Ready");
  ready.mutable_last_heartbeat_time()->set_seconds(second);
  return node;
}

int Update(PortRule& rule, const api::Node& node, absl::Time now = kSince) {
  return rule.Update(&node, now).value_or(-1);
}

TEST(PortRule, WaitsForAPortWithAFreshHeartbeat) {
  PortRule rule(kSince);
  EXPECT_EQ(Update(rule, Reported(0, 101)), -1);
  EXPECT_EQ(Update(rule, Reported(1, 99), kSince + absl::Hours(1)), -1);
  EXPECT_EQ(Update(rule, Reported(2, 101)), 2);
}

TEST(PortRule, AHeartbeatFromTheSameSecondCountsOnceThePortChangesOrThreeSecondsPass) {
  PortRule moved(kSince);
  EXPECT_EQ(Update(moved, Reported(1, 100)), -1);
  EXPECT_EQ(Update(moved, Reported(2, 100)), 2);

  PortRule same(kSince);
  EXPECT_EQ(Update(same, Reported(1, 100), same.ambiguous_until()), 1);
  EXPECT_EQ(Update(same, Reported(2, 100), same.ambiguous_until()), 2);
}

}  // namespace
}  // namespace mooring::nodestatus
