#include "kube/transport/real_transport.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <initializer_list>
#include <list>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/fs/files.h"
#include "base/net/ip.h"
#include "base/net/url.h"
#include "base/pki/trust_bundle.h"
#include "base/util/try.h"
#include "kube/transport/http1_connection.h"
#include "kube/transport/http2_connection.h"
#include "kube/transport/proxy_tunnel.h"
#include "kube/transport/single_flight.h"
#include "kube/transport/tcp_stream.h"
#include "kube/transport/tls_stream.h"

namespace mooring::kube {
namespace {

using Addresses = absl::StatusOr<std::vector<std::string>>;
using Roots = absl::StatusOr<std::shared_ptr<const base::TrustBundle>>;
using Connected = std::function<void(absl::StatusOr<std::unique_ptr<Connection>>)>;

constexpr size_t kMaxCachedBundles = 8;
// kube-apiserver allows a handshake 32 s.
constexpr absl::Duration kSpareLifetime = absl::Seconds(20);

// Blocks, and cannot be cancelled.
Addresses LookUpHost(const std::string& host) {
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

// Returns the first of the variables that is set and not empty, as Go does.
std::string FromEnvironment(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets any.
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

// Parses CA bundles. Connections that trust the same CAs share one parsed copy of them.
class RootCache {
 public:
  explicit RootCache(base::Loop& loop) : loop_(loop), system_reads_(loop) {}

  // An empty `ca_pem` means the system's CAs.
  base::Handle Get(const std::string& ca_pem, std::function<void(const Roots&)> done) {
    const auto remember = [this, ca_pem, done = std::move(done)](const Roots& roots) {
      if (bundles_.size() == kMaxCachedBundles) bundles_.clear();
      if (roots.ok()) bundles_[ca_pem] = *roots;
      done(roots);
    };
    const auto cached = bundles_.find(ca_pem);
    if (cached == bundles_.end() && ca_pem.empty()) {
      return system_reads_.Run(
          "", [] { return base::TrustBundle::System(*base::RealFiles()); }, remember);
    }
    const Roots roots =
        cached == bundles_.end() ? base::TrustBundle::Parse(ca_pem) : Roots(cached->second);
    return loop_.After(absl::ZeroDuration(), [remember, roots] { remember(roots); });
  }

 private:
  base::Loop& loop_;
  SingleFlight<Roots> system_reads_;
  std::map<std::string, std::shared_ptr<const base::TrustBundle>> bundles_;
};

// What all the attempts of one transport share.
struct Shared {
  base::RealLoop& loop;
  Transport& transport;
  bool index_headers;
  RootCache roots{loop};
};

// Builds one connection layer by layer: TCP, any proxy's TLS and tunnel, TLS, and then HTTP.
class Attempt {
 public:
  // A `spare` does not get as far as a connection unless it is continued.
  Attempt(Shared& shared, Dial dial, bool spare, Connected done)
      : shared_(shared), dial_(std::move(dial)), spare_(spare), done_(std::move(done)) {
    if (dial_.insecure_skip_tls_verify) {
      step_ = loop_.After(absl::ZeroDuration(), [this] { Begin(); });
      return;
    }
    if (dial_.ca_pem.empty()) ReportProgress("the system's CA certificates to be read");
    step_ = shared.roots.Get(dial_.ca_pem, [this](const Roots& found) {
      if (!found.ok()) {
        return Finish(absl::PermissionDeniedError(
            absl::StrCat("the CA is unusable: ", found.status().message())));
      }
      roots_ = *found;
      Begin();
    });
  }

  bool CanContinueAs(const Dial& dial) const {
    const auto server = [](const Dial& of) {
      return std::tie(of.host, of.port, of.address, of.proxy_url, of.server_name, of.ca_pem,
                      of.insecure_skip_tls_verify);
    };
    return stream_ && server(dial) == server(dial_);
  }

  void ContinueAs(Dial dial, Connected done) {
    dial_ = std::move(dial);
    done_ = std::move(done);
    spare_ = false;
    if (dial_.continued) dial_.continued(paused_at_.value_or(loop_.Mono()) - started_);
    stream_->WhenReadable(nullptr);
    step_ = loop_.After(absl::ZeroDuration(), [this] {
      const absl::Status supplied = stream_->SupplyPair(dial_.pair);
      supplied.ok() ? Handshake() : Finish(supplied);
    });
  }

 private:
  void Begin() {
    ReportProgress("the TCP handshake");
    if (dial_.proxy_url.empty()) return Secure(ConnectTcp(loop_, {dial_.address}, dial_.port));
    const absl::StatusOr<base::Url> proxy = base::ParseUrl(dial_.proxy_url, "http");
    if (!proxy.ok()) return FailProxy(proxy.status());
    ReportProgress("the look-up of the proxy's name, " + proxy->host);
    step_ = shared_.transport.Resolve(proxy->host, [this, proxy = *proxy](Addresses addresses) {
      if (!addresses.ok()) return FailProxy(addresses.status());
      ReportProgress("the TCP handshake with the proxy");
      Tunnel(proxy, *std::move(addresses));
    });
  }

  void Tunnel(const base::Url& proxy, std::vector<std::string> addresses) {
    std::unique_ptr<ByteStream> stream = ConnectTcp(loop_, std::move(addresses), proxy.port);
    if (proxy.scheme == "https") {
      // As in client-go, the cluster's CA verifies the proxy. The proxy gets no client certificate.
      auto secured = StartTls(std::move(stream), TlsOptions(proxy.host));
      if (!secured.ok()) return FailProxy(secured.status());
      stream = *std::move(secured);
    }
    Secure(OpenTunnel(std::move(stream), proxy, dial_.host, dial_.port));
  }

  void Secure(std::unique_ptr<ByteStream> below) {
    base::TlsClientOptions options = TlsOptions(dial_.server_name);
    options.alpn = {"h2", "http/1.1"};
    // client-go has this switch, for middleboxes that break HTTP/2.
    if (!FromEnvironment({"DISABLE_HTTP2"}).empty()) options.alpn = {"http/1.1"};
    options.pair = dial_.pair;
    options.pair_comes_later = spare_;
    auto stream = StartTls(std::move(below), options);
    if (!stream.ok()) return Finish(stream.status());
    stream_ = *std::move(stream);
    Handshake();
  }

  base::TlsClientOptions TlsOptions(const std::string& server_name) const {
    return {.server_name = server_name,
            .roots = roots_,
            .verify = !dial_.insecure_skip_tls_verify,
            .now = loop_.Now()};
  }

  void Handshake() {
    const absl::StatusOr<bool> over = stream_->Handshake();
    if (!over.ok()) return Finish(over.status());
    if (spare_ && (*over || paused_at_)) return Finish(absl::AbortedError("it is of no use"));
    if (*over) return StartHttp();
    // The server has no more to say during the pause, so a wake-up means that it has given up.
    if (stream_->awaits_pair()) paused_at_ = loop_.Mono();
    if (base::SignatureWork work = stream_->TakeSignatureWork()) return Sign(std::move(work));
    if (stream_->last_received() != last_received_) {
      last_received_ = stream_->last_received();
      ReportProgress(dial_.proxy_url.empty() ? "the TLS handshake"
                                             : "the proxy's tunnel or the TLS handshake");
    }
    stream_->WhenReadable([this] { Handshake(); });
  }

  void Sign(base::SignatureWork work) {
    ReportProgress(kSigningStep);
    step_ = base::Compute(loop_, std::move(work), [this](absl::StatusOr<std::string> signature) {
      if (!signature.ok())
        return Finish(absl::FailedPreconditionError(signature.status().message()));
      stream_->SupplySignature(*std::move(signature));
      Handshake();
    });
  }

  void StartHttp() {
    const std::string authority = base::JoinHostPort(dial_.host, dial_.port);
    if (!stream_->negotiated_http2())
      return Finish(StartHttp1(loop_, std::move(stream_), authority));
    Finish(StartHttp2(loop_, std::move(stream_), authority, shared_.index_headers));
  }

  void ReportProgress(absl::string_view step) const {
    if (dial_.progress) dial_.progress(step);
  }

  void FailProxy(const absl::Status& status) {
    Finish(absl::UnavailableError(absl::StrCat("proxy: ", status.message())));
  }

  // The callback may destroy the attempt.
  void Finish(absl::StatusOr<std::unique_ptr<Connection>> result) {
    stream_.reset();
    const Connected done = std::move(done_);
    done(std::move(result));
  }

  const Shared& shared_;
  base::RealLoop& loop_ = shared_.loop;
  Dial dial_;
  bool spare_;
  Connected done_;
  const base::MonoTime started_ = loop_.Mono();
  std::optional<base::MonoTime> paused_at_;
  std::shared_ptr<const base::TrustBundle> roots_;
  std::unique_ptr<TlsStream> stream_;
  base::MonoTime last_received_;
  base::Handle step_;
};

class RealTransport final : public Transport {
 public:
  RealTransport(base::RealLoop& loop, bool index_headers)
      : shared_{loop, *this, index_headers}, look_ups_(loop) {}

  base::Handle Resolve(const std::string& host, std::function<void(Addresses)> done) override {
    return look_ups_.Run(host, [host] { return LookUpHost(host); }, std::move(done));
  }

  std::string ProxyFor(const std::string& host, int port) override {
    return base::BypassesProxy(no_proxy_, host, port) ? "" : proxy_;
  }

  base::Handle Connect(Dial dial, Connected done) override {
    const auto spare = std::ranges::find_if(
        spares_, [&](const Spare& other) { return other.attempt->CanContinueAs(dial); });
    if (dial.pair && spare != spares_.end()) {
      std::unique_ptr<Attempt> attempt = std::move(spare->attempt);
      spares_.erase(spare);
      attempt->ContinueAs(std::move(dial), std::move(done));
      return base::Handle::Own(std::move(attempt));
    }
    auto attempt = std::make_unique<Attempt>(shared_, dial, false, std::move(done));
    if (dial.with_spare) AddSpare(std::move(dial));
    return base::Handle::Own(std::move(attempt));
  }

 private:
  struct Spare {
    std::unique_ptr<Attempt> attempt;
    base::Handle expiry;
  };

  void AddSpare(Dial dial) {
    dial.pair = nullptr;
    dial.progress = nullptr;
    dial.continued = nullptr;
    const auto spare = spares_.emplace(spares_.end());
    spare->attempt = std::make_unique<Attempt>(
        shared_, std::move(dial), true, [this, spare](const auto&) { spares_.erase(spare); });
    spare->expiry = shared_.loop.After(kSpareLifetime, [this, spare] { spares_.erase(spare); });
  }

  Shared shared_;
  const std::string proxy_ = FromEnvironment({"HTTPS_PROXY", "https_proxy"});
  const std::string no_proxy_ = FromEnvironment({"NO_PROXY", "no_proxy"});
  SingleFlight<Addresses> look_ups_;
  std::list<Spare> spares_;
};

}  // namespace

std::unique_ptr<Transport> NewRealTransport(base::RealLoop& loop, bool index_headers) {
  return std::make_unique<RealTransport>(loop, index_headers);
}

}  // namespace mooring::kube
