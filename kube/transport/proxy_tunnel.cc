#include "kube/transport/proxy_tunnel.h"

#include <array>
#include <cstdint>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/net/ip.h"
#include "base/util/text.h"
#include "base/util/try.h"

namespace mooring::kube {
namespace {

constexpr size_t kMaxReplySize = size_t{16} << 10;
constexpr size_t kMaxQuotedText = 100;

// From RFC 1928 and, for the login, RFC 1929.
constexpr char kSocksVersion = 5;
constexpr char kLoginVersion = 1;
constexpr char kNoLogin = 0;
constexpr char kPasswordLogin = 2;
constexpr char kConnect = 1;
constexpr char kIpv4 = 1;
constexpr char kName = 3;
constexpr char kIpv6 = 4;
constexpr size_t kMaxSocksField = 255;
constexpr std::array kSocksReplies = {
    "succeeded",           "general failure",       "not allowed",
    "network unreachable", "host unreachable",      "connection refused",
    "TTL expired",         "command not supported", "address not supported"};

std::string WithLength(const std::string& text) { return static_cast<char>(text.size()) + text; }

class Tunnel final : public ByteStream {
 public:
  Tunnel(std::unique_ptr<ByteStream> below, base::Url proxy, std::string host, int port)
      : below_(std::move(below)), proxy_(std::move(proxy)), host_(std::move(host)), port_(port) {
    if (!absl::StartsWith(proxy_.scheme, "socks5")) {
      Send(HttpConnect(), &Tunnel::OnHttpReply);
    } else if (proxy_.user.empty()) {
      Send({kSocksVersion, 1, kNoLogin}, &Tunnel::OnSocksMethod);
    } else {
      Send({kSocksVersion, 2, kNoLogin, kPasswordLogin}, &Tunnel::OnSocksMethod);
    }
  }

  absl::StatusOr<size_t> Read(absl::Span<char> buffer) override {
    if (const absl::Status status = Negotiate(); !status.ok()) {
      return absl::UnavailableError(
          absl::StrCat("proxy ", proxy_.ToString(), ": ", status.message()));
    }
    return expect_ == nullptr ? below_->Read(buffer) : 0;
  }

  void Write(absl::string_view bytes) override {
    if (expect_ == nullptr) return below_->Write(bytes);
    early_.append(bytes.data(), bytes.size());
  }

  void WhenReadable(std::function<void()> ready) override {
    below_->WhenReadable(std::move(ready));
  }

  base::MonoTime last_received() const override { return below_->last_received(); }

 private:
  // A step of the negotiation. It does nothing until reply_ holds a complete message.
  using Step = absl::Status (Tunnel::*)();

  // A TLS server never speaks first, so every byte that is read here comes from the proxy.
  absl::Status Negotiate() {
    while (expect_ != nullptr) {
      std::array<char, 1024> buffer{};
      MOORING_ASSIGN(const size_t size, below_->Read(absl::MakeSpan(buffer)));
      if (size == 0) break;
      reply_.append(buffer.data(), size);
      if (reply_.size() > kMaxReplySize) return absl::UnavailableError("its reply is over 16 KiB");
      MOORING_TRY((this->*expect_)());
    }
    return absl::OkStatus();
  }

  void Send(const std::string& message, Step expect) {
    reply_.clear();
    expect_ = expect;
    below_->Write(message);
  }

  absl::Status Open() {
    Send(std::exchange(early_, {}), nullptr);
    return absl::OkStatus();
  }

  std::string HttpConnect() const {
    const std::string target = base::JoinHostPort(host_, port_);
    std::string request = absl::StrCat("CONNECT ", target, " HTTP/1.1\r\nHost: ", target, "\r\n");
    if (!proxy_.user.empty()) {
      absl::StrAppend(&request, "Proxy-Authorization: Basic ",
                      absl::Base64Escape(proxy_.user + ":" + proxy_.password), "\r\n");
    }
    return request + "\r\n";
  }

  absl::Status OnHttpReply() {
    if (!absl::StrContains(reply_, "\r\n\r\n")) return absl::OkStatus();
    const std::string line = reply_.substr(0, reply_.find('\r'));
    if (absl::StartsWith(line, "HTTP/1.1 2") || absl::StartsWith(line, "HTTP/1.0 2")) return Open();
    return absl::UnavailableError("it answered " + base::Printable(line.substr(0, kMaxQuotedText)));
  }

  absl::Status OnSocksMethod() {
    if (reply_.size() < 2) return absl::OkStatus();
    if (reply_[0] != kSocksVersion) return absl::UnavailableError("it does not speak SOCKS 5");
    if (reply_[1] == kNoLogin) return SocksConnect();
    if (reply_[1] != kPasswordLogin || proxy_.user.empty()) {
      return absl::UnavailableError("it wants a login that its URL does not have");
    }
    if (proxy_.user.size() > kMaxSocksField || proxy_.password.size() > kMaxSocksField) {
      return absl::UnavailableError("the user or the password is over 255 bytes");
    }
    Send(kLoginVersion + WithLength(proxy_.user) + WithLength(proxy_.password),
         &Tunnel::OnSocksLogin);
    return absl::OkStatus();
  }

  absl::Status OnSocksLogin() {
    if (reply_.size() < 2) return absl::OkStatus();
    return reply_[1] == 0 ? SocksConnect() : absl::UnavailableError("it refused the login");
  }

  absl::Status SocksConnect() {
    if (host_.size() > kMaxSocksField) return absl::UnavailableError("the host is over 255 bytes");
    std::string request{kSocksVersion, kConnect, 0};
    const auto ip = base::IpAddress::Parse(host_);
    request += ip ? (ip->is_v4() ? kIpv4 : kIpv6) + ip->bytes() : kName + WithLength(host_);
    request += {static_cast<char>(port_ >> 8), static_cast<char>(port_)};
    Send(request, &Tunnel::OnSocksReply);
    return absl::OkStatus();
  }

  // The reply holds a version, a code, a zero, an address type, an address and a port.
  absl::Status OnSocksReply() {
    if (reply_.size() < 5) return absl::OkStatus();
    if (const auto code = static_cast<uint8_t>(reply_[1]); code != 0) {
      return absl::UnavailableError(absl::StrCat(
          "it answered: ", code < kSocksReplies.size() ? kSocksReplies[code] : "an unknown error"));
    }
    size_t address_size = reply_[3] == kIpv4 ? 4 : 16;
    if (reply_[3] == kName) address_size = 1 + static_cast<uint8_t>(reply_[4]);
    return reply_.size() < 4 + address_size + 2 ? absl::OkStatus() : Open();
  }

  const std::unique_ptr<ByteStream> below_;
  const base::Url proxy_;
  const std::string host_;
  const int port_;
  Step expect_ = nullptr;  // Null once the tunnel is open.
  std::string reply_;
  std::string early_;  // Bytes that were written before the tunnel was open.
};

}  // namespace

std::unique_ptr<ByteStream> OpenTunnel(std::unique_ptr<ByteStream> below, base::Url proxy,
                                       std::string host, int port) {
  return std::make_unique<Tunnel>(std::move(below), std::move(proxy), std::move(host), port);
}

}  // namespace mooring::kube
