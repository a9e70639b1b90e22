#include "kubelet/cli/status_view.h"

#include <functional>
#include <string>
#include <vector>

#include "base/util/json.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::cli {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr absl::Time kNow = absl::FromUnixSeconds(1'800'000'000);

StatusView HealthyView() {
  const CertificateInfo certificate{.not_before = kNow - absl::Minutes(30),
                                    .not_after = kNow + absl::Minutes(30)};
  return {.status = {.node_name = "n1",
                     .port = 10250,
                     .ready = true,
                     .last_heartbeat = kNow - absl::Seconds(3),
                     .client_certificate = certificate,
                     .serving_certificate = certificate},
          .agent = AgentState::kResponding,
          .now = kNow};
}

TEST(StatusView, HealthFollowsFromOutcomesAsWellAsWaits) {
  struct Case {
    const char* situation;
    std::function<void(StatusView&)> change;
    std::string headline;
  };
  const std::string unhealthy = "Ready, but not healthy";
  const std::string stale = unhealthy + ": the last heartbeat is older than the Lease's duration";
  const std::vector<Case> cases = {
      {"all is well", [](StatusView&) {}, "healthy"},
      {"the agent is down", [](StatusView& v) { v.agent = AgentState::kNotRunning; },
       "the agent is not running; this is what its files show"},
      {"the agent is stuck", [](StatusView& v) { v.agent = AgentState::kNotResponding; },
       "the agent is not responding; this is what its files show"},
      {"the node is not Ready", [](StatusView& v) { v.status.ready = false; }, "not Ready"},
      {"there is a wait", [](StatusView& v) { v.status.waits.emplace_back(); }, unhealthy},
      {"no heartbeat yet", [](StatusView& v) { v.status.last_heartbeat.reset(); },
       unhealthy + ": there has been no heartbeat yet"},
      {"55 s without a heartbeat", [](StatusView& v) { v.now += absl::Seconds(52); }, stale},
      {"the same with a long Lease",
       [](StatusView& v) {
         v.now += absl::Seconds(52);
         v.lease_duration = absl::Minutes(5);
       },
       "healthy"},
      {"the clock was set back since the heartbeat",
       [](StatusView& v) { v.now -= absl::Minutes(10); }, stale},
      {"an expired client certificate",
       [](StatusView& v) { v.status.client_certificate->not_after = kNow; },
       unhealthy + ": the client certificate has expired"},
      {"an expired serving certificate",
       [](StatusView& v) { v.status.serving_certificate->not_after = kNow; },
       unhealthy + ": the serving certificate has expired"},
      {"expired by the cluster's clock only",
       [](StatusView& v) { v.status.clock_skew = absl::Hours(1); },
       unhealthy + ": the client certificate has expired"},
      {"a port with no certificate", [](StatusView& v) { v.status.serving_certificate.reset(); },
       unhealthy + ": there is no serving certificate"},
      {"a token for a credential, and no port",
       [](StatusView& v) {
         v.status.port = 0;
         v.status.client_certificate.reset();
         v.status.serving_certificate.reset();
       },
       "healthy"},
  };
  for (const Case& c : cases) {
    StatusView view = HealthyView();
    c.change(view);
    EXPECT_THAT(FormatText(view), StartsWith("Node n1: " + c.headline + "\n")) << c.situation;
    EXPECT_EQ(Healthy(view), c.headline == "healthy") << c.situation;
    EXPECT_EQ(base::ParseJson(FormatJson(view)).at("healthy"), Healthy(view)) << c.situation;
  }
}

TEST(StatusView, WithAFastClockCertificatesAreShownByTheClustersTime) {
  StatusView view = HealthyView();
  EXPECT_THAT(FormatText(view), Not(HasSubstr("clock")));
  view.now += absl::Hours(2);
  *view.status.last_heartbeat += absl::Hours(2);
  view.status.clock_skew = -absl::Hours(2);
  EXPECT_TRUE(Healthy(view));
  EXPECT_THAT(FormatText(view), HasSubstr("Heartbeat    3s ago"));
  EXPECT_THAT(FormatText(view), HasSubstr("expires in 30m"));
  EXPECT_THAT(FormatText(view), HasSubstr("clock is 2h ahead of the API server's"));
  EXPECT_THAT(FormatJson(view), HasSubstr(R"("clockSkewSeconds":-7200)"));
  EXPECT_THAT(FormatClockSkew(absl::Seconds(90)), HasSubstr("1m30s behind"));
}

TEST(StatusView, TheBarShowsSpentLifeAndTheNextRotation) {
  const CertificateInfo certificate{.not_before = kNow - absl::Hours(10),
                                    .not_after = kNow + absl::Hours(20),
                                    .next_rotation = kNow + absl::Minutes(14 * 60 + 30)};
  EXPECT_THAT(FormatCertificate(certificate, kNow),
              HasSubstr("[##########--------------R-----] rotation due in 14h, expires in 20h"));
}

TEST(StatusView, AnExpiredCertificateIsMarked) {
  EXPECT_THAT(
      FormatCertificate(
          {.not_before = kNow - absl::Hours(200), .not_after = kNow - absl::Hours(72)}, kNow),
      HasSubstr("EXPIRED 3d ago"));
}

TEST(StatusView, OutsideTextStaysTextInEveryField) {
  const std::string hostile = "no\x1b[2J\n\xc2\x9b\x7f\xff\"way\"";
  const std::string shown = R"(no\x1b[2J\n\u009b\x7f\xff"way")";
  const CertificateInfo certificate{
      .common_name = hostile, .dns_names = {hostile}, .ip_addresses = {hostile}, .path = hostile};
  const StatusView view{.status = {.node_name = hostile,
                                   .api_endpoint = hostile,
                                   .conditions = {{hostile, hostile, hostile, hostile}},
                                   .client_certificate = certificate,
                                   .serving_certificate = certificate,
                                   .waits = {{hostile, hostile, hostile, kNow}}},
                        .agent = AgentState::kResponding,
                        .now = kNow};
  EXPECT_THAT(FormatText(view), HasSubstr("\n  " + shown + "\n"));
  EXPECT_EQ(base::TextAt(base::ParseJson(FormatJson(view)), "/waits/0/message"), shown);
  for (const std::string& output : {FormatText(view), FormatJson(view)}) {
    EXPECT_EQ(output.find_first_of("\x1b\x9b\x7f\xff"), std::string::npos) << output;
  }
}

TEST(StatusView, PrintableJsonKeepsItsMeaning) {
  const std::string json = "{\r\n\t\"a\": \"\\u001b \xc2\x9b \x7f \xe2\x80\xae \\\\ \xc3\xa9\"\n}";
  const std::string shown = PrintableJson(json);
  EXPECT_EQ(shown, "{\n \"a\": \"\\u001b \\u009b \\u007f \\u202e \\\\ \xc3\xa9\"\n}\n");
  EXPECT_EQ(base::ParseJson(shown), base::ParseJson(json));
}

}  // namespace
}  // namespace mooring::cli
