#include "kube/transport/proxy_tunnel.h"

#include <array>
#include <memory>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kube/transport/testing/fake_peer.h"

namespace mooring::kube {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using testing::Not;

class ProxyTunnel : public testing::Test {
 protected:
  void Open(const char* url) {
    tunnel = OpenTunnel(proxy.NewStream(), base::ParseUrl(url, "http").value(), "api", 443);
    tunnel->Write("hello");
  }

  // Sends the bytes one at a time. Returns the tunnel's error, or else what it then wrote.
  std::string Answer(const std::string& bytes) {
    std::array<char, 16> buffer{};
    for (const char byte : bytes) {
      proxy.Send({byte});
      const absl::Status status = tunnel->Read(absl::MakeSpan(buffer)).status();
      if (!status.ok()) return std::string(status.message());
    }
    return proxy.Take();
  }

  sim::FakePeer proxy;
  std::unique_ptr<ByteStream> tunnel;
};

TEST_F(ProxyTunnel, ConnectSendsTheLoginAndHoldsBackDataUntilTheTunnelIsOpen) {
  Open("http://u:p@proxy");
  EXPECT_EQ(proxy.Take(),
            "CONNECT api:443 HTTP/1.1\r\nHost: api:443\r\nProxy-Authorization: Basic dTpw\r\n\r\n");
  EXPECT_EQ(Answer("HTTP/1.1 200 OK\r\nVia: x\r\n\r\n"), "hello");
}

TEST_F(ProxyTunnel, ARefusalNamesTheProxyButNotThePassword) {
  Open("http://u:hush@proxy");
  const std::string error = Answer("HTTP/1.1 407 Login\r\n\r\n");
  EXPECT_THAT(error, HasSubstr("proxy http://proxy:80: it answered HTTP/1.1 407"));
  EXPECT_THAT(error, Not(HasSubstr("hush")));
}

TEST_F(ProxyTunnel, AnEndlessReplyIsRefused) {
  Open("http://proxy");
  EXPECT_THAT(Answer(std::string(17'000, 'x')), HasSubstr("over 16 KiB"));
}

TEST_F(ProxyTunnel, SocksLogsInAndAsksForTheHostByName) {
  Open("socks5://u:p@proxy");
  EXPECT_EQ(proxy.Take(), "\5\2\0\2"s);
  EXPECT_EQ(Answer("\5\2"), "\1\1u\1p");
  EXPECT_EQ(Answer("\1\0"s), "\5\1\0\3\3api\1\xbb"s);
  EXPECT_EQ(Answer("\5\0\0\1\0\0\0\0\0\0"s), "hello");
}

TEST_F(ProxyTunnel, SocksFailuresAreExplained) {
  const struct {
    std::string reply;
    const char* error;
  } cases[] = {{"HT", "does not speak SOCKS 5"},
               {"\5\2", "wants a login"},
               {"\5\0\5\5\0\1\0"s, "connection refused"}};
  for (const auto& [reply, error] : cases) {
    Open("socks5://proxy");
    EXPECT_THAT(Answer(reply), HasSubstr(error));
  }
}

}  // namespace
}  // namespace mooring::kube
