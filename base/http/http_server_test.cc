#include <sys/socket.h>

#include <string>

#include "base/http/http_server.h"
#include "gtest/gtest.h"
#include "tools/cluster/http.h"
#include "tools/cluster/socket.h"

namespace mooring::base {
namespace {

TEST(HttpServer, AClientThatDoesNotReadItsAnswerLosesItsPlace) {
  const auto server = HttpServer::Listen({.address = "127.0.0.1", .max_connections = 1}).value();
  server->Serve([&](HttpExchange& exchange, const auto&) {
    const bool large = exchange.request().path == "/large";
    exchange.Respond(200, "text/plain", std::string(large ? 32 << 20 : 1, 'x'));
  });
  const Descriptor deaf = cluster::Connect("127.0.0.1", server->port()).value();
  const std::string request = "GET /large HTTP/1.1\r\nHost: a\r\n\r\n";
  send(deaf.get(), request.data(), request.size(), 0);
  char byte = 0;
  ASSERT_EQ(recv(deaf.get(), &byte, 1, 0), 1);
  EXPECT_EQ(cluster::HttpClient({.port = server->port(), .tls = false}).Get("/").body, "x");
}

}  // namespace
}  // namespace mooring::base
