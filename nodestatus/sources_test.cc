#include <string>
#include <vector>

#include "base/event/testing/sim_loop.h"
#include "gtest/gtest.h"
#include "nodestatus/sources.h"

namespace mooring::nodestatus {
namespace {

using Strings = std::vector<std::string>;

TEST(Sources, TheEmbedderOverridesASidecarWhichOverridesTheMachine) {
  sim::SimLoop loop;
  Sources sources(loop);
  sources.Set(Rank::kEmbedder, "a", {.labels = {{"all", "embedder"}}, .not_ready = {"one"}});
  sources.Set(Rank::kSidecar, "b",
              {.labels = {{"all", "sidecar"}, {"two", "sidecar"}},
               .conditions = {{"A", "True"}},
               .not_ready = {"two"},
               .system = {.os_image = "sidecar"}});
  sources.Set(Rank::kBuiltIn, "c",
              {.labels = {{"all", "machine"}, {"two", "machine"}},
               .conditions = {{"A", "False"}},
               .system = {.boot_id = "boot", .os_image = "machine"}});
  EXPECT_EQ(sources.merged(), (Facts{.labels = {{"all", "embedder"}, {"two", "sidecar"}},
                                     .conditions = {{"A", "True"}},
                                     .not_ready = {"two", "one"},
                                     .system = {.boot_id = "boot", .os_image = "sidecar"}}));
  sources.Set(Rank::kEmbedder, "a", {});
  EXPECT_EQ(sources.merged().labels.at("all"), "sidecar");
}

TEST(Sources, APendingSourceHasThirtySecondsFromTheFirstContact) {
  sim::SimLoop loop;
  Sources sources(loop);
  sources.Set(Rank::kBuiltIn, "slow", {.pending = true});
  loop.RunFor(absl::Hours(1));
  sources.BeginGrace();
  EXPECT_TRUE(sources.gathering());
  loop.RunFor(absl::Seconds(29));
  EXPECT_FALSE(sources.gathering());
  EXPECT_EQ(sources.awaited(), Strings{"slow"});
  loop.RunFor(absl::Seconds(2));
  EXPECT_FALSE(sources.starting());
  EXPECT_EQ(sources.merged().not_ready, Strings{"there is no answer from slow"});
}

TEST(Sources, RepeatingTheSameFactsNotifiesNobody) {
  sim::SimLoop loop;
  Sources sources(loop);
  int changes = 0;
  const base::Handle counter = sources.Subscribe([&] { ++changes; });
  for (int i = 0; i < 3; ++i) sources.Set(Rank::kBuiltIn, "a", {.labels = {{"a", "b"}}});
  EXPECT_EQ(changes, 1);
}

}  // namespace
}  // namespace mooring::nodestatus
