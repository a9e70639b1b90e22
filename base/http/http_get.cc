#include "base/http/http_get.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/fs/files.h"
#include "base/http/socket_stream.h"
#include "base/http/tcp.h"
#include "base/net/ip.h"
#include "base/pki/trust_bundle.h"
#include "base/tls/client_tls.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "boost/beast/http/parser.hpp"
#include "boost/beast/http/string_body.hpp"

namespace mooring::base {
namespace {

namespace http = boost::beast::http;

constexpr size_t kMaxReplyBytes = size_t{64} << 20;

absl::StatusOr<bssl::UniquePtr<SSL>> NewClient(const HttpGetOptions::Tls& tls) {
  TlsClientOptions options{.server_name = tls.server_name,
                           .verify = !tls.skip_verify,
                           .pair = tls.pair,
                           .now = absl::Now()};
  if (options.verify) {
    MOORING_ASSIGN(options.roots, tls.ca_pem.empty() ? TrustBundle::System(*RealFiles())
                                                     : TrustBundle::Parse(tls.ca_pem));
  }
  return NewTlsClient(options);
}

absl::StatusOr<HttpReply> ReadReply(SocketStream& stream, Deadline deadline) {
  http::response_parser<http::string_body> parser;
  parser.body_limit(kMaxReplyBytes);
  std::string input;
  boost::beast::error_code error = http::error::need_more;
  while (!parser.is_done()) {
    if ((error || input.empty()) && !stream.ReadInto(input, deadline)) {
      if (std::chrono::steady_clock::now() >= deadline)
        return absl::DeadlineExceededError("the reply did not arrive in time");
      if (!parser.is_header_done() || !parser.need_eof()) {
        return absl::UnavailableError("the connection closed before the reply was complete");
      }
      break;
    }
    error = {};
    input.erase(0, parser.put(boost::asio::const_buffer(input.data(), input.size()), error));
    if (error && error != http::error::need_more) {
      return absl::DataLossError(absl::StrCat("cannot read the reply: ", error.message()));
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
    if (!token.empty() && !IsVisibleAscii(token)) {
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
