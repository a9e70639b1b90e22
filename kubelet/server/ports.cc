#include "kubelet/server/ports.h"

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/env/watchdog.h"
#include "base/fs/files.h"
#include "base/http/http_server.h"
#include "base/tls/server_tls.h"
#include "base/util/try.h"
#include "kubelet/server/handlers.h"

namespace mooring::kubelet {
namespace {

using base::HttpServer;

constexpr size_t kSecureConnections = 1024;
constexpr size_t kPlainConnections = 256;
// Together the ports may take five eighths of the descriptors, which leaves the node the rest.
constexpr double kSecureDescriptorShare = 0.25;
constexpr double kPlainDescriptorShare = 0.0625;
constexpr absl::Duration kAcceptFailureLimit = absl::Seconds(3);

absl::StatusOr<bssl::UniquePtr<SSL_CTX>> NewTlsContext(const Options& options,
                                                       const base::Logger& log) {
  return base::NewServerContext({.min_version = options.tls_min_version,
                                 .cipher_suites = options.tls_cipher_suites,
                                 .curves = options.tls_curve_preferences},
                                log);
}

class BoundPorts final : public Ports {
 public:
  BoundPorts(std::shared_ptr<ClientCa> client_ca, base::RealLoop* shared_thread)
      : client_ca_(std::move(client_ca)), shared_thread_(shared_thread) {}

  absl::Status Open(const Options& options, const base::Logger& log) {
    if (options.enable_server) {
      MOORING_ASSIGN(std::shared_ptr<SSL_CTX> tls, NewTlsContext(options, log));
      MOORING_TRY(Bind(PortKind::kSecure, "--port",
                       {.address = options.address,
                        .port = options.port,
                        .tls = std::move(tls),
                        .log = log,
                        .max_connections = kSecureConnections,
                        .descriptor_share = kSecureDescriptorShare}));
    }
    const auto plain = [&](const std::string& address, int port) {
      return HttpServer::Options{.address = address,
                                 .port = port,
                                 .log = log,
                                 .max_connections = kPlainConnections,
                                 .descriptor_share = kPlainDescriptorShare};
    };
    if (options.healthz_port != 0) {
      MOORING_TRY(Bind(PortKind::kHealthz, "--healthz-port",
                       plain(options.healthz_bind_address, options.healthz_port)));
    }
    if (options.read_only_port != 0) {
      MOORING_TRY(Bind(PortKind::kReadOnly, "--read-only-port",
                       plain(options.address, options.read_only_port)));
      log.Warning(
          "The read-only port shows this node's pods to anyone who can reach it; `mooring pods` "
          "needs no such port",
          {{"port", options.read_only_port}});
    }
    return absl::OkStatus();
  }

  ~BoundPorts() override {
    if (loop_ == nullptr) return;
    loop_->Run([this] { following_.clear(); });
    servers_.clear();
    // The loop runs tasks in order, so this comes after all that the servers have posted.
    loop_->Run([this] {
      handlers_.reset();
      accepting_.clear();
    });
  }

  bool any() const override { return !servers_.empty(); }
  int port() const override { return secure_port_; }

  void Serve(const ServedNode& node, EmbedderRoutes routes) override {
    loop_ = &node.loop;
    handlers_ = std::make_unique<Handlers>(node, std::move(routes));
    if (secure_port_ != 0) {
      if (node.serving_certificate != nullptr) FollowCertificate(*node.serving_certificate);
      accepts_certificates_ = !node.options.client_ca_file.empty();
      if (accepts_certificates_) {
        following_.push_back(client_ca_->Follow(node.env, node.options.client_ca_file));
      }
    }
    for (const auto& [kind, server] : servers_) {
      server->Serve({.route = [this, kind](auto request) { Forward(kind, std::move(request)); },
                     .authenticated =
                         [this](const base::Peer& peer) {
                           const auto certificate = VerifyCertificate(peer);
                           return certificate && certificate->ok();
                         },
                     .accepting = WatchAccepting(node.env, kind, server->port())});
    }
  }

 private:
  absl::Status Bind(PortKind kind, absl::string_view flag, HttpServer::Options options) {
    options.shared_thread = shared_thread_;
    absl::StatusOr<std::unique_ptr<HttpServer>> server = HttpServer::Listen(std::move(options));
    if (!server.ok()) return base::Within(flag, server.status());
    if (kind == PortKind::kSecure) secure_port_ = (*server)->port();
    servers_[kind] = *std::move(server);
    return absl::OkStatus();
  }

  void FollowCertificate(const certmgr::CertificateSlot& serving) {
    const auto use = [&server = *servers_.at(PortKind::kSecure), &serving] {
      server.SetCertificate(serving.usable() ? serving.signing_pair() : nullptr);
    };
    use();
    following_.push_back(serving.Subscribe(use));
  }

  std::function<void(absl::Status)> WatchAccepting(base::Env& env, PortKind kind, int port) {
    const std::string name = absl::StrCat("port ", port);
    const Wait wait{
        .reason = base::Reason("PortNotServing"),
        .message = name + " is not serving",
        .remedy = "raise the limit on open files (LimitNOFILE in the systemd unit, or ulimit -n)"};
    base::Watchdog& watchdog = accepting_.try_emplace(kind, env, name, wait).first->second;
    return [this, &watchdog](const absl::Status& status) {
      loop_->Post([&watchdog, status] {
        if (status.ok()) return watchdog.Satisfy();
        watchdog.Expect(kAcceptFailureLimit);
        watchdog.NoteError(status);
      });
    };
  }

  // This runs on a server's thread, so that checking a stranger's signatures delays no heartbeat.
  std::optional<absl::StatusOr<base::Names>> VerifyCertificate(const base::Peer& peer) const {
    if (!accepts_certificates_ || peer.chain.empty()) return std::nullopt;
    return client_ca_->Verify(peer.chain, loop_->Now());
  }

  // Passes a request from a server's thread to the loop.
  void Forward(PortKind kind, Handlers::Request request) {
    request->OnAbandoned([this, weak = std::weak_ptr(request)] {
      loop_->Post([this, weak] { handlers_->Abandon(weak); });
    });
    loop_->Post([this, kind, request, certificate = VerifyCertificate(request->peer())] {
      handlers_->Serve(kind, request, certificate);
    });
  }

  const std::shared_ptr<ClientCa> client_ca_;
  base::RealLoop* const shared_thread_;
  std::map<PortKind, std::unique_ptr<HttpServer>> servers_;
  int secure_port_ = 0;
  // Serve sets these two before any server can read them.
  base::RealLoop* loop_ = nullptr;
  bool accepts_certificates_ = false;
  // These are used on the loop.
  std::unique_ptr<Handlers> handlers_;
  std::map<PortKind, base::Watchdog> accepting_;
  std::vector<base::Handle> following_;
};

}  // namespace

absl::Status Ports::Check(const Options& options, ClientCa& client_ca) {
  if (!options.enable_server) return absl::OkStatus();
  MOORING_TRY(NewTlsContext(options, {}).status());
  if (options.client_ca_file.empty()) return absl::OkStatus();
  const absl::Status read =
      client_ca.Trust(base::RealFiles()->Read(options.client_ca_file)).status();
  if (read.ok()) return read;
  return base::Within(
      "authentication.x509.clientCAFile (--client-ca-file) " + options.client_ca_file, read);
}

absl::StatusOr<std::unique_ptr<Ports>> Ports::Listen(const Options& options,
                                                     std::shared_ptr<ClientCa> client_ca,
                                                     const base::Logger& log,
                                                     base::RealLoop* shared_thread) {
  auto ports = std::make_unique<BoundPorts>(std::move(client_ca), shared_thread);
  MOORING_TRY(ports->Open(options, log));
  return ports;
}

}  // namespace mooring::kubelet
