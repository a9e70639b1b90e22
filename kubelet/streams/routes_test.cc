// The routes over a pair of sockets, for what real kubectl cannot be made to do.
#include "kubelet/streams/routes.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <future>
#include <map>
#include <memory>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/http/server_exchange.h"
#include "base/thread/testing/latch.h"
#include "gmock/gmock.h"
#include "kubelet/streams/requests.h"
#include "kubelet/streams/sessions.h"
#include "kubelet/streams/spdy.h"

namespace mooring::kubelet::streams {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr char kExec[] = "/exec/ns/pod/c?command=cat&input=1&output=1";

std::string Spdy(const std::string& protocol = "v4.channel.k8s.io") {
  return "Upgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: " + protocol + "\r\n";
}

// The key is the example in RFC 6455.
std::string WebSocket(const std::string& protocol) {
  return "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
         "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Protocol: " +
         protocol + "\r\n";
}

// A client's frame of under 126 bytes. Its mask is zero.
std::string Frame(const std::string& payload, char first_byte = '\x82') {
  return std::string{first_byte, static_cast<char>(0x80 | payload.size()), 0, 0, 0, 0} + payload;
}

base::RequestParser::Result Parse(const std::string& target, const std::string& headers = "") {
  std::string text = absl::StrCat("GET ", target, " HTTP/1.1\r\nHost: n\r\n", headers, "\r\n");
  return base::RequestParser().Consume(text);
}

int Echo(Stream& stream) {
  std::array<char, 4096> buffer{};
  while (const size_t size = stream.Read(buffer.data(), buffer.size()))
    stream.Write({buffer.data(), size});
  return 3;
}

class RoutesTest : public testing::Test {
 protected:
  ~RoutesTest() override {
    if (client_) client_->Interrupt();
  }

  // Returns the head of the answer.
  std::string Connect(HttpHandler Routes::* route, const std::string& target,
                      const std::string& headers = "") {
    if (client_) client_->Interrupt();
    served_ = {};
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
    client_ = std::make_unique<base::SocketStream>(base::Descriptor(ends[0]));
    received_.clear();
    served_ =
        std::async(std::launch::async, [end = ends[1], parsed = Parse(target, headers),
                                        handler = MakeRoutes(raw_, typed_, idle_, runner_).*route] {
          base::SocketStream socket{base::Descriptor(end)};
          std::string following;
          base::ServerExchange exchange(socket, parsed, following);
          handler(exchange);
          exchange.End(false);
        });
    return Take("\r\n\r\n");
  }
  void Send(const std::string& bytes) { client_->Write(bytes, absl::Seconds(90)); }
  // Returns the bytes up to and including `end`, or all of them if the connection closes first.
  std::string Take(const std::string& end) {
    while (!absl::StrContains(received_, end)) {
      if (!client_->ReadInto(received_, base::DeadlineIn(absl::Seconds(90))))
        return std::exchange(received_, {});
    }
    const std::string taken = received_.substr(0, received_.find(end) + end.size());
    received_.erase(0, taken.size());
    return taken;
  }
  void OpenExec() {
    ASSERT_THAT(Connect(&Routes::exec, kExec, Spdy()), StartsWith("HTTP/1.1 101"));
    uint32_t id = 1;
    for (const char* type : {"error", "stdin", "stdout"}) {
      Send(encoder_.Open(std::exchange(id, id + 2), {{"streamtype", type}}));
    }
  }
  void OpenForward(uint32_t id, const std::string& port) {
    for (const char* type : {"error", "data"}) {
      Send(encoder_.Open(type == "error"s ? id : id + 2,
                         {{"streamtype", type}, {"port", port}, {"requestid", absl::StrCat(id)}}));
    }
  }

  base::Latch latch_;
  Routes raw_;
  StreamHandlers typed_{.exec = [](const ExecRequest&, Stream& stream) { return Echo(stream); }};
  absl::Duration idle_;
  SpdyEncoder encoder_;
  base::HookRunner runner_{nullptr, 0};
  std::unique_ptr<base::SocketStream> client_;
  std::string received_;
  std::future<void> served_;
};

TEST(Requests, EveryLogOptionIsReadAndABadOneIsNamed) {
  const absl::Time now = absl::FromUnixSeconds(1000);
  const auto parse = [&](const std::string& query) {
    return ParseLogRequest(Parse("/containerLogs/ns/pod/c?" + query).request, now);
  };
  const LogRequest logs = parse(
                              "follow=true&previous=false&timestamps&tailLines=0&limitBytes=9&"
                              "sinceSeconds=60&stream=Stderr")
                              .value();
  EXPECT_EQ(logs.target.namespace_name + logs.target.pod + logs.target.uid + logs.target.container,
            "nspodc");
  EXPECT_TRUE(logs.follow && !logs.previous && logs.timestamps);
  EXPECT_EQ(logs.tail_lines, 0);
  EXPECT_EQ(logs.limit_bytes, 9);
  EXPECT_EQ(logs.since, now - absl::Minutes(1));
  EXPECT_EQ(logs.output, LogRequest::Output::kStderr);
  EXPECT_EQ(parse("sinceTime=1970-01-01T00:00:05Z").value().since, absl::FromUnixSeconds(5));
  for (const std::string query : {"tailLines=-1", "limitBytes=0", "sinceSeconds=x", "sinceTime=5",
                                  "stream=both", "sinceSeconds=1&sinceTime=1970-01-01T00:00:05Z"}) {
    EXPECT_THAT(parse(query).status().ToString(), HasSubstr(query.substr(0, query.find('='))));
  }
}

TEST(Requests, AnExecKeepsItsArgumentsAndATerminalHasNoStderr) {
  const ExecRequest exec =
      ParseExecRequest(
          Parse("/exec/ns/pod/uid/c?command=a+b,c&command=&tty=1&output=1&error=1").request, false)
          .value();
  EXPECT_THAT(exec.command, ElementsAre("a b,c", ""));
  EXPECT_EQ(exec.target.uid + " " + exec.target.container, "uid c");
  EXPECT_TRUE(exec.tty && exec.output && !exec.error && !exec.input);
  EXPECT_THAT(
      ResizeDecoder().Feed(R"({"Width":80,"Height":24} junk {"width":-1}{"width":1,"height":2})"),
      ElementsAre(TerminalSize{80, 24}, TerminalSize{1, 2}));
}

TEST(SpdyDecoder, RefusesWhatWouldTakeMemory) {
  const auto error = [](const std::string& bytes) {
    absl::string_view input = bytes;
    return SpdyDecoder().Next(input).status().ToString();
  };
  EXPECT_THAT(error("\x80\x03\0\x01\0\xff\xff\xff"s), HasSubstr("control frame of over 16 KiB"));
  EXPECT_THAT(error(SpdyEncoder().Open(1, {{"bomb", std::string(1 << 20, 'x')}})),
              HasSubstr("headers of over"));
  EXPECT_THAT(error(SpdyEncoder().Open(2, {})), HasSubstr("bad ID"));
  EXPECT_THAT(error("\x80\x02\0\x01\0\0\0\0"s), HasSubstr("not SPDY/3"));
}

TEST_F(RoutesTest, ARequestThatCannotBeServedIsRefusedBeforeTheUpgrade) {
  EXPECT_THAT(Connect(&Routes::exec, kExec), StartsWith("HTTP/1.1 501"));
  EXPECT_THAT(Connect(&Routes::exec, "/exec/ns/pod/c?output=1", Spdy()),
              StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(Connect(&Routes::exec, kExec, Spdy("v2.channel.k8s.io")), StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(Take("\n"),
              HasSubstr("none of these protocols: v5.channel.k8s.io, v4.channel.k8s.io"));
  EXPECT_THAT(Connect(&Routes::exec, kExec,
                      "Upgrade: websocket\r\nSec-WebSocket-Protocol: v4.channel.k8s.io\r\n"),
              StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(Connect(&Routes::container_logs, "/containerLogs/a/b/c?tailLines=x"),
              StartsWith("HTTP/1.1 422"));
}

TEST_F(RoutesTest, SpdyCarriesInputItsEndPingsAndTheExitCode) {
  OpenExec();
  Send(SpdyPing(7) + SpdyData(3, "hello"));
  EXPECT_THAT(Take(SpdyData(5, "hello")), HasSubstr(SpdyPing(7)));
  Send(SpdyData(3, "", /*fin=*/true));
  EXPECT_THAT(Take(SpdyData(1, "", true)), HasSubstr(R"({"reason":"ExitCode","message":"3"})"));
}

TEST_F(RoutesTest, WebSocketV5EndsStdinAloneAndAMessageMayComeInFragments) {
  const std::string head =
      Connect(&Routes::exec, kExec, WebSocket("v9.channel.k8s.io, v5.channel.k8s.io"));
  EXPECT_THAT(head, HasSubstr("Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo="));
  EXPECT_THAT(head, HasSubstr("Sec-WebSocket-Protocol: v5.channel.k8s.io"));
  EXPECT_EQ(Take("\x01\x01"), "\x82\x01\x01");
  Send(Frame("", '\x02') + Frame("\0"s, '\x00') + Frame("p", '\x89'));
  EXPECT_EQ(Take("p"), "\x8a\x01p");
  Send(Frame("hi", '\x80') + Frame("\xff\0"s));
  EXPECT_EQ(Take("hi"), "\x82\x03\x01hi");
  EXPECT_THAT(Take("\x88\x02\x03\xe8"), HasSubstr("NonZeroExitCode"));
  Send(Frame("\x03\xe8", '\x88'));
  EXPECT_EQ(Take("the end"), "");
}

TEST_F(RoutesTest, WebSocketV4ServesExecAndForwardsNumberedPorts) {
  typed_.exec = [](const ExecRequest&, Stream&) -> int { throw std::runtime_error("bang\x1b"); };
  typed_.port_forward = [](const PortForwardRequest& request, Stream& stream) {
    char byte = 0;
    stream.Read(&byte, 1);
    stream.Write(absl::StrCat(request.port, std::string(1, byte)));
    return absl::UnavailableError("refused");
  };
  Connect(&Routes::exec, kExec, WebSocket("v4.channel.k8s.io"));
  EXPECT_THAT(Take("\x88\x02"), HasSubstr(R"("message":"it threw: bang\\x1b")"));

  Connect(&Routes::port_forward, "/portForward/ns/pod?port=258", WebSocket("v4.channel.k8s.io"));
  Send(Frame("\0!"s));
  EXPECT_EQ(Take("258!"), "\x82\x03\0\x02\x01\x82\x03\x01\x02\x01\x82\x05\0"s + "258!");
  EXPECT_THAT(Take("\x88\x02"), HasSubstr("\x01"
                                          "error forwarding port 258: refused"));
}

TEST_F(RoutesTest, AHandlerThatDoesNotReadMakesTheClientWaitAndStillLearnsThatItHasGone) {
  typed_.exec = [this](const ExecRequest&, Stream& stream) {
    stream.OnClose([this] { latch_.Open(); });
    return latch_.Wait() ? 0 : 1;
  };
  OpenExec();
  const std::string frame = SpdyData(3, std::string(15 << 20, 'x'));
  absl::string_view unsent = frame;
  while (!unsent.empty() && base::AwaitDescriptor(client_->descriptor(), POLLOUT,
                                                  base::DeadlineIn(absl::Seconds(1)))) {
    unsent.remove_prefix(client_->TryWrite(unsent).bytes);
  }
  EXPECT_LT(frame.size() - unsent.size(), 2U << 20);
  client_->Interrupt();
  EXPECT_TRUE(latch_.Wait());
}

TEST_F(RoutesTest, AnIdleSessionEndsEvenIfItsHandlerIsStuckWritingAndItsClientPings) {
  idle_ = absl::Seconds(1);
  typed_.exec = [this](const ExecRequest&, Stream& stream) {
    while (stream.Write(std::string(1 << 16, 'x'))) continue;
    latch_.Open();
    return 0;
  };
  OpenExec();
  for (uint32_t id = 1; id < 900 && !latch_.Wait(absl::Milliseconds(200)); id += 2)
    Send(SpdyPing(id));
  EXPECT_TRUE(latch_.is_open());
}

TEST_F(RoutesTest, TheRouteNeverWaitsForAHandlerWhichMayBeStoppingTheAgent) {
  typed_.exec = [this](const ExecRequest&, Stream& stream) {
    client_->Interrupt();
    served_.wait();
    EXPECT_FALSE(stream.Write("late"));
    latch_.Open();
    return 0;
  };
  OpenExec();
  EXPECT_TRUE(latch_.Wait());
}

TEST_F(RoutesTest, ForwardedConnectionsAreHalfClosedResetAndLimitedOneByOne) {
  typed_.port_forward = [this](const PortForwardRequest& request, Stream& stream) {
    if (request.port == 1) stream.CloseOutput();
    Echo(stream);
    if (request.port == 1 && stream.Closed()) latch_.Open();
    stream.Write("after the end");
    return absl::OkStatus();
  };
  Connect(&Routes::port_forward, "/portForward/ns/pod", Spdy("portforward.k8s.io"));
  OpenForward(1, "1");
  OpenForward(5, "2");
  Take(SpdyData(3, "", true));
  Send(SpdyRefusal(3) + SpdyData(7, "", true));
  EXPECT_TRUE(latch_.Wait());
  EXPECT_THAT(Take(SpdyData(5, "", true)), HasSubstr(SpdyData(7, "after the end")));

  OpenForward(9, "65536");
  EXPECT_THAT(Take(SpdyRefusal(11)), HasSubstr(SpdyRefusal(9)));
  for (uint32_t i = 0; i <= kMaxForwardedConnections; ++i) OpenForward(13 + 4 * i, "2");
  EXPECT_THAT(Take("already"), HasSubstr("this session has 128 connections already"));
}

TEST_F(RoutesTest, ALogsErrorIsAnHttpErrorUntilOutputHasBegunAndALimitEndsTheAnswer) {
  typed_.logs = [](const LogRequest& request, Stream& stream) {
    if (request.target.pod == "none") return absl::NotFoundError("no such pod");
    while (stream.Write("abc") && request.follow) continue;
    return absl::InternalError("cut");
  };
  EXPECT_THAT(Connect(&Routes::container_logs, "/containerLogs/ns/none/c"),
              StartsWith("HTTP/1.1 404"));
  EXPECT_THAT(Connect(&Routes::container_logs, "/containerLogs/ns/pod/c"),
              StartsWith("HTTP/1.1 200"));
  EXPECT_EQ(Take("0\r\n\r\n"), "3\r\nabc\r\n4\r\ncut\n\r\n0\r\n\r\n");
  Connect(&Routes::container_logs, "/containerLogs/ns/pod/c?follow=true&limitBytes=4");
  EXPECT_EQ(Take("0\r\n\r\n"), "3\r\nabc\r\n1\r\na\r\n0\r\n\r\n");
}

TEST_F(RoutesTest, ARawHandlerWinsAndHasAReadDeadlineAndAWayToClose) {
  raw_.exec = [](HttpExchange& exchange) {
    exchange.Upgrade({});
    exchange.SetReadTimeout(absl::Milliseconds(1));
    char byte = 0;
    EXPECT_EQ(exchange.Read(&byte, 1), 0U);
    EXPECT_TRUE(exchange.Write("still open"));
    exchange.SetReadTimeout(absl::InfiniteDuration());
    auto reader = std::async(std::launch::async, [&] { return exchange.Read(&byte, 1); });
    exchange.Close();
    EXPECT_EQ(reader.get(), 0U);
    EXPECT_TRUE(exchange.Closed() && !exchange.Write("closed"));
  };
  Connect(&Routes::exec, kExec, Spdy());
  EXPECT_EQ(Take("closed"), "still open");
}

}  // namespace
}  // namespace mooring::kubelet::streams
