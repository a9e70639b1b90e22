#include "base/net/url.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

TEST(Url, IsTakenApartAndPrintsWithoutItsPassword) {
  const Url url = ParseUrl("socks5://me:p%40ss@[::1]:1081/", "http").value();
  EXPECT_EQ(url.password, "p@ss");
  EXPECT_EQ(url.ToString(), "socks5://[::1]:1081");
  EXPECT_EQ(ParseUrl("host/prefix/", "https").value().port, 443);
  for (const char* text : {"", "https://", "https://h:99999", "https://a b", "ftp://h"})
    EXPECT_FALSE(ParseUrl(text, "https").ok()) << text;
}

TEST(Url, NoProxyIsReadAsGoReadsIt) {
  const char* list = "example.com, .sub.test, 10.0.0.0/8, port.test:6443";
  for (const char* host :
       {"example.com", "a.example.com", "a.sub.test", "10.1.2.3", "port.test", "127.0.0.1"})
    EXPECT_TRUE(BypassesProxy(list, host, 6443)) << host;
  for (const char* host : {"badexample.com", "sub.test", "11.1.2.3", "port.test"})
    EXPECT_FALSE(BypassesProxy(list, host, 443)) << host;
}

}  // namespace
}  // namespace mooring::base
