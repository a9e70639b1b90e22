#include "e2e/harness/tunnel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/tls/tls.h"
#include "e2e/harness/harness.h"
#include "openssl/ssl.h"
#include "tools/cluster/namespace.h"
#include "tools/cluster/socket.h"

namespace mooring::e2e {
namespace {

std::string Read(RawClient& client, size_t count) {
  std::string bytes(count, '\0');
  recv(client.descriptor(), bytes.data(), count, MSG_WAITALL);
  return bytes;
}

// Reads what follows the version byte. It supports host names only, and no login.
std::pair<std::string, int> ReadSocksRequest(RawClient& client) {
  Read(client, Read(client, 1)[0]);
  client.Send(std::string("\5\0", 2));
  std::string host = Read(client, Read(client, 5)[4]);
  const std::string port = Read(client, 2);
  return {std::move(host), static_cast<uint8_t>(port[0]) * 256 + static_cast<uint8_t>(port[1])};
}

std::pair<std::string, int> ParseConnectRequest(const std::string& request) {
  const std::vector<std::string> words = absl::StrSplit(request, absl::ByAnyChar(" :"));
  int port = 0;
  if (words.size() < 3 || !absl::SimpleAtoi(words[2], &port)) return {};
  return {words[1], port};
}

}  // namespace

Tunnel::Tunnel(Allow allow, std::string login, std::shared_ptr<const base::KeyPair> pair)
    : allow_(std::move(allow)),
      login_(std::move(login)),
      pair_(std::move(pair)),
      port_(cluster::NewPort()),
      listener_(Must(cluster::Listen("127.0.0.1", port_))),
      acceptor_([this] {
        std::vector<std::jthread> carriers;
        while (base::Descriptor client{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
          carriers.emplace_back(&Tunnel::Serve, this, std::move(client));
        }
      }) {}

Tunnel::~Tunnel() {
  stopping_ = true;
  shutdown(listener_.get(), SHUT_RDWR);
}

// For an https proxy, this takes off the TLS and hands the rest to Carry.
void Tunnel::Serve(base::Descriptor client) const {
  if (!pair_) return Carry(RawClient(std::move(client)));
  const bssl::UniquePtr<SSL_CTX> context(SSL_CTX_new(TLS_with_buffers_method()));
  const bssl::UniquePtr<SSL> ssl(SSL_new(context.get()));
  Must(base::UseKeyPair(ssl.get(), pair_));
  SSL_set_fd(ssl.get(), client.get());
  std::array<int, 2> plain{};
  if (SSL_accept(ssl.get()) != 1 ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, plain.data()) != 0) {
    return;
  }
  const std::jthread carrier(&Tunnel::Carry, this, RawClient(base::Descriptor(plain[1])));
  RawClient inner{base::Descriptor(plain[0])};

  std::array<pollfd, 2> ends = {{{client.get(), POLLIN, 0}, {plain[0], POLLIN, 0}}};
  std::array<char, 16384> buffer{};
  while (!stopping_) {
    if (poll(ends.data(), ends.size(), 100) <= 0) continue;
    if (ends[0].revents != 0) {
      const int size = SSL_read(ssl.get(), buffer.data(), buffer.size());
      if (size <= 0) return;
      inner.Send({buffer.data(), static_cast<size_t>(size)});
    } else {
      const auto size = static_cast<int>(recv(plain[0], buffer.data(), buffer.size(), 0));
      if (size <= 0 || SSL_write(ssl.get(), buffer.data(), size) <= 0) return;
    }
  }
}

void Tunnel::Carry(RawClient client) const {
  const bool socks = Read(client, 1) == "\5";
  const std::string request = socks ? "" : client.ReadUntil("\r\n\r\n");
  const auto [host, port] = socks ? ReadSocksRequest(client) : ParseConnectRequest(request);
  const std::string proof = "Proxy-Authorization: Basic " + absl::Base64Escape(login_) + "\r\n";
  if (!login_.empty() && !absl::StrContains(request, proof)) {
    return client.Send("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
  }
  if (!allow_(host, port)) return client.Send("HTTP/1.1 403 Forbidden\r\n\r\n");
  absl::StatusOr<base::Descriptor> socket = cluster::Connect("127.0.0.1", port);
  if (!socket.ok()) return client.Send("HTTP/1.1 502 Bad Gateway\r\n\r\n");
  RawClient server(*std::move(socket));
  client.Send(socks ? std::string("\5\0\0\1\0\0\0\0\0\0", 10) : "HTTP/1.1 200 OK\r\n\r\n");

  std::array<pollfd, 2> ends = {
      {{client.descriptor(), POLLIN, 0}, {server.descriptor(), POLLIN, 0}}};
  std::array<char, 16384> buffer{};
  while (!stopping_) {
    if (poll(ends.data(), ends.size(), 100) <= 0) continue;
    const bool from_client = ends[0].revents != 0;
    const ssize_t size = recv(ends[from_client ? 0 : 1].fd, buffer.data(), buffer.size(), 0);
    if (size <= 0) return;
    (from_client ? server : client).Send({buffer.data(), static_cast<size_t>(size)});
  }
}

}  // namespace mooring::e2e
