#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nodestatus/csi_drivers.h"

namespace mooring::nodestatus {
namespace {

constexpr char kNodeIds[] = "csi.volume.kubernetes.io/nodeid";

TEST(CsiDrivers, OnlyWhatTheServerWouldRefuseIsRefused) {
  api::Node node;
  (*node.mutable_metadata()->mutable_labels())["cloud.k8s.io/rack"] = "7";
  const struct {
    CsiDriver driver;
    std::string error;
  } cases[] = {
      {{"nfs.csi.k8s.io", "id"}, ""},
      {{"disk.kubernetes.io", "id"}, ""},
      {{"Mixed.Case", std::string(256, 'x')}, ""},
      {{"a", "id", {{"topology.kubernetes.io/zone", "z"}}}, ""},
      {{"a", "id", {{"cloud.k8s.io/rack", "7"}}}, ""},
      {{"a", "id", {{"cloud.k8s.io/rack", "8"}}}, "cloud.k8s.io/rack=7 of the Node"},
      {{"a", "id", {{"cloud.k8s.io/row", "1"}}}, "a node may not set"},
      {{"a", "id", {{"zone", "a b"}}}, "topology"},
      {{"a_b", "id"}, "DNS name"},
      {{std::string(64, 'a'), "id"}, "63"},
      {{"a", ""}, "node ID"},
  };
  for (const auto& row : cases) {
    const absl::Status added = CsiDrivers().Add(row.driver, &node);
    EXPECT_EQ(added.ok(), row.error.empty()) << row.driver.name << ": " << added;
    EXPECT_THAT(std::string(added.message()), testing::HasSubstr(row.error));
  }
}

TEST(CsiDrivers, TwoDriversMayNotDisagreeOnTopology) {
  CsiDrivers drivers;
  ASSERT_TRUE(drivers.Add({"a", "id", {{"zone", "1"}}}, nullptr).ok());
  EXPECT_FALSE(drivers.Add({"b", "id", {{"zone", "2"}}}, nullptr).ok());
}

TEST(CsiDrivers, DriversOfAnEarlierProcessStayUntilAllAreKnown) {
  CsiDrivers drivers;
  api::ObjectMeta node;
  (*node.mutable_annotations())[kNodeIds] = R"({"old":"1"})";
  api::CsiNodeSpec spec;
  spec.add_drivers()->set_name("old");
  ASSERT_TRUE(drivers.Add({"new", "2"}, nullptr).ok());
  drivers.ApplyTo(node);
  EXPECT_TRUE(drivers.ApplyTo(spec));
  EXPECT_EQ(node.annotations().at(kNodeIds), R"({"old":"1","new":"2"})");
  EXPECT_EQ(spec.drivers_size(), 2);

  drivers.AllKnown();
  drivers.ApplyTo(node);
  EXPECT_TRUE(drivers.ApplyTo(spec));
  EXPECT_EQ(node.annotations().at(kNodeIds), R"({"new":"2"})");
  EXPECT_EQ(spec.drivers_size(), 1);
}

TEST(CsiDrivers, AChangedEntryIsDroppedAndThenAdded) {
  CsiDrivers drivers;
  api::CsiNodeSpec spec;
  spec.add_drivers()->set_name("a");
  ASSERT_TRUE(drivers.Add({"a", "id"}, nullptr).ok());
  EXPECT_TRUE(drivers.ApplyTo(spec));
  EXPECT_EQ(spec.drivers_size(), 0);
  EXPECT_TRUE(drivers.ApplyTo(spec));
  EXPECT_EQ(spec.drivers(0).node_id(), "id");
  EXPECT_FALSE(drivers.ApplyTo(spec));
}

}  // namespace
}  // namespace mooring::nodestatus
