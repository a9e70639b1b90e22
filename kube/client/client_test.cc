// The client over a scripted transport, in simulated time.

#include "kube/client/client.h"

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/event/testing/sim_loop.h"
#include "base/fs/memory_files.h"
#include "base/pki/testing/seeded_keys.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kube/client/testing/scripted_transport.h"

namespace mooring::kube {
namespace {

using absl::Milliseconds;
using absl::Minutes;
using absl::Seconds;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class ClientTest : public testing::Test {
 protected:
  using Reply = absl::StatusOr<std::string>;

  ClientTest() {
    client->SetCluster({.servers = {"https://api.test"}});
    client->SetCredential({.token = "secret"});
  }

  // Starts a call. The result appears in what this returns.
  std::optional<Reply>& Start(Request request = {.target = "/"}) {
    std::optional<Reply>& result = results.emplace_back();
    work.push_back(client->Call(std::move(request), [&result](Reply reply) { result = reply; }));
    return result;
  }

  std::optional<Reply>& StartWatch() {
    std::optional<Reply>& result = results.emplace_back();
    work.push_back(client->Stream(
        {.target = "/watch", .timeout = Minutes(10)}, [](absl::string_view) {},
        [&result](const absl::Status& status) { result = status.ok() ? Reply("") : status; }));
    loop.RunFor(Seconds(1));
    return result;
  }

  // Makes a call, and sets `took`.
  absl::Status Call(Request request = {.target = "/"}) {
    const base::MonoTime start = loop.Mono();
    const std::optional<Reply>& result = Start(std::move(request));
    EXPECT_TRUE(loop.RunUntil([&] { return result.has_value(); }, Minutes(10)));
    took = loop.Mono() - start;
    return result.value_or(absl::UnknownError("no result")).status();
  }

  absl::Status Prove(const std::string& target) {
    std::optional<absl::Status> result;
    const base::Handle proof = client->ProveCredential(
        {.token = "new"}, {.target = target}, [&](const absl::Status& status) { result = status; });
    EXPECT_TRUE(loop.RunUntil([&] { return result.has_value(); }, Minutes(1)));
    return result.value_or(absl::UnknownError("no result"));
  }

  std::vector<std::string> Reasons() const {
    std::vector<std::string> reasons;
    for (const Wait& wait : env.waits.List()) reasons.push_back(wait.reason);
    return reasons;
  }

  sim::SimLoop loop;
  std::vector<std::string> warnings;
  std::shared_ptr<base::MemoryFiles> files = std::make_shared<base::MemoryFiles>();
  base::Env env{loop, files, std::make_shared<sim::SeededKeys>(),
                base::Logger(
                    [this](const LogRecord& record) {
                      if (record.severity == Severity::kWarning) warnings.push_back(record.text);
                    },
                    0)};
  sim::ScriptedTransport network{loop};
  std::unique_ptr<Client> client = Client::Create(env, network, "api");
  std::deque<std::optional<Reply>> results;
  std::vector<base::Handle> work;
  absl::Duration took;
};

// Each suite is named after the layer that it is about.
using DialerTest = ClientTest;
using LinkTest = ClientTest;
using ExchangeTest = ClientTest;
using ChannelTest = ClientTest;

TEST_F(DialerTest, ASilentAddressIsOvertakenByTheNext) {
  network.addresses = {"192.0.2.1", "192.0.2.2"};
  network.silent = {"192.0.2.1"};
  EXPECT_TRUE(Call().ok());
  EXPECT_LT(took, Seconds(2));
}

TEST_F(DialerTest, AHungLookUpIsNamed) {
  network.look_up_time = absl::InfiniteDuration();
  EXPECT_THAT(Call().message(), HasSubstr("api.test:443: looking up the name timed out"));
  EXPECT_THAT(Reasons(), ElementsAre("ApiServerNameNotResolved"));
}

TEST_F(DialerTest, WhenALookUpHangsTheLastAddressesAreUsed) {
  ASSERT_TRUE(Call().ok());
  network.look_up_time = absl::InfiniteDuration();
  client->SetCredential({.token = "another"});
  EXPECT_TRUE(Call().ok());
  EXPECT_THAT(Reasons(), IsEmpty());
}

TEST_F(DialerTest, AHandshakeThatProgressesIsNotCutOff) {
  network.round_trip = Seconds(8);
  network.look_up_time = Seconds(8);
  EXPECT_TRUE(Call().ok());
  EXPECT_EQ(client->round_trip(), Seconds(8));
}

TEST_F(DialerTest, ARoundTripBeyondTheUsualTimeoutConnectsOnALaterRound) {
  network.round_trip = Seconds(15);
  EXPECT_THAT(Call().message(), HasSubstr("timed out while waiting for the TCP handshake"));
  const base::MonoTime start = loop.Mono();
  while (!Call().ok()) ASSERT_LT(loop.Mono() - start, Minutes(1));
  EXPECT_THAT(Reasons(), IsEmpty());
}

TEST_F(LinkTest, OnAFastLinkAStallIsNoticedInEightSeconds) {
  ASSERT_TRUE(Call().ok());
  network.StallOpenConnections();
  EXPECT_THAT(Call({.method = "PUT", .target = "/"}).message(), HasSubstr("stalled"));
  EXPECT_LT(took, Milliseconds(8100));
  EXPECT_TRUE(Call().ok());
}

TEST_F(LinkTest, AnIdleWatchNoticesAStall) {
  const auto& watch = StartWatch();
  network.StallOpenConnections();
  EXPECT_TRUE(loop.RunUntil([&] { return watch.has_value(); }, Seconds(37)));
}

TEST_F(LinkTest, TheRoundTripFollowsTheLinkInBothDirections) {
  ASSERT_TRUE(Call().ok());
  network.round_trip = Seconds(5);
  ASSERT_TRUE(Call().ok());
  loop.RunFor(Seconds(5));
  EXPECT_EQ(client->AllowForLink(Seconds(10)), Seconds(30));
  network.round_trip = Milliseconds(10);
  ASSERT_TRUE(Call().ok());
  EXPECT_EQ(client->round_trip(), Milliseconds(10));
  EXPECT_EQ(network.connections(), 1);
}

TEST_F(ExchangeTest, AReplyThatKeepsComingIsNotCutOff) {
  network.replies["/"] = {.pieces = 20, .piece_time = Seconds(3)};
  EXPECT_TRUE(Call().ok());
  EXPECT_GE(took, Seconds(60));
}

TEST_F(ExchangeTest, ARequestIsHeldBackByPartOfARoundTrip) {
  network.round_trip = Seconds(1);
  ASSERT_TRUE(Call().ok());
  ASSERT_TRUE(Call().ok());
  const absl::Duration usual = took;
  ASSERT_TRUE(Call({.target = "/", .hold_back = 0.5}).ok());
  EXPECT_NEAR(absl::FDivDuration(took - usual, client->round_trip()), 0.5, 0.1);
}

TEST_F(ExchangeTest, AReplyThatStopsTimesOut) {
  network.replies["/"] = {.pieces = 1, .piece_time = Minutes(5)};
  EXPECT_TRUE(absl::IsDeadlineExceeded(Call()));
  EXPECT_LT(took, Seconds(11));
}

TEST_F(ExchangeTest, AnEmbeddersTimeoutCoversEverything) {
  network.round_trip = Seconds(1);
  network.replies["/"] = {.pieces = 20, .piece_time = Seconds(1)};
  EXPECT_TRUE(
      absl::IsDeadlineExceeded(Call({.target = "/", .timeout = Seconds(7), .for_embedder = true})));
  EXPECT_EQ(took, Seconds(7));
}

TEST_F(ExchangeTest, AHungRequestTimesOutHoweverBusyTheConnectionIs) {
  network.replies["/busy"] = {.pieces = 1000, .piece_time = Milliseconds(100)};
  network.replies["/"] = {.delay = absl::InfiniteDuration()};
  Start({.target = "/busy"});
  EXPECT_TRUE(absl::IsDeadlineExceeded(Call()));
  EXPECT_LT(took, Seconds(11));
}

TEST_F(ExchangeTest, AReplyThatIsQueuedBehindOthersIsWaitedFor) {
  network.replies["/busy"] = {.pieces = 100, .piece_time = Seconds(1)};
  Start({.target = "/busy"});
  loop.RunFor(Seconds(1));
  network.round_trip = Seconds(25);
  EXPECT_TRUE(Call().ok());
}

TEST_F(ExchangeTest, ALargeUploadGetsTimeForItsSize) {
  network.replies["/"] = {.delay = Seconds(50)};
  EXPECT_TRUE(Call({.method = "PUT", .target = "/", .body = std::string(100'000, 'x')}).ok());
}

TEST_F(ExchangeTest, RetryAfterIsFollowedOnlyUntilTheTimeout) {
  network.replies["/"] = {.status = 429, .headers = {{"retry-after", "3"}}};
  EXPECT_EQ(HttpStatus(Call()), 429);
  EXPECT_LT(took, Seconds(11));
  EXPECT_GE(client->counts().at({"GET", 429}), 3U);
}

TEST_F(ExchangeTest, OnlyWhatIsSafeIsResent) {
  const struct {
    const char* method;
    absl::Status failure;
    size_t sent;
  } cases[] = {{"GET", absl::UnavailableError("reset"), 3},
               {"POST", absl::UnavailableError("reset"), 1},
               {"POST", absl::AbortedError("refused stream"), 10}};
  for (const auto& [method, failure, sent] : cases) {
    network.sent.clear();
    network.replies["/"] = {.failure = failure};
    EXPECT_TRUE(absl::IsUnavailable(Call({.method = method, .target = "/"})));
    EXPECT_EQ(network.sent.size(), sent) << method << " " << failure;
  }
}

TEST_F(ExchangeTest, AReplyOverTheLimitIsRefused) {
  network.replies["/"] = {.pieces = 4};
  EXPECT_TRUE(Call({.target = "/", .max_reply_size = 4}).ok());
  EXPECT_TRUE(absl::IsDataLoss(Call({.target = "/", .max_reply_size = 3})));
}

TEST_F(ChannelTest, FullConnectionsBringAnotherWhichClosesWhenUnused) {
  network.max_streams = 2;
  StartWatch();
  StartWatch();
  EXPECT_TRUE(Call().ok());
  EXPECT_EQ(network.open_connections(), 2);
  loop.RunFor(Seconds(61));
  EXPECT_EQ(network.open_connections(), 1);
}

TEST_F(ChannelTest, ABurstIsBoundedAndAHeartbeatGoesFirst) {
  network.http1 = true;
  network.replies["/slow"] = {.delay = Seconds(5)};
  for (int i = 0; i < 100; ++i) Start({.target = "/slow", .timeout = Minutes(1)});
  loop.RunFor(Seconds(3));
  EXPECT_EQ(network.open_connections(), 32);
  EXPECT_TRUE(Call({.target = "/", .urgent = true}).ok());
  EXPECT_LT(took, Seconds(1));
  loop.RunFor(Minutes(1));
  for (const auto& result : results) EXPECT_TRUE(result && result->ok());
}

TEST_F(ChannelTest, WithoutPingsATimeoutRestartsTheWatches) {
  network.http1 = true;
  const auto& watch = StartWatch();
  ASSERT_TRUE(Call().ok());
  network.StallOpenConnections();
  EXPECT_TRUE(absl::IsDeadlineExceeded(Call()));
  EXPECT_TRUE(Call().ok());
  EXPECT_TRUE(watch.has_value());
}

TEST_F(ChannelTest, AServerThatOnlyFailsOrRedirectsIsLeft) {
  for (const int status : {503, 302}) {
    client->SetCluster({.servers = {absl::StrCat("https://bad", status), "https://good"}});
    network.replies["/"] = {.status = status};
    for (int i = 0; i < 3; ++i) EXPECT_EQ(HttpStatus(Call()), status);
    EXPECT_THAT(Reasons(), ElementsAre("ApiServerFailing"));
    network.replies.clear();
    EXPECT_TRUE(Call().ok());
    EXPECT_EQ(client->endpoint(), "https://good:443");
    EXPECT_THAT(Reasons(), IsEmpty());
  }
}

TEST_F(ChannelTest, AnAnswerOnAnOldConnectionDoesNotHideThatNewOnesFail) {
  network.max_streams = 1;
  network.replies["/slow"] = {.delay = Seconds(5)};
  const auto& slow = Start({.target = "/slow"});
  loop.RunFor(Seconds(1));
  network.refusing = true;
  EXPECT_FALSE(Call().ok());
  ASSERT_TRUE(loop.RunUntil([&] { return slow.has_value(); }, Seconds(5)));
  EXPECT_THAT(Reasons(), ElementsAre("ApiServerUnreachable"));
  network.refusing = false;
  loop.RunFor(Seconds(6));
  EXPECT_THAT(Reasons(), IsEmpty());
}

TEST_F(ClientTest, AnEmbeddersFailuresCountForNothing) {
  client->SetCluster({.servers = {"https://first", "https://second"}});
  int answers = 0;
  const base::Handle counter = client->OnAnswer([&](int) { ++answers; });
  for (const sim::ScriptedTransport::Reply& reply :
       {sim::ScriptedTransport::Reply{.status = 401}, {.status = 503}, {.delay = Minutes(1)}}) {
    network.replies["/"] = reply;
    for (int i = 0; i < 5; ++i) EXPECT_FALSE(Call({.target = "/", .for_embedder = true}).ok());
  }
  EXPECT_EQ(answers, 0);
  EXPECT_EQ(network.connections(), 1);
  EXPECT_THAT(Reasons(), IsEmpty());
}

TEST_F(ClientTest, OnlyAnAuthenticatedAnswerProvesACredential) {
  for (const auto& [status, proves] : std::map<int, bool>{{200, true},
                                                          {302, false},
                                                          {400, false},
                                                          {401, false},
                                                          {403, true},
                                                          {404, true},
                                                          {502, false}}) {
    client->SetCredential({.token = "old"});
    network.replies["/probe"] = {.status = status};
    EXPECT_EQ(Prove("/probe").ok(), proves) << status;
    ASSERT_TRUE(Call().ok());
    EXPECT_EQ(network.sent.back().headers.back().second, proves ? "Bearer new" : "Bearer old");
  }
}

TEST_F(ClientTest, WithoutACredentialRequestsGoAlongWithTheFirstProofOnly) {
  client = Client::Create(env, network, "api");
  client->SetCluster({.servers = {"https://api.test"}});
  network.replies["/hang"] = {.delay = Minutes(1)};
  EXPECT_TRUE(absl::IsFailedPrecondition(Call()));
  for (const bool first : {true, false}) {
    const base::Handle proof =
        client->ProveCredential({.token = "new"}, {.target = "/hang"}, [](const absl::Status&) {});
    EXPECT_EQ(Call().ok(), first);
    EXPECT_FALSE(client->has_credential());
  }
}

TEST_F(ClientTest, WithoutACredentialAProofThatCannotConnectIsNamed) {
  client = Client::Create(env, network, "api");
  client->SetCluster({.servers = {"https://api.test"}});
  network.refusing = true;
  EXPECT_FALSE(Prove("/").ok());
  EXPECT_THAT(Reasons(), ElementsAre("ApiServerUnreachable"));
  loop.RunFor(Minutes(1));
  EXPECT_THAT(Reasons(), IsEmpty());
}

TEST_F(ClientTest, AClientThatExpectsACertificateConnectsBeforeItsFirstRequest) {
  network.round_trip = Seconds(1);
  client->ExpectCertificate();
  client->SetCredential({.token = "bootstrap"});
  loop.RunFor(Seconds(5));
  ASSERT_TRUE(Call().ok());
  EXPECT_EQ(took, Seconds(1));
}

TEST_F(ClientTest, EachWarningIsLoggedOnce) {
  network.replies["/"] = {
      .headers = {{"warning", R"(299 - "use \"v2\"")"}, {"warning", R"(110 cache "stale")"}}};
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(Call().ok());
  EXPECT_THAT(warnings, ElementsAre(HasSubstr(R"(use \"v2\")")));
}

TEST_F(ChannelTest, AGoawayMeansUnreachableOnlyIfItLeavesNoRequestToBeAnswered) {
  network.replies["/"] = {.status = 401, .delay = Seconds(1)};
  network.replies["/late"] = {.failure = absl::AbortedError("refused"), .goaway = true};
  Start();
  const std::optional<Reply>& late = Start({.target = "/late"});
  ASSERT_TRUE(loop.RunUntil([&] { return client->counts().contains({"GET", 0}); }, Seconds(1)));
  EXPECT_THAT(Reasons(), IsEmpty());
  ASSERT_TRUE(loop.RunUntil([&] { return late.has_value(); }, Minutes(1)));
  EXPECT_THAT(Reasons(), ElementsAre("ApiServerUnreachable"));
}

TEST_F(ClientTest, AnIdleOrDestroyedClientLeavesNoWait) {
  network.refusing = true;
  EXPECT_FALSE(Call().ok());
  EXPECT_THAT(Reasons(), ElementsAre("ApiServerUnreachable"));
  loop.RunFor(Seconds(40));
  EXPECT_THAT(Reasons(), IsEmpty());

  client->SetCredential({.token_file = "/missing"});
  EXPECT_FALSE(Call().ok());
  EXPECT_THAT(Reasons(), ElementsAre("TokenFileUnusable"));
  client.reset();
  EXPECT_THAT(Reasons(), IsEmpty());
}

TEST_F(ClientTest, ATokenFileThatHangsIsNamed) {
  ASSERT_TRUE(files->Put("/token", "secret").ok());
  loop.set_offload_time(absl::Hours(1000));
  client->SetCredential({.token_file = "/token"});
  for (int i = 0; i < 2; ++i) EXPECT_FALSE(Call().ok());
  ASSERT_THAT(Reasons(), ElementsAre("OperationOverdue"));
  EXPECT_THAT(env.waits.List().front().message, HasSubstr("reading /token"));
}

}  // namespace
}  // namespace mooring::kube
