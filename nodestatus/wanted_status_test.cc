#include <string>
#include <utility>
#include <vector>

#include "base/event/testing/sim_loop.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kube/informer/node_informer.h"
#include "nodestatus/wanted_status.h"

namespace mooring::nodestatus {
namespace {

using Strings = std::vector<std::string>;
using testing::ElementsAre;

class Wanted : public testing::Test {
 protected:
  Wanted() {
    sources_.Set(Rank::kBuiltIn, "machine",
                 {.capacity = {{"cpu", "4"}, {"memory", "8Gi"}, {"ephemeral-storage", "1Gi"}}});
    sources_.BeginGrace();
  }
  // Gives the embedder's facts, and writes the resulting status to the Node.
  const api::NodeStatus& Report(Facts facts) {
    loop_.RunFor(absl::Seconds(1));
    sources_.Set(Rank::kEmbedder, "embedder", std::move(facts));
    status_ = wanted_.For(node_, loop_.Now());
    wanted_.PrepareToSend(status_, loop_.Now());
    wanted_.Confirmed();
    return status_;
  }
  const api::NodeCondition& Ready() const { return *kube::FindCondition(node_, "Ready"); }

  sim::SimLoop loop_;
  Config config_;
  Sources sources_{loop_};
  WantedStatus wanted_{config_, sources_, 10250};
  api::Node node_;
  api::NodeStatus& status_ = *node_.mutable_status();
};

TEST_F(Wanted, PodsAreLimitedPerCoreAndAllocatableOnlyIfSomethingRunsThem) {
  config_.pods_per_core = 10;
  EXPECT_EQ(Report({}).capacity().at("pods").text(), "40");
  EXPECT_EQ(status_.allocatable().at("pods").text(), "0");
  config_.accept_pods = true;
  EXPECT_EQ(Report({}).allocatable().at("pods").text(), "40");
}

TEST_F(Wanted, WhatASourceWithdrawsIsRemovedAndWhatOthersSetIsKept) {
  (*status_.mutable_capacity())["admin.example/licence"].set_text("3");
  status_.add_conditions()->set_type("NetworkUnavailable");
  Report({.capacity = {{"example.com/gpu", "1"}}, .conditions = {{"Hot", "True"}}});
  EXPECT_TRUE(status_.allocatable().contains("example.com/gpu"));
  Report({});
  EXPECT_FALSE(status_.capacity().contains("example.com/gpu"));
  EXPECT_EQ(kube::FindCondition(node_, "Hot"), nullptr);
  EXPECT_EQ(status_.allocatable().at("admin.example/licence").text(), "3");
  EXPECT_FALSE(kube::FindCondition(node_, "NetworkUnavailable")->has_last_heartbeat_time());
}

TEST_F(Wanted, ReadyKeepsItsTransitionTimeUntilItsStatusChanges) {
  Report({});
  const auto became_ready = Ready().last_transition_time().seconds();
  Report({.pending = true});
  EXPECT_EQ(Ready().status(), "True");
  EXPECT_EQ(Ready().last_transition_time().seconds(), became_ready);
  Report({.not_ready = {"a", "b\n"}});
  EXPECT_EQ(Ready().message(), "a; b\\n");
  EXPECT_GT(Ready().last_transition_time().seconds(), became_ready);
}

TEST_F(Wanted, ANewNodeIsNotReadyWhileASourceIsPending) {
  Report({.pending = true});
  EXPECT_EQ(Ready().status(), "False");
  EXPECT_EQ(Ready().message(), "waiting for a first answer from embedder");
}

TEST_F(Wanted, DeclaredFeaturesOfAnEarlierKubeletAreClearedOnceAllSourcesHaveAnswered) {
  status_.add_declared_features("Inherited");
  status_.mutable_node_info()->set_kube_proxy_version("v1.30.0");
  EXPECT_THAT(Report({.pending = true}).declared_features(), ElementsAre("Inherited"));
  EXPECT_THAT(Report({}).declared_features(), ElementsAre());
  EXPECT_EQ(status_.node_info().kube_proxy_version(), "");
  EXPECT_THAT(Report({.declared_features = Strings{"B", "A", "B"}}).declared_features(),
              ElementsAre("A", "B"));
}

TEST_F(Wanted, VolumesInUseAreKeptUntilASourceReportsThem) {
  status_.add_volumes_in_use("old");
  EXPECT_THAT(Report({}).volumes_in_use(), ElementsAre("old"));
  EXPECT_THAT(Report({.volumes_in_use = Strings{"new"}}).volumes_in_use(), ElementsAre("new"));
  EXPECT_THAT(Report({}).volumes_in_use(), ElementsAre());
}

TEST_F(Wanted, ACloudProvidersAddressesAreKept) {
  config_.external_cloud_provider = true;
  const Facts facts{.addresses = std::vector<Address>{{"Hostname", "ours"}}};
  EXPECT_EQ(Report(facts).addresses(0).address(), "ours");
  status_.mutable_addresses(0)->set_address("theirs");
  EXPECT_EQ(Report(facts).addresses(0).address(), "theirs");
}

TEST_F(Wanted, OnlyTheLargestImagesAreListedWithFiveNamesEach) {
  config_.node_status_max_images = 1;
  Report({.images = std::vector<Image>{{{"small"}, 1}, {Strings(7, "large"), 2}}});
  ASSERT_EQ(status_.images_size(), 1);
  EXPECT_THAT(status_.images(0).names(), testing::ElementsAreArray(Strings(5, "large")));
}

}  // namespace
}  // namespace mooring::nodestatus
