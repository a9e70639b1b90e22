#include "kubelet/server/ports.h"

#include <utility>
#include <vector>

#include "base/env/file_follower.h"
#include "base/fs/files.h"
#include "base/http/http_server.h"
#include "base/tls/server_tls.h"
#include "base/util/try.h"
#include "kubelet/server/client_ca.h"
#include "kubelet/server/handlers.h"

namespace mooring::kubelet {
namespace {

using base::HttpServer;

// The plain ports have few honest clients, and all three share the process's limit on open files.
constexpr size_t kPlainConnections = 64;

absl::Status Bind(absl::string_view flag, const HttpServer::Options& options,
                  std::unique_ptr<HttpServer>& server) {
  absl::StatusOr<std::unique_ptr<HttpServer>> bound = HttpServer::Listen(options);
  if (!bound.ok()) {
    return absl::IsInvalidArgument(bound.status()) ? bound.status()
                                                   : base::Within(flag, bound.status());
  }
  server = *std::move(bound);
  return absl::OkStatus();
}

class BoundPorts final : public Ports {
 public:
  absl::Status Open(const Options& options, const base::Logger& log) {
    if (options.enable_server) MOORING_TRY(OpenSecure(options, log));
    const auto plain = [&](const std::string& address, int port) {
      return HttpServer::Options{
          .address = address, .port = port, .log = log, .max_connections = kPlainConnections};
    };
    if (options.healthz_port != 0) {
      MOORING_TRY(Bind("--healthz-port", plain(options.healthz_bind_address, options.healthz_port),
                       healthz_));
    }
    if (options.read_only_port != 0) {
      MOORING_TRY(
          Bind("--read-only-port", plain(options.address, options.read_only_port), read_only_));
      log.Warning(
          "The read-only port shows this node's pods to anyone who can reach it; `mooring pods` "
          "needs no such port",
          {{"port", options.read_only_port}});
    }
    return absl::OkStatus();
  }

  ~BoundPorts() override {
    if (loop_ != nullptr) {
      loop_->Run([this] {
        following_.clear();
        handlers_->Stop();
      });
    }
  }

  int port() const override { return secure_ ? secure_->port() : 0; }

  void Serve(const ServedNode& node, EmbedderRoutes routes) override {
    loop_ = &node.loop;
    handlers_ = std::make_unique<Handlers>(node, client_ca_, std::move(routes));
    if (healthz_)
      healthz_->Serve(
          [this](HttpExchange& exchange, const auto&) { handlers_->ServeLiveness(exchange); });
    if (read_only_) {
      read_only_->Serve(
          [this](HttpExchange& exchange, const auto&) { handlers_->ServeReadOnly(exchange); });
    }
    if (!secure_) return;
    if (node.serving_certificate != nullptr) FollowCertificate(*node.serving_certificate);
    if (!node.options.client_ca_file.empty()) FollowClientCa(node.env, node.options.client_ca_file);
    secure_->Serve([this](HttpExchange& exchange, const auto& peer) {
      handlers_->ServeSecure(exchange, peer);
    });
  }

 private:
  absl::Status OpenSecure(const Options& options, const base::Logger& log) {
    if (!options.client_ca_file.empty()) {
      MOORING_TRY(Trust(base::RealFiles()->Read(options.client_ca_file)));
    }
    return Bind("--port",
                {.address = options.address,
                 .port = options.port,
                 .tls = true,
                 .tls_min_version = options.tls_min_version,
                 .tls_cipher_suites = options.tls_cipher_suites,
                 .log = log},
                secure_);
  }

  absl::Status Trust(const absl::StatusOr<std::string>& pem) {
    MOORING_TRY(pem.status());
    MOORING_TRY(client_ca_.Trust(*pem));
    client_ca_pem_ = *pem;
    return absl::OkStatus();
  }

  void FollowCertificate(const certmgr::CertificateSlot& serving) {
    const auto use = [this, &serving] {
      secure_->SetCertificate(serving.usable() ? serving.pair() : nullptr);
    };
    use();
    following_.push_back(serving.Subscribe(use));
  }

  void FollowClientCa(base::Env& env, const std::string& path) {
    following_.push_back(
        base::FollowFiles(env, {path}, [this, &log = env.log, path](const auto& contents) {
          const absl::StatusOr<std::string>& pem = contents.front();
          if (pem.ok() && *pem == client_ca_pem_) return;
          const absl::Status trusted = Trust(pem);
          if (trusted.ok())
            return log.Info("Trusting the client CA file's new content", {{"path", path}});
          log.Warning("Ignoring an unusable client CA file, and keeping what it last held",
                      {{"path", path}, {"err", trusted}});
        }));
  }

  base::RealLoop* loop_ = nullptr;
  ClientCa client_ca_;
  std::string client_ca_pem_;
  std::vector<base::Handle> following_;
  std::unique_ptr<Handlers> handlers_;
  // Last, so that their threads have ended before anything that they use goes.
  std::unique_ptr<HttpServer> secure_;
  std::unique_ptr<HttpServer> healthz_;
  std::unique_ptr<HttpServer> read_only_;
};

}  // namespace

absl::Status Ports::Check(const Options& options) {
  if (!options.enable_server) return absl::OkStatus();
  if (!options.client_ca_file.empty()) {
    const absl::StatusOr<std::string> pem = base::RealFiles()->Read(options.client_ca_file);
    const absl::Status trusted = pem.ok() ? ClientCa().Trust(*pem) : pem.status();
    if (!trusted.ok())
      return base::Within(
          "authentication.x509.clientCAFile (--client-ca-file) " + options.client_ca_file, trusted);
  }
  return base::NewServerContext(options.tls_min_version, options.tls_cipher_suites, {}).status();
}

absl::StatusOr<std::unique_ptr<Ports>> Ports::Listen(const Options& options,
                                                     const base::Logger& log) {
  auto ports = std::make_unique<BoundPorts>();
  MOORING_TRY(ports->Open(options, log));
  return ports;
}

}  // namespace mooring::kubelet
