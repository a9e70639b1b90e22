// A TLS server whose certificate comes from the cluster, and whose key never reaches a disk. Each
// connection keeps the context that it began with, so a rotation disturbs none. SIGHUP asks for
// one.
//
//   tls_server KUBECONFIG SIGNER IP PORT
#include <arpa/inet.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "mooring/certificate_manager.h"
#include "openssl/pem.h"
#include "openssl/ssl.h"

namespace {

using Context = std::shared_ptr<SSL_CTX>;

// Returns null if the TLS library refuses the identity.
Context NewContext(const mooring::Identity& identity) {
  const auto reader = [](const std::string& pem) {
    return std::shared_ptr<BIO>(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())),
                                BIO_free);
  };
  Context context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  const auto chain = reader(identity.certificate.chain_pem);
  const auto next = [&] {
    return std::shared_ptr<X509>(PEM_read_bio_X509(chain.get(), nullptr, nullptr, nullptr),
                                 X509_free);
  };
  if (SSL_CTX_use_certificate(context.get(), next().get()) != 1) return nullptr;
  while (const auto issuer = next()) SSL_CTX_add1_chain_cert(context.get(), issuer.get());
  const std::shared_ptr<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(reader(identity.key_pem).get(), nullptr, nullptr, nullptr),
      EVP_PKEY_free);
  return SSL_CTX_use_PrivateKey(context.get(), key.get()) == 1 ? context : nullptr;
}

void Answer(int connection, const Context& context) {
  const timeval patience{.tv_sec = 30};
  setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  const std::shared_ptr<SSL> tls(SSL_new(context.get()), SSL_free);
  SSL_set_fd(tls.get(), connection);
  std::string request(4096, '\0');
  if (SSL_accept(tls.get()) == 1 && SSL_read(tls.get(), request.data(), 4096) > 0) {
    const std::string reply =
        "HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: close\r\n\r\nok\n";
    SSL_write(tls.get(), reply.data(), static_cast<int>(reply.size()));
    SSL_shutdown(tls.get());
  }
  close(connection);
}

int Fail(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return Fail("usage: tls_server KUBECONFIG SIGNER IP PORT");
  sigset_t signals{};
  for (const int signal : {SIGHUP, SIGPIPE}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  std::mutex mutex;
  Context current;  // Guarded by `mutex`.
  const auto manager = mooring::CertificateManager::Start({
      .kubeconfig = argv[1],
      .name = "tls-server",
      .signer_name = argv[2],
      .usages = {"digital signature", "server auth"},
      .common_name = "tls-server",
      .ip_addresses = {argv[3]},
      .on_identity =
          [&](const mooring::Identity& identity) {
            const Context context = NewContext(identity);
            const std::lock_guard lock(mutex);
            if (context) current = context;
          },
      .in_memory = true,
  });
  if (!manager.ok()) return Fail(manager.status().ToString());
  // This returns only after on_identity has, so no client meets a server without a certificate.
  const auto first = (*manager)->WaitForCertificate();
  if (!first.ok()) return Fail(first.status().ToString());

  sockaddr_in address{AF_INET, htons(std::atoi(argv[4]))};
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (inet_pton(AF_INET, argv[3], &address.sin_addr) != 1 ||
      bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0 ||
      listen(listener, SOMAXCONN) != 0) {
    return Fail("cannot listen on that IPv4 address and port");
  }
  std::thread([&] {
    for (int signal = 0; sigwait(&signals, &signal) == 0;) {
      if (signal == SIGHUP) (*manager)->Rotate();
    }
  }).detach();
  std::fprintf(stderr, "listening\n");
  while (true) {
    const int connection = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    const std::lock_guard lock(mutex);
    if (connection >= 0) std::thread(Answer, connection, current).detach();
  }
}
