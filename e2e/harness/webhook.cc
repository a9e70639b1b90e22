#include "e2e/harness/webhook.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <list>
#include <stdexcept>
#include <thread>
#include <tuple>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "base/util/descriptor.h"
#include "openssl/ssl.h"
#include "tools/cluster/authority.h"

namespace mooring::e2e {
namespace {

constexpr char kConfigurations[] =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
constexpr char kConfiguration[] = R"({"metadata":{"name":"port-$0"},"webhooks":[{
    "name":"port-$0.webhook.test","admissionReviewVersions":["v1"],"sideEffects":"None",
    "failurePolicy":"Fail","timeoutSeconds":30,
    "clientConfig":{"url":"https://127.0.0.1:$0/","caBundle":"$1"},
    "rules":[{"apiGroups":["*"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],
              "resources":["$2"]}],
    "matchConditions":[{"name":"object","expression":"object.metadata.name == '$3'"}]}]})";
constexpr char kResponse[] = R"({"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",
    "response":{"uid":"$0","allowed":true,"patchType":"JSONPatch","patch":"$1"}})";

}  // namespace

// Serves one request on each connection, with a thread for each.
class Webhook::Server {
 public:
  explicit Server(Review review) : review_(std::move(review)) {
    const std::string file =
        WriteFile(absl::StrCat(TheCluster().directory(), "/webhook-", port, ".pem"),
                  Must(TheCluster().authority().Issue({.ip_addresses = {"127.0.0.1"}})));
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (SSL_CTX_use_certificate_chain_file(tls_.get(), file.c_str()) != 1 ||
        SSL_CTX_use_PrivateKey_file(tls_.get(), file.c_str(), SSL_FILETYPE_PEM) != 1 ||
        bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
        listen(listener_.get(), SOMAXCONN) != 0) {
      throw std::runtime_error("cannot start the webhook's server");
    }
    acceptor_ = std::thread([this] { Accept(); });
  }

  ~Server() {
    shutdown(listener_.get(), SHUT_RDWR);
    acceptor_.join();
    for (auto& [socket, thread] : connections_) {
      shutdown(socket.get(), SHUT_RDWR);
      thread.join();
    }
  }

  const int port = cluster::NewPort();
  std::atomic<int> calls = 0;

 private:
  void Accept() {
    while (true) {
      base::Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!socket && errno != EINTR && errno != ECONNABORTED) return;
      if (!socket) continue;
      std::thread thread([this, fd = socket.get()] { Serve(fd); });
      connections_.emplace_back(std::move(socket), std::move(thread));
    }
  }

  void Serve(int fd) {
    const bssl::UniquePtr<SSL> ssl(SSL_new(tls_.get()));
    if (SSL_set_fd(ssl.get(), fd) != 1 || SSL_accept(ssl.get()) != 1) return;
    // The request is complete once what follows its headers is JSON.
    std::string received;
    Json request;
    while (!request) {
      char buffer[16384];
      const int size = SSL_read(ssl.get(), buffer, sizeof(buffer));
      if (size <= 0) return;
      received.append(buffer, size);
      const size_t headers_end = received.find("\r\n\r\n");
      if (headers_end != std::string::npos)
        request = Json::Parse(received.substr(headers_end))["request"];
    }
    ++calls;
    const std::optional<std::string> patch = review_(request["object"]);
    if (!patch) return;  // The socket stays open.
    const std::string body =
        absl::Substitute(kResponse, request["uid"].str(), absl::Base64Escape(*patch));
    const std::string reply = absl::StrCat(
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: "
        "application/json\r\nContent-Length: ",
        body.size(), "\r\n\r\n", body);
    SSL_write(ssl.get(), reply.data(), static_cast<int>(reply.size()));
  }

  const Review review_;
  const bssl::UniquePtr<SSL_CTX> tls_{SSL_CTX_new(TLS_method())};
  const base::Descriptor listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::list<std::pair<base::Descriptor, std::thread>>
      connections_;  // The acceptor's until it ends.
  std::thread acceptor_;
};

Webhook::Webhook(const std::string& resource, const std::string& name, Review review)
    : server_(std::make_unique<Server>(std::move(review))),
      configuration_path_(absl::StrCat(kConfigurations, "/port-", server_->port)) {
  Create(
      kConfigurations,
      absl::Substitute(kConfiguration, server_->port,
                       absl::Base64Escape(TheCluster().authority().certificate()), resource, name));
}

Webhook::~Webhook() { std::ignore = TheCluster().Call("DELETE", configuration_path_); }

int Webhook::calls() const { return server_->calls; }

}  // namespace mooring::e2e
