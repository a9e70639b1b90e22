#include "kube/transport/http2_transport.h"

#include <netdb.h>

#include <array>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/net/ip.h"
#include "base/net/url.h"
#include "base/util/try.h"
#include "kube/transport/http2_connection.h"
#include "kube/transport/proxy_tunnel.h"
#include "kube/transport/tcp_stream.h"
#include "kube/transport/tls_stream.h"

namespace mooring::kube {
namespace {

using Addresses = absl::StatusOr<std::vector<std::string>>;
using Connected = std::function<void(absl::StatusOr<std::unique_ptr<Connection>>)>;

// Blocks.
Addresses LookUp(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return absl::UnavailableError(absl::StrCat("looking up ", host, ": ", gai_strerror(error)));
  }
  std::vector<std::string> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      addresses.emplace_back(text.data());
    }
  }
  freeaddrinfo(found);
  return addresses;
}

// The first that is set and not empty, as in Go.
std::string FromEnvironment(const char* upper_case, const char* lower_case) {
  for (const char* name : {upper_case, lower_case}) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets any.
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

// Stacks the layers of one connection, and sees their handshakes through.
class Attempt {
 public:
  Attempt(base::RealLoop& loop, TlsClient& tls, Dial dial, Connected done)
      : loop_(loop), tls_(tls), dial_(std::move(dial)), done_(std::move(done)) {
    step_ = loop_.After(absl::ZeroDuration(), [this] { Begin(); });
  }

 private:
  void Begin() {
    if (dial_.proxy_url.empty()) return Secure(ConnectTcp(loop_, {dial_.address}, dial_.port));
    const absl::StatusOr<base::Url> proxy = base::ParseUrl(dial_.proxy_url, "http");
    if (!proxy.ok()) return FailProxy(proxy.status());
    step_ = base::Compute(
        loop_, [host = proxy->host] { return LookUp(host); },
        [this, proxy = *proxy](Addresses addresses) {
          if (!addresses.ok()) return FailProxy(addresses.status());
          Tunnel(proxy, *std::move(addresses));
        });
  }

  void Tunnel(const base::Url& proxy, std::vector<std::string> addresses) {
    std::unique_ptr<ByteStream> stream = ConnectTcp(loop_, std::move(addresses), proxy.port);
    if (proxy.scheme == "https") {
      // client-go, too, holds the proxy to the cluster's CA. It has no use for our certificate.
      auto secured = tls_.Start(std::move(stream), {.server_name = proxy.host,
                                                    .ca_pem = dial_.ca_pem,
                                                    .verify = !dial_.insecure_skip_tls_verify});
      if (!secured.ok()) return FailProxy(secured.status());
      stream = *std::move(secured);
    }
    Secure(OpenTunnel(std::move(stream), proxy, dial_.host, dial_.port));
  }

  void Secure(std::unique_ptr<ByteStream> below) {
    auto stream = tls_.Start(std::move(below), {.server_name = dial_.server_name,
                                                .ca_pem = dial_.ca_pem,
                                                .verify = !dial_.insecure_skip_tls_verify,
                                                .http2 = true,
                                                .pair = dial_.pair});
    if (!stream.ok()) return Finish(stream.status());
    stream_ = *std::move(stream);
    Handshake();
  }

  void Handshake() {
    const absl::StatusOr<bool> over = stream_->Handshake();
    if (!over.ok()) return Finish(over.status());
    if (!*over) return stream_->WhenReadable([this] { Handshake(); });
    Finish(StartHttp2(loop_, std::move(stream_), base::JoinHostPort(dial_.host, dial_.port)));
  }

  void FailProxy(const absl::Status& status) {
    Finish(absl::UnavailableError(absl::StrCat("proxy: ", status.message())));
  }

  // The callback may destroy the attempt.
  void Finish(absl::StatusOr<std::unique_ptr<Connection>> result) {
    stream_.reset();
    std::exchange(done_, nullptr)(std::move(result));
  }

  base::RealLoop& loop_;
  TlsClient& tls_;
  const Dial dial_;
  Connected done_;
  std::unique_ptr<TlsStream> stream_;
  base::Handle step_;
};

class Http2Transport final : public Transport {
 public:
  explicit Http2Transport(base::RealLoop& loop) : loop_(loop) {}

  base::Handle Resolve(const std::string& host, std::function<void(Addresses)> done) override {
    return base::Compute(loop_, [host] { return LookUp(host); }, std::move(done));
  }

  std::string ProxyFor(const std::string& host, int port) override {
    return base::BypassesProxy(no_proxy_, host, port) ? "" : proxy_;
  }

  base::Handle Connect(Dial dial, Connected done) override {
    return base::Handle::Own(
        std::make_unique<Attempt>(loop_, tls_, std::move(dial), std::move(done)));
  }

 private:
  base::RealLoop& loop_;
  const std::string proxy_ = FromEnvironment("HTTPS_PROXY", "https_proxy");
  const std::string no_proxy_ = FromEnvironment("NO_PROXY", "no_proxy");
  TlsClient tls_;
};

}  // namespace

std::unique_ptr<Transport> NewHttp2Transport(base::RealLoop& loop) {
  return std::make_unique<Http2Transport>(loop);
}

}  // namespace mooring::kube
