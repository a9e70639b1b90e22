#include <sys/socket.h>

#include <deque>
#include <filesystem>
#include <future>
#include <iterator>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/http/http_get.h"
#include "base/http/http_server.h"
#include "base/http/socket_stream.h"
#include "base/http/tcp.h"
#include "base/pki/testing/test_certificates.h"
#include "base/thread/mutex.h"
#include "base/tls/client_tls.h"
#include "base/tls/server_tls.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

using Request = std::shared_ptr<PendingRequest>;

// Every wait ends long before this unless the test is failing.
constexpr absl::Duration kLong = absl::Seconds(15);

class Client {
 public:
  explicit Client(int port) : stream_(ConnectTcp("127.0.0.1", port, DeadlineIn(kLong)).value()) {}

  SocketStream& stream() { return stream_; }
  void Send(absl::string_view bytes) { stream_.Write(bytes, kLong); }
  void Get(absl::string_view path) { Send(absl::StrCat("GET ", path, " HTTP/1.1\r\n\r\n")); }

  // Returns what comes up to and including `end`, or all that came before the connection closed.
  std::string ReadThrough(absl::string_view end) {
    while (!absl::StrContains(input_, end)) {
      if (!stream_.ReadInto(input_, DeadlineIn(kLong))) return std::exchange(input_, "");
    }
    const std::string text = input_.substr(0, absl::string_view(input_).find(end) + end.size());
    input_.erase(0, text.size());
    return text;
  }

  bool IsServed() {
    Get("/ping");
    return absl::EndsWith(ReadThrough("pong"), "pong");
  }

  bool GetsClosed() {
    while (stream_.ReadInto(input_, DeadlineIn(kLong))) input_.clear();
    return stream_.Closed();
  }

 private:
  SocketStream stream_;
  std::string input_;
};

std::shared_ptr<const KeyPair> PairOf(const sim::TestCertificate& certificate) {
  return LoadKeyPair(certificate.pem, certificate.key->StoredForm()).value();
}

ptrdiff_t ThreadCount() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

// The server answers /ping by itself, and leaves other requests to the test.
class HttpServerTest : public testing::Test {
 protected:
  void Start(HttpServer::Options options = {}) {
    options.address = "127.0.0.1";
    server_ = HttpServer::Listen(std::move(options)).value();
    server_->SetCertificate(PairOf(certificate_));
    server_->Serve({.route = [this](Request request) { Route(std::move(request)); },
                    .authenticated = [](const Peer& peer) { return !peer.chain.empty(); }});
  }

  void Route(Request request) {
    if (request->request().path == "/ping") return request->Respond(200, "text/plain", "pong");
    if (request->request().path == "/out-of-memory") throw std::bad_alloc();
    request->OnAbandoned([this] {
      const MutexLock lock(mutex_);
      abandoned_ = true;
      mutex_.NotifyAll();
    });
    const MutexLock lock(mutex_);
    requests_.push_back(std::move(request));
    mutex_.NotifyAll();
  }

  Request Next() {
    const MutexLock lock(mutex_);
    if (!mutex_.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !requests_.empty(); },
                      kLong)) {
      throw std::runtime_error("no request came");
    }
    Request request = std::move(requests_.front());
    requests_.pop_front();
    return request;
  }

  bool AwaitAbandoned() {
    const MutexLock lock(mutex_);
    return mutex_.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return abandoned_; }, kLong);
  }

  void Handshake(Client& client, std::shared_ptr<const KeyPair> pair = nullptr) {
    auto ssl = NewTlsClient({.server_name = "node", .verify = false, .pair = std::move(pair)});
    ASSERT_TRUE(client.stream().Handshake(std::move(ssl).value(), DeadlineIn(kLong)).ok());
  }

  static std::shared_ptr<SSL_CTX> Tls() { return NewServerContext({}, {}).value(); }
  int port() const { return server_->port(); }

  const sim::TestCertificate certificate_ =
      sim::MakeCertificate({.common_name = "node", .extensions = {{"subjectAltName", "DNS:node"}}});
  Mutex mutex_;
  std::deque<Request> requests_ ABSL_GUARDED_BY(mutex_);
  bool abandoned_ ABSL_GUARDED_BY(mutex_) = false;
  std::unique_ptr<HttpServer> server_;
};

TEST_F(HttpServerTest, RunningOutOfMemoryCostsOnlyThatClient) {
  Start();
  Client other(port());
  ASSERT_TRUE(other.IsServed());
  Client unlucky(port());
  unlucky.Get("/out-of-memory");
  EXPECT_TRUE(unlucky.GetsClosed());
  EXPECT_TRUE(other.IsServed());
}

TEST_F(HttpServerTest, AnswersPipelinedRequestsInOrderEvenAfterAHalfClose) {
  Start();
  Client client(port());
  client.Send("HEAD /1 HTTP/1.1\r\n\r\nGET /2 HTTP/1.1\r\n\r\nGET /ping HTTP/1.1\r\n\r\n");
  shutdown(client.stream().descriptor(), SHUT_WR);
  Next()->Respond(200, "text/plain", "first");
  Next()->RunHandler([](HttpExchange& exchange) { exchange.Respond(200, "text/plain", "second"); });
  const std::string text = client.ReadThrough("pong");
  EXPECT_TRUE(absl::StrContains(text, "Content-Length: 5\r\n") &&
              !absl::StrContains(text, "first"));
  EXPECT_TRUE(absl::StrContains(text, "secondHTTP/1.1 200 OK") && absl::EndsWith(text, "pong"));
}

TEST_F(HttpServerTest, IdleTricklingAndPendingClientsCostNoThread) {
  Start({.tls = Tls()});
  const ptrdiff_t threads = ThreadCount();
  std::deque<Client> clients;
  for (int i = 0; i < 10; ++i) {
    clients.emplace_back(port());
    clients.emplace_back(port()).Send("\x16\x03");
    Handshake(clients.emplace_back(port()));
    clients.back().Send("GET /ping HT");
    Handshake(clients.emplace_back(port()));
    clients.back().Get("/pending");
  }
  Handshake(clients.emplace_back(port()));
  EXPECT_TRUE(clients.back().IsServed());
  EXPECT_EQ(ThreadCount(), threads);
}

TEST_F(HttpServerTest, ClosesAConnectionWhoseRequestNeverEnds) {
  Start({.request_timeout = absl::Milliseconds(200)});
  Client client(port());
  client.Send("GET /ping HTTP/1.1\r\n");
  EXPECT_TRUE(client.GetsClosed());
}

TEST_F(HttpServerTest, AClientThatDoesNotReadItsAnswerLosesItsPlace) {
  Start({.max_connections = 1});
  Client stalled(port());
  stalled.Get("/large");
  Next()->Respond(200, "text/plain", std::string(32 << 20, 'x'));
  stalled.ReadThrough("\r\n");
  EXPECT_TRUE(Client(port()).IsServed());
}

TEST_F(HttpServerTest, UnauthenticatedClientsDisplaceOnlyEachOther) {
  Start({.tls = Tls(), .max_connections = 2});
  Client certified(port());
  Handshake(certified, PairOf(certificate_));
  Client with_token(port());
  Handshake(with_token);
  with_token.Get("/token");
  const Request pending = Next();
  pending->SetAuthenticated(true);

  std::deque<Client> strangers;
  for (int i = 0; i < 6; ++i) {
    Handshake(strangers.emplace_back(port()));
    EXPECT_TRUE(strangers.back().IsServed());
  }
  EXPECT_TRUE(strangers.front().GetsClosed());
  EXPECT_TRUE(certified.IsServed());
  pending->Respond(200, "text/plain", "done");
  EXPECT_TRUE(absl::EndsWith(with_token.ReadThrough("done"), "done"));
}

TEST_F(HttpServerTest, ANewClientGetsASecondToAuthenticateBeforeItIsDisplaced) {
  Start({.max_connections = 1});
  const absl::Time start = absl::Now();
  Client silent(port());
  EXPECT_TRUE(Client(port()).IsServed());
  EXPECT_GE(absl::Now() - start, absl::Seconds(1));
  EXPECT_TRUE(silent.GetsClosed());
}

TEST_F(HttpServerTest, LargeRequestsOfUnauthenticatedClientsShareOneMemoryLimit) {
  Start({.max_unauthenticated_bytes = 100'000});
  Client modest(port());
  modest.Send("GET /ping HTTP/1.1\r\nA: " + std::string(10'000, 'a'));
  Client greedy(port());
  greedy.Send("POST /a HTTP/1.1\r\nContent-Length: 200000\r\n\r\n" + std::string(150'000, 'a'));
  EXPECT_TRUE(greedy.GetsClosed());
  modest.Send("\r\n\r\n");
  EXPECT_TRUE(absl::EndsWith(modest.ReadThrough("pong"), "pong"));
}

TEST_F(HttpServerTest, SlowReadersShareOneBodyAndReleaseItWhenTheyLeave) {
  Start();
  std::promise<void> released;
  std::shared_ptr<const std::string> body(new std::string(32 << 20, 'x'), [&](const auto* text) {
    delete text;
    released.set_value();
  });
  std::deque<Client> readers;
  for (int i = 0; i < 5; ++i) {
    readers.emplace_back(port()).Get("/large");
    Next()->Respond(200, "text/plain", body);
    readers.back().ReadThrough("xxx");
  }
  EXPECT_EQ(body.use_count(), 6);
  body.reset();
  readers.clear();
  EXPECT_EQ(released.get_future().wait_for(absl::ToChronoSeconds(kLong)),
            std::future_status::ready);
}

TEST_F(HttpServerTest, SlowReadersOfDifferentBodiesHoldOnlyTheNewestThatFit) {
  Start({.max_response_bytes = 20 << 20});
  std::deque<Client> readers;
  std::vector<std::weak_ptr<const std::string>> bodies;
  for (int i = 0; i < 3; ++i) {
    const auto body = std::make_shared<const std::string>(8 << 20, 'x');
    bodies.push_back(body);
    readers.emplace_back(port()).Get("/large");
    Next()->Respond(200, "text/plain", body);
    readers.back().ReadThrough("xxx");
  }
  EXPECT_TRUE(bodies[0].expired());
  EXPECT_FALSE(bodies[1].expired() || bodies[2].expired());
}

TEST_F(HttpServerTest, TellsTheRouterWhenAClientLeavesAndAnswersADroppedRequest) {
  Start({.tls = Tls()});
  Client dropped(port());
  Handshake(dropped);
  dropped.Get("/dropped");
  Next();
  EXPECT_TRUE(absl::StartsWith(dropped.ReadThrough("\r\n"), "HTTP/1.1 503"));

  auto leaver = std::make_unique<Client>(port());
  Handshake(*leaver);
  leaver->Get("/left");
  const Request request = Next();
  leaver.reset();
  EXPECT_TRUE(AwaitAbandoned());
}

TEST_F(HttpServerTest, AHandlerThatThrowsGivesA500OrACutStream) {
  Start();
  Client client(port());
  client.Get("/silent");
  Next()->RunHandler([](HttpExchange&) { throw std::runtime_error("no"); });
  EXPECT_TRUE(absl::StartsWith(client.ReadThrough("answer\n"), "HTTP/1.1 500"));
  for (const bool throws : {false, true}) {
    client.Get("/stream");
    Next()->RunHandler([&](HttpExchange& exchange) {
      exchange.Stream("text/plain");
      exchange.Write("abc");
      if (throws) throw std::runtime_error("no");
    });
    EXPECT_TRUE(absl::EndsWith(client.ReadThrough("0\r\n\r\n"),
                               throws ? "3\r\nabc\r\n" : "3\r\nabc\r\n0\r\n\r\n"));
  }
}

TEST_F(HttpServerTest, AnUpgradedHandlerIsNeverDisplacedAndEndsWithTheServer) {
  Start({.max_connections = 1});
  Client client(port());
  client.Send("POST /exec HTTP/1.1\r\n\r\nearly");
  const Request request = Next();
  request->SetAuthenticated(true);
  auto closed = std::async(std::launch::async, [&] {
    bool saw_close = false;
    request->RunHandler([&](HttpExchange& exchange) {
      exchange.Upgrade({{"Upgrade", "echo"}});
      for (char byte = 0; exchange.Read(&byte, 1) == 1;) exchange.Write({&byte, 1});
      saw_close = exchange.Closed();
    });
    return saw_close;
  });
  EXPECT_TRUE(absl::StartsWith(client.ReadThrough("early"), "HTTP/1.1 101"));
  Client rival(port());
  rival.Get("/rival");
  Next()->SetAuthenticated(true);
  EXPECT_TRUE(rival.GetsClosed());
  client.Send("late");
  EXPECT_EQ(client.ReadThrough("late"), "late");
  server_.reset();
  EXPECT_TRUE(closed.get());
  EXPECT_TRUE(client.GetsClosed());
}

TEST_F(HttpServerTest, TellsAPlainClientThatThePortNeedsTls) {
  Start({.tls = Tls()});
  const absl::StatusOr<HttpReply> reply =
      HttpGet({.address = "127.0.0.1", .port = port(), .target = "/ping", .timeout = kLong});
  ASSERT_TRUE(reply.ok()) << reply.status();
  EXPECT_EQ(reply->status, 400);
  EXPECT_TRUE(absl::StrContains(reply->body, "HTTPS"));
}

TEST_F(HttpServerTest, HttpGetChecksTheServersNameAndIssuer) {
  Start({.tls = Tls()});
  const auto get = [&](const std::string& ca_pem, const std::string& name) {
    return HttpGet({.address = "127.0.0.1",
                    .port = port(),
                    .target = "/ping",
                    .tls = HttpGetOptions::Tls{.ca_pem = ca_pem, .server_name = name},
                    .timeout = kLong});
  };
  EXPECT_EQ(get(certificate_.pem, "node").value().body, "pong");
  EXPECT_EQ(get(certificate_.pem, "node.").value().body, "pong");
  EXPECT_TRUE(absl::IsPermissionDenied(get(certificate_.pem, "other").status()));
  EXPECT_TRUE(
      absl::IsPermissionDenied(get(sim::MakeCa({.common_name = "ca"}).pem, "node").status()));
  server_->SetCertificate(nullptr);
  EXPECT_FALSE(get(certificate_.pem, "node").ok());
}

}  // namespace
}  // namespace mooring::base
