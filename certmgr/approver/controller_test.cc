#include "certmgr/approver/controller.h"

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/event/signal.h"
#include "base/event/testing/sim_loop.h"
#include "base/fs/testing/sim_disk.h"
#include "base/pki/testing/seeded_keys.h"
#include "base/pki/testing/test_requests.h"
#include "certmgr/machine/evidence.h"
#include "gtest/gtest.h"
#include "kube/api/api.h"
#include "kube/testing/scripted_client.h"
#include "kube/wire/wire.h"
#include "proto/node.pb.h"
#include "proto/service.pb.h"

namespace mooring::approver {
namespace {

constexpr absl::Duration kRoundTrip = absl::Milliseconds(5);

// Lists what it holds, and notes writes without acting on them. Relist makes every watch expire,
// which is how a change reaches the controller here; real watches are in the end-to-end tests.
class ListingServer final : public sim::ScriptedClient {
 public:
  explicit ListingServer(base::Loop& loop) : loop_(loop) {}

  base::Handle Call(kube::Request request,
                    std::function<void(absl::StatusOr<std::string>)> done) override {
    return loop_.After(request.method == "PUT" ? write_time : kRoundTrip,
                       [=, this] { done(Answer(request)); });
  }
  base::Handle Stream(kube::Request request, std::function<void(absl::string_view)> data,
                      std::function<void(absl::Status)> done) override {
    if (absl::StrContains(request.target, "watch=true"))
      return expired_.Subscribe([done] { done(absl::OutOfRangeError("expired")); });
    return Call(request, [=](const absl::StatusOr<std::string>& body) {
      if (body.ok()) data(*body);
      done(body.status());
    });
  }
  void Relist() { expired_.Emit(); }

  // Encoded objects, by resource and name.
  std::map<std::string, std::map<std::string, std::string>> objects;
  std::map<std::string, absl::Status> refusals;  // Of requests whose target has this text.
  std::vector<api::Csr> verdicts;
  absl::Duration write_time = kRoundTrip;
  int events = 0;
  int refused = 0;

 private:
  absl::StatusOr<std::string> Answer(const kube::Request& request) {
    for (const auto& [text, status] : refusals) {
      if (!absl::StrContains(request.target, text)) continue;
      ++refused;
      return status;
    }
    if (request.method == "POST") ++events;
    if (request.method == "PUT")
      EXPECT_TRUE(kube::Decode(request.body, verdicts.emplace_back()).ok());
    api::AnyList list;
    list.mutable_metadata()->set_resource_version("1");
    for (const auto& [resource, named] : objects) {
      if (!absl::StrContains(request.target, resource + "?")) continue;
      for (const auto& [name, object] : named) list.add_items(object);
    }
    return kube::Wrap("v1", "List", list.SerializeAsString());
  }

  base::Loop& loop_;
  base::Signal<> expired_;
};

class ControllerTest : public testing::Test {
 protected:
  ControllerTest() {
    api::Service service;
    service.mutable_spec()->add_cluster_ips("10.96.0.1");
    server_.objects["services"]["kubernetes"] = service.SerializeAsString();
  }

  void Start(const std::string& inventory = "") {
    const PolicyOptions options{.use_inventory = !inventory.empty(),
                                .trust_node_status = inventory.empty()};
    controller_.emplace(env_, server_,
                        Controller::Options{.serving = Policy::Create(options).value(),
                                            .view = {.inventory_file = inventory}});
  }

  void PutNode(const std::string& name, const std::string& address) {
    api::Node node;
    node.mutable_metadata()->set_name(name);
    node.mutable_status()->add_addresses()->set_address(address);
    server_.objects["nodes"][name] = node.SerializeAsString();
  }

  void PutCsr(const std::string& name, const std::string& node, const std::string& san,
              size_t padding = 0) {
    api::Csr csr;
    csr.mutable_metadata()->set_name(name);
    csr.mutable_metadata()->set_resource_version("7");
    csr.mutable_metadata()->mutable_creation_timestamp()->set_seconds(++created_);
    (*csr.mutable_metadata()->mutable_annotations())["padding"].resize(padding, 'x');
    api::CsrSpec& spec = *csr.mutable_spec();
    spec.set_signer_name(std::string(kServingSigner));
    spec.set_username("system:node:" + node);
    spec.add_groups("system:nodes");
    spec.add_usages("digital signature");
    spec.add_usages("server auth");
    spec.set_request(sim::TestRequest{.common_name = spec.username(), .sans = {san}}.Pem());
    server_.objects["certificatesigningrequests"][name] = csr.SerializeAsString();
  }

  bool Approved(const std::string& name) const {
    return std::ranges::any_of(server_.verdicts, [&](const api::Csr& csr) {
      return csr.metadata().name() == name && csr.status().conditions(0).type() == "Approved";
    });
  }
  bool ApprovedWithin(const std::string& name, absl::Duration limit = absl::Seconds(10)) {
    return loop_.RunUntil([&] { return Approved(name); }, limit);
  }
  bool Reports(const std::string& sample) const {
    return absl::StrContains(controller_->Metrics(), "\nmooring_approver_" + sample + "\n");
  }

  sim::SimLoop loop_;
  std::shared_ptr<sim::SimDisk> disk_ = std::make_shared<sim::SimDisk>(loop_);
  base::Env env_{loop_, disk_, nullptr, {}};
  ListingServer server_{loop_};
  int64_t created_ = 0;
  std::optional<Controller> controller_;
};

TEST_F(ControllerTest, AWriteWhoseCsrHasLeftTheQueueIsNotCancelledAndDelaysNoOther) {
  server_.write_time = absl::Seconds(9);
  PutNode("a", "10.0.0.1");
  PutCsr("csr", "a", "10.0.0.1");
  Start();
  loop_.RunFor(absl::Seconds(1));
  server_.objects["certificatesigningrequests"].clear();
  server_.write_time = kRoundTrip;
  PutCsr("next", "a", "10.0.0.1");
  server_.Relist();
  EXPECT_TRUE(ApprovedWithin("next", absl::Seconds(2)));
  EXPECT_FALSE(Approved("csr"));
  EXPECT_TRUE(ApprovedWithin("csr"));
}

TEST_F(ControllerTest, AnApprovalCarriesTheVersionThatWasJudgedAndAConflictIsNotRetried) {
  PutNode("a", "10.0.0.1");
  PutCsr("won", "a", "10.0.0.1");
  PutCsr("lost", "a", "10.0.0.1");
  server_.refusals["/lost/"] = absl::AbortedError("conflict");
  Start();
  loop_.RunFor(absl::Minutes(1));
  ASSERT_EQ(server_.verdicts.size(), 1);
  EXPECT_EQ(server_.verdicts[0].metadata().resource_version(), "7");
  EXPECT_EQ(server_.refused, 1);
}

TEST_F(ControllerTest, AFloodIsPacedAndDelaysNoOtherNode) {
  PutNode("quiet", "10.0.0.1");
  PutCsr("z", "quiet", "10.0.0.1");
  for (int i = 0; i < 300; ++i) PutCsr(absl::StrCat("bad-", i), "loud", "kubernetes");
  Start();
  EXPECT_TRUE(ApprovedWithin("z", 2 * kRoundTrip));
  loop_.RunFor(absl::Seconds(1));
  EXPECT_LT(server_.verdicts.size(), 80);
  loop_.RunFor(absl::Seconds(6));
  EXPECT_TRUE(Reports(R"(verdicts_total{verdict="deny",rule="NotReserved"} 300)"));
}

TEST_F(ControllerTest, ARequesterOverItsMemoryLimitLosesItsOldestCsrs) {
  PutNode("a", "10.0.0.1");
  for (const char* name : {"c-oldest", "a-middle", "b-newest"}) {
    PutCsr(name, "a", "10.0.0.1", Lane::kMaxBytes * 2 / 5);
  }
  Start();
  EXPECT_FALSE(ApprovedWithin("c-oldest"));
  EXPECT_TRUE(Approved("a-middle") && Approved("b-newest"));
  EXPECT_TRUE(Reports("dropped_csrs_total 1"));
}

TEST_F(ControllerTest, ACsrOverTheMemoryLimitPushesOutNoOther) {
  PutNode("a", "10.0.0.1");
  PutCsr("a-small", "a", "10.0.0.1");
  PutCsr("b-huge", "a", "10.0.0.1", Lane::kMaxBytes);
  Start();
  EXPECT_TRUE(ApprovedWithin("a-small"));
  EXPECT_FALSE(ApprovedWithin("b-huge"));
  EXPECT_TRUE(Reports("dropped_csrs_total 1"));
}

TEST_F(ControllerTest, ANameThatAnotherRequesterHasTakenLeavesItsOldLane) {
  PutCsr("shared", "a", "10.0.0.1");
  Start();
  loop_.RunFor(absl::Seconds(1));
  PutCsr("shared", "b", "10.0.0.2");
  server_.Relist();
  loop_.RunFor(absl::Seconds(1));
  EXPECT_TRUE(Reports("unsettled_csrs 1"));
}

TEST_F(ControllerTest, ItIsNotReadyWhileAWatchDoesNotWork) {
  Start();
  loop_.RunFor(absl::Seconds(25));
  EXPECT_TRUE(controller_->ready());
  loop_.RunFor(absl::Seconds(10));  // This server never answers a watch.
  EXPECT_TRUE(absl::StrContains(controller_->Readiness().message(), "WatchNotCurrent"));
}

TEST_F(ControllerTest, ARequestersTextIsEscapedInItsVerdict) {
  PutCsr("hostile", "a", "dns:\x1b[2J\n\xc2\x9b");
  Start();
  ASSERT_TRUE(loop_.RunUntil([&] { return !server_.verdicts.empty(); }, absl::Seconds(1)));
  EXPECT_EQ(server_.verdicts[0].status().conditions(0).message(),
            R"(AlternativeNames: SAN "\x1b[2j\n\u009b" is not a DNS name)");
}

TEST_F(ControllerTest, AWriteThatKeepsFailingIsRetriedAndBlocksNoOther) {
  PutNode("a", "10.0.0.1");
  PutCsr("older", "a", "10.0.0.1");
  PutCsr("refused", "a", "10.0.0.1");
  server_.refusals["/refused/"] = absl::InternalError("a webhook is down");
  Start();
  EXPECT_TRUE(ApprovedWithin("older"));
  loop_.RunFor(absl::Minutes(1));
  EXPECT_LT(server_.refused, 30);
  server_.refusals.clear();
  EXPECT_TRUE(ApprovedWithin("refused"));
}

TEST_F(ControllerTest, NothingIsJudgedUntilNodesAndServiceAreRead) {
  for (const std::string unread : {"nodes?", "services?"}) {
    PutNode("a", "10.0.0.1");
    PutCsr(unread, "a", "10.0.0.1");
    server_.refusals[unread] = absl::PermissionDeniedError("no");
    Start();
    EXPECT_FALSE(ApprovedWithin(unread));
    EXPECT_FALSE(controller_->ready());
    EXPECT_EQ(server_.events, 0);
    server_.refusals.clear();
    EXPECT_TRUE(ApprovedWithin(unread));
  }
}

TEST_F(ControllerTest, WhatWasDeletedWhileUnwatchedIsForgotten) {
  PutNode("a", "10.0.0.1");
  PutNode("b", "10.0.0.1");
  PutCsr("of-a", "a", "10.0.0.1");
  PutCsr("of-b", "b", "10.0.0.1");
  Start();
  EXPECT_FALSE(ApprovedWithin("of-a"));
  server_.Relist();
  EXPECT_FALSE(ApprovedWithin("of-a"));
  EXPECT_EQ(server_.events, 2);

  server_.objects["nodes"].erase("b");
  server_.objects["certificatesigningrequests"].erase("of-b");
  server_.Relist();
  EXPECT_TRUE(ApprovedWithin("of-a"));
  EXPECT_TRUE(Reports("unsettled_csrs 1"));
}

TEST_F(ControllerTest, AShortWaitMakesNoEvent) {
  PutCsr("early", "a", "10.0.0.1");
  Start();
  loop_.RunFor(Lane::kEventDelay / 2);
  PutNode("a", "10.0.0.1");
  server_.Relist();
  EXPECT_TRUE(ApprovedWithin("early"));
  EXPECT_EQ(server_.events, 0);
}

TEST_F(ControllerTest, ABadInventoryLeavesTheLastGoodOneInUse) {
  disk_->Put("/etc/inventory", "a: [10.0.0.1]");
  Start("/etc/inventory");
  loop_.RunFor(absl::Seconds(1));
  disk_->Put("/etc/inventory", "a: [10.0.0.1");
  loop_.RunFor(absl::Seconds(1));
  PutNode("a", "10.0.0.1");
  PutCsr("renewal", "a", "10.0.0.1");
  server_.Relist();
  EXPECT_TRUE(ApprovedWithin("renewal"));
  EXPECT_TRUE(Reports("inventory_stale 1"));
}

TEST_F(ControllerTest, AFloodFromTheSharedTokenDelaysNoListedMachine) {
  const auto key = sim::KeyFromSeed("machine");
  const std::string request = sim::TestRequest{.common_name = "system:node:edge"}.Pem();
  for (int i = 0; i < 500; ++i) {
    api::Csr csr;
    csr.mutable_metadata()->set_name(absl::StrCat("csr-", i));
    // A lane takes its newest CSR first, and the machine's is the oldest.
    csr.mutable_metadata()->mutable_creation_timestamp()->set_seconds(i);
    csr.mutable_spec()->set_username("system:bootstrap:abcdef");
    csr.mutable_spec()->set_request(request);
    csr.mutable_spec()->add_usages("digital signature");
    csr.mutable_spec()->add_usages("client auth");
    (*csr.mutable_metadata()->mutable_annotations())[certmgr::kEvidenceAnnotation] =
        i == 0 ? certmgr::Evidence::Sign(csr, *key, {}, absl::UnixEpoch())->Format() : "junk";
    server_.objects["certificatesigningrequests"][csr.metadata().name()] = csr.SerializeAsString();
  }
  const MachineSources sources{.list_file = "/machines"};
  disk_->Put(sources.list_file, certmgr::MachineLine("edge", key->public_key()));
  controller_.emplace(
      env_, server_,
      Controller::Options{.clients = ClientApprover::Options{
                              sources, Machines::Read(*disk_, sources).value(), 3600}});
  loop_.RunFor(absl::Milliseconds(100));
  EXPECT_LT(server_.verdicts.size(), 50);
  EXPECT_TRUE(std::ranges::any_of(server_.verdicts, [](const api::Csr& csr) {
    return csr.metadata().name() == "csr-0" && csr.status().conditions(0).type() == "Approved";
  }));
}

}  // namespace
}  // namespace mooring::approver
