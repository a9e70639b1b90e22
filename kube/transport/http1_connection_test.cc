#include "kube/transport/http1_connection.h"

#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/event/testing/sim_loop.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kube/transport/testing/fake_peer.h"

namespace mooring::kube {
namespace {

using testing::HasSubstr;

// A connection with one request in flight. What its reader hears is appended to `heard`.
struct Http1 {
  explicit Http1(const WireRequest& request = {.method = "GET", .target = "/"}) {
    sending = connection->Send(
        request,
        {.headers = [this](int status, const HttpFields&) { absl::StrAppend(&heard, status, " "); },
         .data = [this](absl::string_view bytes) { absl::StrAppend(&heard, bytes); },
         .done =
             [this](const absl::Status& status) {
               absl::StrAppend(&heard, ".", status.message());
             }});
    loop.RunReady();
  }

  sim::SimLoop loop;
  sim::FakePeer server;
  std::unique_ptr<Connection> connection = StartHttp1(loop, server.NewStream(), "api:443");
  std::string heard;
  base::Handle sending;
};

TEST(Http1Connection, ARequestHasItsHostAndLength) {
  Http1 http({.method = "PUT", .target = "/a", .headers = {{"accept", "*"}}, .body = "xy"});
  EXPECT_EQ(http.server.Take(),
            "PUT /a HTTP/1.1\r\nhost: api:443\r\naccept: *\r\ncontent-length: 2\r\n\r\nxy");
  EXPECT_FALSE(http.connection->has_room());
}

TEST(Http1Connection, RepliesAreReadHoweverTheyAreSplit) {
  const struct {
    std::string reply;
    const char* heard;
    bool stays_open;
  } cases[] = {
      {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nab", "200 ab.", true},
      {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\n\r\n",
       "200 abc.", true},
      {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nevent\r\n", "200 event", true},
      {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", "204 .", true},
      {"HTTP/1.1 401 No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", "401 .", false},
  };
  for (const auto& [reply, heard, stays_open] : cases) {
    for (const size_t step : {size_t{1}, reply.size()}) {
      Http1 http;
      for (size_t i = 0; i < reply.size(); i += step) http.server.Send(reply.substr(i, step));
      EXPECT_EQ(http.heard, heard) << reply;
      EXPECT_EQ(http.connection->open(), stays_open) << reply;
    }
  }
}

TEST(Http1Connection, AClosedConnectionCompletesOnlyAReplyWithoutALength) {
  for (const auto& [reply, heard] :
       {std::pair("HTTP/1.0 200 OK\r\n\r\nab", "200 ab."),
        {"HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\nab", "200 ab.the connection was closed"},
        {"", ".the connection was closed"}}) {
    Http1 http;
    http.server.Send(reply);
    http.server.Close();
    EXPECT_EQ(http.heard, heard);
  }
}

TEST(Http1Connection, NonsenseIsAnError) {
  for (const std::string& reply : {std::string("SSH-2.0-OpenSSH_9\r\n\r\n"),
                                   "HTTP/1.1 200 OK\r\na: " + std::string(70'000, 'x')}) {
    Http1 http;
    http.server.Send(reply);
    EXPECT_THAT(http.heard, HasSubstr("not valid HTTP/1.1"));
    EXPECT_FALSE(http.connection->open());
  }
}

TEST(Http1Connection, CancellingClosesItOnlyWhileTheReplyIsUnfinished) {
  Http1 unfinished;
  unfinished.sending.Reset();
  EXPECT_FALSE(unfinished.connection->open());

  Http1 finished;
  finished.server.Send("HTTP/1.1 204 No Content\r\n\r\n");
  finished.sending.Reset();
  EXPECT_TRUE(finished.connection->open() && finished.connection->has_room());
  finished.server.Close();
  EXPECT_FALSE(finished.connection->open());
}

}  // namespace
}  // namespace mooring::kube
