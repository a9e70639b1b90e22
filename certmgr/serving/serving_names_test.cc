#include "certmgr/serving/serving_names.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::certmgr {
namespace {

TEST(NamesOf, SortsAddressesByWhatTheyAreAndDropsTheRest) {
  api::Node node;
  node.mutable_metadata()->set_name("n");
  for (const auto& [type, address] : {std::pair("InternalIP", "2001:DB8:0::1"),
                                      {"ExternalIP", "192.0.2.1"},
                                      {"Hostname", "192.0.2.1"},
                                      {"InternalDNS", "b.example"},
                                      {"ExternalDNS", "a.example"},
                                      {"InternalIP", "not-an-ip"},
                                      {"Hostname", ""},
                                      {"Other", "c.example"}}) {
    api::NodeAddress& added = *node.mutable_status()->add_addresses();
    added.set_type(type);
    added.set_address(address);
  }
  const base::Names names = NamesOf(node);
  EXPECT_EQ(names.common_name, "system:node:n");
  EXPECT_THAT(names.ip_addresses, testing::ElementsAre("192.0.2.1", "2001:db8::1"));
  EXPECT_THAT(names.dns_names, testing::ElementsAre("a.example", "b.example"));
}

}  // namespace
}  // namespace mooring::certmgr
