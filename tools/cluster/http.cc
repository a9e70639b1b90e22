#include "tools/cluster/http.h"

#include <poll.h>
#include <sys/socket.h>
#include "openssl/err.h"
#include "openssl/ssl.h"

#include <array>
#include <limits>
#include <utility>
#include <vector>

#include "boost/beast/http/parser.hpp"
#include "boost/beast/http/string_body.hpp"

#include "absl/base/thread_annotations.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/net/ip.h"
#include "base/pki/x509.h"
#include "base/thread/mutex.h"
#include "base/util/try.h"
#include "tools/cluster/socket.h"

namespace mooring::cluster {
namespace {

using Parser = boost::beast::http::response_parser<boost::beast::http::string_body>;

absl::Status Broken(absl::string_view what) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return absl::UnavailableError(
      absl::StrCat(what, ": ", reason != nullptr ? reason : "closed or timed out"));
}

class Connection {
 public:
  absl::Status Open(const Endpoint& endpoint, absl::Duration timeout) {
    MOORING_ASSIGN(fd_, Connect(endpoint.address, endpoint.port));
    SetTimeout(timeout);
    return endpoint.tls ? Handshake(endpoint) : absl::OkStatus();
  }

  void SetTimeout(absl::Duration timeout) {
    const timeval limit = absl::ToTimeval(timeout);
    setsockopt(fd_.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(fd_.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  }

  // An idle connection becomes readable only when the server closes it.
  bool Reusable() const {
    pollfd event{.fd = fd_.get(), .events = POLLIN};
    return poll(&event, 1, 0) == 0;
  }

  bool Write(const std::string& bytes) {
    const auto size = static_cast<int>(bytes.size());
    return size == (ssl_ ? SSL_write(ssl_.get(), bytes.data(), size)
                         : write(fd_.get(), bytes.data(), bytes.size()));
  }

  // Appends to `bytes`. Returns 0 at the end of the stream, and a negative number on an error.
  ssize_t Read(std::string& bytes) {
    std::array<char, 16384> chunk;
    const ssize_t size = ssl_ ? SSL_read(ssl_.get(), chunk.data(), chunk.size())
                              : read(fd_.get(), chunk.data(), chunk.size());
    if (size > 0) bytes.append(chunk.data(), size);
    return size;
  }

  const std::string& peer_certificate() const { return peer_certificate_; }

 private:
  absl::Status Handshake(const Endpoint& endpoint) {
    const bssl::UniquePtr<SSL_CTX> context(SSL_CTX_new(TLS_method()));
    if (!endpoint.ca_file.empty()) {
      SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
      if (SSL_CTX_load_verify_locations(context.get(), endpoint.ca_file.c_str(), nullptr) != 1) {
        return Broken(endpoint.ca_file);
      }
    }
    const char* client = endpoint.client_file.c_str();
    if (!endpoint.client_file.empty() &&
        (SSL_CTX_use_certificate_chain_file(context.get(), client) != 1 ||
         SSL_CTX_use_PrivateKey_file(context.get(), client, SSL_FILETYPE_PEM) != 1)) {
      return Broken(client);
    }
    ssl_.reset(SSL_new(context.get()));
    X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_.get()), endpoint.address.c_str());
    SSL_set_fd(ssl_.get(), fd_.get());
    if (SSL_connect(ssl_.get()) != 1) return Broken("TLS handshake");

    const CRYPTO_BUFFER* leaf = sk_CRYPTO_BUFFER_value(SSL_get0_peer_certificates(ssl_.get()), 0);
    const uint8_t* der = CRYPTO_BUFFER_data(leaf);
    peer_certificate_ = base::ToPem({{.der = std::string(der, der + CRYPTO_BUFFER_len(leaf))}});
    return absl::OkStatus();
  }

  base::Descriptor fd_;
  bssl::UniquePtr<SSL> ssl_;
  std::string peer_certificate_;
};

std::string Serialize(const Endpoint& endpoint, const Request& request) {
  std::map<std::string, std::string> headers = request.headers;
  headers.emplace("Host", base::JoinHostPort(endpoint.address, endpoint.port));
  headers.emplace("Content-Length", absl::StrCat(request.body.size()));
  headers.emplace("Content-Type",
                  request.method == "PATCH" ? "application/merge-patch+json" : "application/json");
  if (!endpoint.token.empty()) headers.emplace("Authorization", "Bearer " + endpoint.token);
  std::string text = absl::StrCat(request.method, " ", request.path, " HTTP/1.1\r\n");
  for (const auto& [name, value] : headers) absl::StrAppend(&text, name, ": ", value, "\r\n");
  return absl::StrCat(text, "\r\n", request.body);
}

// Passes the complete lines in `body` to on_line. Returns false if it wants no more.
bool PassLines(std::string& body, const Request& request) {
  for (size_t end = body.find('\n'); end != std::string::npos; end = body.find('\n')) {
    if (!request.on_line(body.substr(0, end))) return false;
    body.erase(0, end + 1);
  }
  return true;
}

absl::Status Receive(Connection& connection, const Request& request, Parser& parser) {
  parser.eager(true);
  parser.skip(request.method == "HEAD");
  parser.body_limit(std::numeric_limits<uint64_t>::max());
  std::string bytes;
  while (!parser.is_done()) {
    const ssize_t size = connection.Read(bytes);
    boost::beast::error_code error;
    if (size > 0) {
      bytes.erase(0, parser.put(boost::asio::buffer(bytes), error));
    } else if (size == 0 && parser.is_header_done()) {
      parser.put_eof(error);
    } else {
      return Broken("read");
    }
    if (error && error != boost::beast::http::error::need_more) {
      return absl::DataLossError(error.message());
    }
    if (request.on_line && !PassLines(parser.get().body(), request)) break;
  }
  return absl::OkStatus();
}

}  // namespace

struct HttpClient::State {
  absl::StatusOr<Connection> Take(absl::Duration timeout) {
    for (const base::MutexLock lock(mutex); !idle.empty();) {
      Connection connection = std::move(idle.back());
      idle.pop_back();
      connection.SetTimeout(timeout);
      if (connection.Reusable()) return connection;
    }
    Connection connection;
    MOORING_TRY(connection.Open(endpoint, timeout));
    return connection;
  }

  absl::StatusOr<Reply> Exchange(const Request& request) {
    MOORING_ASSIGN(Connection connection, Take(request.timeout));
    if (!connection.Write(Serialize(endpoint, request))) return Broken("write");
    Parser parser;
    MOORING_TRY(Receive(connection, request, parser));
    Reply reply{.status = static_cast<int>(parser.get().result_int()),
                .body = std::move(parser.get().body()),
                .peer_certificate = connection.peer_certificate()};
    for (const auto& field : parser.get()) {
      reply.headers[absl::AsciiStrToLower(std::string(field.name_string()))] = field.value();
    }
    if (parser.is_done() && parser.keep_alive() && !parser.upgrade()) {
      const base::MutexLock lock(mutex);
      idle.push_back(std::move(connection));
    }
    return reply;
  }

  Endpoint endpoint;
  base::Mutex mutex;
  std::vector<Connection> idle ABSL_GUARDED_BY(mutex);
};

HttpClient::HttpClient(Endpoint endpoint) : state_(std::make_unique<State>(std::move(endpoint))) {}
HttpClient::~HttpClient() = default;

Reply HttpClient::Send(const Request& request) {
  absl::StatusOr<Reply> reply = state_->Exchange(request);
  return reply.ok() ? *std::move(reply) : Reply{.body = std::string(reply.status().message())};
}

}  // namespace mooring::cluster
