#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nodestatus/node_patch.h"

namespace mooring::nodestatus {
namespace {

void AddAddress(api::NodeStatus& status, const std::string& type, const std::string& text) {
  api::NodeAddress& address = *status.add_addresses();
  address.set_type(type);
  address.set_address(text);
}

TEST(StatusPatch, WithoutChangesItStillHasThePortAndReady) {
  api::Node node;
  node.mutable_status()->add_conditions()->set_type("Ready");
  node.mutable_status()->add_conditions()->set_type("Other");
  EXPECT_TRUE(StatusChanges(node.status(), node.status()).empty());
  const std::string patch = StatusPatch(node, node.status());
  EXPECT_THAT(patch, testing::HasSubstr(R"("Port":0)"));
  EXPECT_THAT(patch, testing::HasSubstr("Ready"));
  EXPECT_THAT(patch, testing::Not(testing::ContainsRegex("Other|metadata")));
}

TEST(StatusPatch, AConditionThatIsOnlyConfirmedCarriesOnlyItsHeartbeat) {
  api::Node node;
  for (const char* type : {"Same", "Changed", "Ready"}) {
    api::NodeCondition& condition = *node.mutable_status()->add_conditions();
    condition.set_type(type);
    condition.set_reason(std::string(type) + "Reason");
  }
  api::NodeStatus wanted = node.status();
  for (api::NodeCondition& condition : *wanted.mutable_conditions())
    condition.mutable_last_heartbeat_time()->set_seconds(1);
  wanted.mutable_conditions(1)->set_status("True");
  const std::string patch = StatusPatch(node, wanted);
  EXPECT_THAT(patch,
              testing::HasSubstr(R"({"type":"Same","lastHeartbeatTime":"1970-01-01T00:00:01Z"})"));
  EXPECT_THAT(patch, testing::ContainsRegex("ChangedReason.*ReadyReason"));
}

TEST(StatusPatch, AddressesAreReplacedWholeAndOnlyAtTheVersionThatWasSeen) {
  api::Node node;
  node.mutable_metadata()->set_resource_version("7");
  api::NodeStatus wanted;
  AddAddress(wanted, "InternalIP", "10.0.0.2");
  EXPECT_THAT(StatusPatch(node, wanted), testing::Not(testing::HasSubstr("$patch")));
  AddAddress(*node.mutable_status(), "InternalIP", "10.0.0.1");
  EXPECT_THAT(
      StatusPatch(node, wanted),
      testing::StartsWith(R"({"metadata":{"resourceVersion":"7"},"status":{"addresses":[)"
                          R"({"type":"InternalIP","address":"10.0.0.2"},{"$patch":"replace"}])"));
}

TEST(StatusChanges, RemovalsAreExplicit) {
  api::NodeStatus status;
  (*status.mutable_capacity())["example.com/gpu"].set_text("1");
  status.add_conditions()->set_type("Gone");
  status.add_declared_features("Old");
  EXPECT_EQ(StatusChanges(status, {}),
            (FieldChanges{{"status.capacity.example.com/gpu", "null"},
                          {"status.conditions.Gone", R"({"type":"Gone","$patch":"delete"})"},
                          {"status.declaredFeatures", "null"}}));
}

TEST(StatusChanges, TheValueOfAConditionDoesNotDependOnItsTimes) {
  api::NodeStatus earlier;
  earlier.add_conditions()->set_type("A");
  api::NodeStatus later = earlier;
  later.mutable_conditions(0)->mutable_last_transition_time()->set_seconds(5);
  EXPECT_EQ(StatusChanges({}, earlier), StatusChanges({}, later));
}

TEST(MetadataPatch, MentionsOnlyTheKeysThatChange) {
  api::ObjectMeta from;
  from.mutable_labels()->insert({{"kept", "1"}, {"removed", "1"}});
  api::ObjectMeta to;
  to.mutable_labels()->insert({{"kept", "1"}, {"added", "2"}});
  EXPECT_EQ(MetadataPatch(from, to), R"({"metadata":{"labels":{"removed":null,"added":"2"}}})");
  EXPECT_TRUE(MetadataChanges(to, to).empty());
}

TEST(GroupAddresses, KeepsTheOrderWithinAndBetweenTypes) {
  api::NodeStatus status;
  for (const std::string text : {"b1", "a1", "b2", "a2", "b3"})
    AddAddress(status, text.substr(0, 1), text);
  GroupAddresses(status);
  std::string order;
  for (const api::NodeAddress& address : status.addresses()) order += address.address();
  EXPECT_EQ(order, "b1b2b3a1a2");
}

}  // namespace
}  // namespace mooring::nodestatus
