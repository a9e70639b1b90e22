#include "base/http/http_get.h"

#include <chrono>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/http/socket_stream.h"
#include "base/http/tcp.h"
#include "base/net/ip.h"
#include "base/tls/tls.h"
#include "base/util/try.h"
#include "boost/beast/http/parser.hpp"
#include "boost/beast/http/string_body.hpp"
#include "openssl/x509.h"

namespace mooring::base {
namespace {

namespace http = boost::beast::http;

constexpr size_t kMaxReplyBytes = size_t{64} << 20;

absl::StatusOr<bssl::UniquePtr<SSL>> NewClient(const HttpGetOptions::Tls& tls) {
  const bssl::UniquePtr<SSL_CTX> context(SSL_CTX_new(TLS_method()));
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  AcceptSignaturesAsGoDoes(context.get());
  if (!tls.skip_verify) {
    MOORING_TRY(TrustRoots(context.get(), tls.ca_pem));
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  }
  bssl::UniquePtr<SSL> ssl(SSL_new(context.get()));
  SSL_set_connect_state(ssl.get());
  MOORING_TRY(ExpectServerName(ssl.get(), tls.server_name));
  if (tls.pair) MOORING_TRY(UseKeyPair(ssl.get(), tls.pair));
  return ssl;
}

absl::StatusOr<HttpReply> ReadReply(SocketStream& stream, Deadline deadline) {
  http::response_parser<http::string_body> parser;
  parser.body_limit(kMaxReplyBytes);
  std::string input;
  boost::beast::error_code error = http::error::need_more;
  while (!parser.is_done()) {
    if ((error || input.empty()) && !stream.ReadInto(input, deadline)) {
      if (std::chrono::steady_clock::now() >= deadline)
        return absl::DeadlineExceededError("no whole answer in time");
      if (!parser.is_header_done() || !parser.need_eof()) {
        return absl::UnavailableError("the connection closed before the whole answer came");
      }
      break;
    }
    error = {};
    input.erase(0, parser.put(boost::asio::const_buffer(input.data(), input.size()), error));
    if (error && error != http::error::need_more) {
      return absl::DataLossError(absl::StrCat("cannot read the answer: ", error.message()));
    }
  }
  return HttpReply{static_cast<int>(parser.get().result_int()), std::move(parser.get().body())};
}

}  // namespace

absl::StatusOr<HttpReply> HttpGet(const HttpGetOptions& options) {
  const Deadline deadline = DeadlineIn(options.timeout);
  std::string request = absl::StrCat(
      "GET ", options.target, " HTTP/1.1\r\nHost: ", JoinHostPort(options.address, options.port),
      "\r\nConnection: close\r\n");
  bssl::UniquePtr<SSL> ssl;
  if (options.tls) {
    const std::string& token = options.tls->token;
    if (!absl::c_all_of(token, absl::ascii_isgraph)) {
      return absl::InvalidArgumentError("the token has a character that a header cannot carry");
    }
    if (!token.empty()) absl::StrAppend(&request, "Authorization: Bearer ", token, "\r\n");
    MOORING_ASSIGN(ssl, NewClient(*options.tls));
  }
  MOORING_ASSIGN(Descriptor socket, ConnectTcp(options.address, options.port, deadline));
  SocketStream stream(std::move(socket));
  if (ssl) MOORING_TRY(stream.Handshake(std::move(ssl), deadline));
  if (!stream.Write(request + "\r\n", options.timeout))
    return absl::UnavailableError("cannot send the request");
  return ReadReply(stream, deadline);
}

}  // namespace mooring::base
