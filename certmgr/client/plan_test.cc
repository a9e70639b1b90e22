#include <functional>
#include <string>
#include <vector>

#include "certmgr/client/plan.h"
#include "certmgr/testing/pairs.h"
#include "gtest/gtest.h"

namespace mooring::certmgr {
namespace {

using absl::Hours;
using enum ClientPlan::Action;

constexpr absl::Time kNow = absl::FromUnixSeconds(1'893'456'000);

// A certificate that is valid for ten hours, from `start` after now. Its path is its name.
Candidate Certificate(const std::string& name, absl::Duration start) {
  return {.credential = {.pair =
                             sim::TestPair{
                                 .key = name, .not_before = kNow + start, .lifetime = Hours(10)}
                                 .Make()},
          .path = name};
}

Candidate Spare(Candidate candidate) {
  candidate.spare = true;
  return candidate;
}

struct Case {
  const char* situation;
  std::vector<Candidate> on_disk;
  std::optional<Candidate> in_use;
  bool accepted = false;
  std::vector<Candidate> rejected;
  std::optional<absl::Status> bootstrap = absl::OkStatus();
  bool bootstrapped_recently = false;
  bool has_cluster = true;

  std::string uses;
  ClientPlan::Action action = kKeep;
  std::string waits_for;
};

TEST(PlanClientCredential, ChoosesTheCredentialAndWhetherToBootstrap) {
  const Candidate valid = Certificate("valid", -Hours(2));
  const Candidate newer = Certificate("newer", -Hours(1));
  const Candidate expired = Certificate("expired", -Hours(20));
  const Candidate early = Certificate("early", Hours(5));
  const Candidate token{.credential = {.token = "t"}, .path = "token"};
  Candidate anothers = Certificate("another's", -Hours(1));
  anothers.unfit = "it is for system:node:other";
  const absl::Status missing = absl::NotFoundError("no such file");

  const Case kCases[] = {
      {.situation = "a first start", .action = kBootstrap},
      {.situation = "a first start with no token",
       .bootstrap = missing,
       .action = kWait,
       .waits_for = "NoClientCredential"},
      {.situation = "a first start before the token is read",
       .bootstrap = std::nullopt,
       .action = kWait},
      {.situation = "a restart", .on_disk = {valid}, .uses = "valid"},
      {.situation = "a restart while the bootstrap kubeconfig hangs",
       .on_disk = {valid},
       .bootstrap = std::nullopt,
       .uses = "valid"},
      {.situation = "a token as the node's credential", .on_disk = {token}, .uses = "token"},
      {.situation = "two valid certificates", .on_disk = {valid, newer}, .uses = "newer"},
      {.situation = "a later spare", .on_disk = {valid, Spare(newer)}, .uses = "valid"},
      {.situation = "an expired pair and a valid spare",
       .on_disk = {expired, Spare(valid)},
       .uses = "valid"},
      {.situation = "another node's certificate", .on_disk = {anothers}, .action = kBootstrap},
      {.situation = "a credential that works and a newer one",
       .on_disk = {newer},
       .in_use = valid,
       .accepted = true,
       .uses = "valid"},
      {.situation = "an expired pair",
       .on_disk = {expired},
       .uses = "expired",
       .action = kBootstrap},
      {.situation = "an expired pair and no token",
       .on_disk = {expired},
       .bootstrap = missing,
       .uses = "expired",
       .action = kWait,
       .waits_for = "ClientCertificateExpired"},
      {.situation = "a pair that only looks expired",
       .in_use = expired,
       .accepted = true,
       .uses = "expired"},
      {.situation = "a pair that is not valid yet and no token",
       .on_disk = {expired, early},
       .bootstrap = missing,
       .uses = "early",
       .action = kWait,
       .waits_for = "ClientCertificateNotYetValid"},
      {.situation = "a rejected pair",
       .in_use = valid,
       .rejected = {valid},
       .uses = "valid",
       .action = kBootstrap},
      {.situation = "a rejected pair and an untried token",
       .on_disk = {token},
       .in_use = valid,
       .rejected = {valid},
       .uses = "token",
       .action = kBootstrap},
      {.situation = "a rejected pair and its predecessor",
       .on_disk = {Spare(valid)},
       .in_use = newer,
       .rejected = {newer},
       .uses = "newer",
       .action = kBootstrap},
      {.situation = "a rejection right after a bootstrap",
       .in_use = valid,
       .rejected = {valid},
       .bootstrapped_recently = true,
       .uses = "valid",
       .action = kWait,
       .waits_for = "ClientCredentialRejected"},
      {.situation = "a pair but no word of the cluster",
       .on_disk = {valid},
       .bootstrap = missing,
       .has_cluster = false,
       .uses = "valid",
       .action = kWait,
       .waits_for = "NoClientCredential"},
  };
  const ClientConfig config{
      .node_name = "n", .kubeconfig = "/kubeconfig", .bootstrap_kubeconfig = "/bootstrap"};
  for (const Case& c : kCases) {
    SCOPED_TRACE(c.situation);
    const StoredCredentials stored{.kubeconfig = missing, .candidates = c.on_disk};
    ClientSituation situation{.config = config,
                              .stored = stored,
                              .bootstrap = c.bootstrap,
                              .has_cluster = c.has_cluster,
                              .in_use = c.in_use,
                              .accepted = c.accepted,
                              .bootstrapped_recently = c.bootstrapped_recently,
                              .now = kNow};
    for (const Candidate& candidate : c.rejected)
      situation.rejected.insert(candidate.Fingerprint());
    const ClientPlan plan = PlanClientCredential(situation);
    EXPECT_EQ(plan.choice.winner.value_or(Candidate()).path, c.uses);
    EXPECT_EQ(plan.action, c.action);
    EXPECT_EQ(plan.obstacle.value_or(Wait()).reason, c.waits_for);
  }
}

TEST(PlanClientCredential, BlamesTheClockOnlyUntilTheServerHasToldTheTime) {
  const ClientConfig config{.node_name = "n", .kubeconfig = "/kubeconfig"};
  const StoredCredentials stored{.kubeconfig = LoadedKubeconfig(),
                                 .candidates = {Certificate("expired", -Hours(20))}};
  for (const bool checked : {false, true}) {
    const Wait wait = PlanClientCredential({.config = config,
                                            .stored = stored,
                                            .bootstrap = absl::NotFoundError(""),
                                            .now = kNow,
                                            .clock_checked = checked})
                          .obstacle.value();
    EXPECT_EQ(wait.remedy.find("timedatectl") == std::string::npos, checked) << wait.remedy;
  }
}

}  // namespace
}  // namespace mooring::certmgr
