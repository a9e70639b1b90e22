#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nodestatus/config/checks.h"
#include "nodestatus/machine/addresses.h"
#include "nodestatus/machine/testing/fake_host.h"

namespace mooring::nodestatus {
namespace {

class Addresses : public testing::Test {
 protected:
  Addresses() {
    sim::PutHostFiles(disk_);
    host_.SetAddresses({"192.0.2.10", "192.0.2.11", "2001:db8::1"});
  }
  std::string Find(const std::vector<std::string>& node_ips) {
    const auto found =
        FindAddresses(disk_, host_, {.node_name = "n", .node_ips = ParseNodeIps(node_ips).value()});
    if (!found.ok()) return std::string(found.status().message());
    return absl::StrJoin(*found, " ",
                         [](std::string* out, const Address& address) { *out += address.address; });
  }

  sim::SimLoop loop_;
  sim::SimDisk disk_{loop_};
  sim::FakeHost host_;
};

TEST_F(Addresses, ComeFromTheFlagThenTheNameThenTheDefaultRoute) {
  EXPECT_EQ(Find({}), "192.0.2.10 n");
  host_.dns["n"] = {*base::IpAddress::Parse("127.0.1.1"), *base::IpAddress::Parse("192.0.2.11")};
  EXPECT_EQ(Find({}), "192.0.2.11 n");
  EXPECT_EQ(Find({"2001:db8::1", "192.0.2.10"}), "2001:db8::1 192.0.2.10 n");
}

TEST_F(Addresses, OneThatTheMachineLacksIsNamed) {
  EXPECT_THAT(Find({"192.0.2.99"}),
              testing::AllOf(testing::HasSubstr("192.0.2.99"), testing::Ne("192.0.2.99 n")));
  EXPECT_FALSE(ParseNodeIps({"192.0.2.1", "192.0.2.2"}).ok());
}

}  // namespace
}  // namespace mooring::nodestatus
