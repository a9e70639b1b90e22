#include <vector>

#include "certmgr/rotation/ca_tracker.h"
#include "certmgr/testing/pairs.h"
#include "gtest/gtest.h"

namespace mooring::certmgr {
namespace {

TEST(OvertakenByCaRotation, HoldsOnlyAfterAChangeThatMatters) {
  using Cas = std::vector<base::Certificate>;
  const auto old_pair = sim::TestPair{.key = "old"}.Make();
  const base::Certificate old_ca = old_pair->leaf();
  const base::Certificate extended =
      sim::TestPair{.key = "old", .lifetime = absl::Hours(1)}.Make()->leaf();
  const base::Certificate new_ca = sim::TestPair{.key = "new"}.Make()->leaf();
  const auto pair = sim::TestPair{.issuer = old_pair.get()}.Make();
  const struct {
    const char* situation;
    Cas at_issue;
    Cas now;
    bool overtaken;
  } kCases[] = {
      {"nothing has changed", {old_ca}, {old_ca}, false},
      {"the CA was extended with the same key", {old_ca}, {extended, old_ca}, false},
      {"a new CA has appeared", {old_ca}, {old_ca, new_ca}, true},
      {"the CA was replaced while the node was off", {old_ca}, {new_ca}, true},
      {"its issuer has left the bundle", {old_ca, new_ca}, {new_ca}, true},
      {"another CA has left the bundle", {old_ca, new_ca}, {old_ca}, false},
      {"its signer has a CA of its own", {new_ca}, {new_ca}, false},
  };
  for (const auto& [situation, at_issue, now, overtaken] : kCases) {
    EXPECT_EQ(OvertakenByCaRotation(MakeCaRecord(*pair, at_issue), *pair, now), overtaken)
        << situation;
  }
}

TEST(PredatesCas, TellsAReplacedCaFromASignerWithItsOwn) {
  const auto ca = [](const std::string& key, int hour) {
    return sim::TestPair{.key = key, .not_before = absl::UnixEpoch() + absl::Hours(hour)}.Make();
  };
  const auto signer = ca("signer", 0);
  const auto pair =
      sim::TestPair{.not_before = absl::UnixEpoch() + absl::Hours(5), .issuer = signer.get()}
          .Make();
  EXPECT_TRUE(PredatesCas(*pair, {ca("new", 9)->leaf()}));
  EXPECT_FALSE(PredatesCas(*pair, {ca("cluster", 1)->leaf()}));
  EXPECT_FALSE(PredatesCas(*pair, {ca("signer", 9)->leaf()}));
}

}  // namespace
}  // namespace mooring::certmgr
