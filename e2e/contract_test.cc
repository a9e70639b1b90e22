// What the simulation assumes of an API server. Each test runs against its model and a real one.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/fs/testing/sim_disk.h"
#include "base/pki/testing/seeded_keys.h"
#include "e2e/harness/harness.h"
#include "e2e/harness/relay.h"
#include "e2e/sim/controllers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kube/session/session.h"
#include "kube/testing/sim_network.h"
#include "kube/wire/watch_frames.h"
#include "kube/wire/wire.h"
#include "nodestatus/node_patch.h"
#include "proto/csi_node.pb.h"
#include "proto/lease.pb.h"
#include "tools/cluster/authority.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

const bool kConfigured = ConfigureCluster({.api_server_flags = {"--goaway-chance=0.02"}});

TEST(Client, FollowsGoawayAndLosesNoCall) {
  const Relay relay;
  const auto session = Must(kube::Session::Open(
      WriteFile(Must(cluster::NewDirectory("goaway")) + "/kubeconfig",
                TheCluster().Kubeconfig({.client_file = ClientFile("admin", {"system:masters"}),
                                         .server = relay.url()})),
      {}));
  for (int i = 0; i < 5000 && relay.connections() < 5; ++i) {
    api::Lease lease;
    lease.mutable_metadata()->set_name(absl::StrCat("goaway-", i));
    ASSERT_EQ(session->Call(kube::Create(kube::kLeases, lease)).status(), absl::OkStatus());
  }
  EXPECT_EQ(relay.connections(), 5);
}

// One node's view of a server, and what an administrator can do behind its back.
class Server {
 public:
  virtual ~Server() = default;
  virtual absl::StatusOr<std::string> Call(kube::Request request) = 0;
  virtual void Erase(const kube::Resource& resource) = 0;
  // Discards the history, so that a watch from an old version fails.
  virtual void Forget() = 0;
  // Uses a certificate and key in PEM, or else a token.
  virtual void LogIn(const std::string& pem, const std::string& token) = 0;
  virtual std::string Issue(const base::Names& names, bool expired) = 0;
};

class Real final : public Server {
 public:
  explicit Real(std::string name) : name_(std::move(name)) {}
  absl::StatusOr<std::string> Call(kube::Request request) override {
    return session_->Call(std::move(request));
  }
  void Erase(const kube::Resource& resource) override {
    Delete(absl::StrCat(resource.path, "/", name_));
  }
  void Forget() override {
    TheCluster().StopApiServer();
    Must(TheCluster().StartApiServer());
  }
  void LogIn(const std::string& pem, const std::string& token) override {
    const std::string directory = Must(cluster::NewDirectory(name_));
    const cluster::Access access{
        .token = token, .client_file = pem.empty() ? "" : WriteFile(directory + "/pair", pem)};
    session_ = Must(kube::Session::Open(
        WriteFile(directory + "/kubeconfig", TheCluster().Kubeconfig(access)), {}));
  }
  std::string Issue(const base::Names& names, bool expired) override {
    return Must(TheCluster().authority().Issue(names, absl::Now() - absl::Hours(2),
                                               absl::Now() + absl::Hours(expired ? -1 : 1)));
  }

 private:
  std::string name_;
  std::unique_ptr<kube::Session> session_;
};

class Model final : public Server {
 public:
  explicit Model(std::string name) : name_(std::move(name)) {
    network_.client_ca = controllers_.ReplaceCa();
    controllers_.approver = sim::Controllers::Approver::kAbsent;
    client_->SetCluster({.servers = {"https://api.test"}});
  }
  absl::StatusOr<std::string> Call(kube::Request request) override {
    std::optional<absl::StatusOr<std::string>> reply;
    const base::Handle call =
        client_->Call(std::move(request), [&](auto answer) { reply = std::move(answer); });
    return loop_.RunUntil([&] { return reply.has_value(); }, absl::Minutes(1))
               ? *reply
               : absl::UnknownError("no reply");
  }
  void Erase(const kube::Resource& resource) override { server_.Erase(resource, name_); }
  void Forget() override { server_.Compact(); }
  void LogIn(const std::string& pem, const std::string& token) override {
    client_->SetCredential({.pair = base::LoadKeyPair(pem, pem).value_or(nullptr), .token = token});
  }
  std::string Issue(const base::Names& names, bool expired) override {
    controllers_.lifetime = absl::Hours(expired ? -1 : 1);
    const auto key = sim::KeyFromSeed("contract");
    return controllers_.Issue(names, key->public_key()) + key->StoredForm();
  }

 private:
  std::string name_;
  sim::SimLoop loop_;
  sim::ModelServer server_{loop_};
  sim::SimNetwork network_{loop_, server_};
  sim::Controllers controllers_{loop_, server_};
  base::Env env_{loop_, std::make_shared<sim::SimDisk>(loop_), nullptr, {}};
  std::unique_ptr<kube::Client> client_ = kube::Client::Create(env_, network_, "api-server");
};

class Contract : public testing::TestWithParam<std::string> {
 protected:
  Contract() { LogIn(false); }

  void LogIn(bool expired) {
    const std::string pem = server_->Issue(
        {.common_name = "system:node:" + name_, .organizations = {"system:nodes"}}, expired);
    server_->LogIn(pem, "");
  }
  template <typename T>
  T Named() const {
    T object;
    object.mutable_metadata()->set_name(name_);
    return object;
  }
  template <typename T>
  T Ok(kube::Request request) {
    T object;
    Must(kube::Decode(Must(server_->Call(std::move(request))), object));
    return object;
  }
  int Refusal(kube::Request request) {
    return kube::HttpStatus(server_->Call(std::move(request)).status());
  }
  api::Node NewNode() { return Ok<api::Node>(kube::Create(kube::kNodes, Named<api::Node>())); }
  kube::Request List(const std::string& more = "") const {
    return {.target =
                absl::StrCat(kube::kNodes.path, "?fieldSelector=metadata.name%3D", name_, more)};
  }
  std::vector<absl::StatusOr<kube::WatchEvent>> Watch(const std::string& version) {
    kube::WatchFrames frames(false);
    frames.Append(
        Must(server_->Call(List("&watch=true&timeoutSeconds=2&resourceVersion=" + version))));
    std::vector<absl::StatusOr<kube::WatchEvent>> events;
    while (const auto frame = Must(frames.Next()))
      events.push_back(kube::DecodeWatchEvent(*frame, false));
    return events;
  }

  static inline int count_ = 0;
  const std::string name_ = absl::StrCat("n", ++count_);
  const std::unique_ptr<Server> server_ =
      GetParam() == "Real" ? std::unique_ptr<Server>(std::make_unique<Real>(name_))
                           : std::make_unique<Model>(name_);
};
INSTANTIATE_TEST_SUITE_P(Both, Contract, testing::Values("Model", "Real"),
                         [](const auto& test) { return test.param; });

TEST_P(Contract, ANodeIsCreatedOnceAndGetsANewUidAfterDeletion) {
  EXPECT_EQ(Refusal(kube::Get(kube::kNodes, name_)), 404);
  const api::Node first = NewNode();
  EXPECT_TRUE(first.metadata().has_creation_timestamp());
  EXPECT_TRUE(absl::IsAlreadyExists(
      server_->Call(kube::Create(kube::kNodes, Named<api::Node>())).status()));
  server_->Erase(kube::kNodes);
  EXPECT_EQ(Refusal(kube::Patch(kube::kNodes, name_, R"({"status":{}})", "status")), 404);
  EXPECT_NE(NewNode().metadata().uid(), first.metadata().uid());
}

TEST_P(Contract, ANodeIsConfinedToItsOwnObjects) {
  api::Node boss = Named<api::Node>();
  (*boss.mutable_metadata()->mutable_labels())["node-role.kubernetes.io/boss"] = "";
  EXPECT_EQ(Refusal(kube::Create(kube::kNodes, boss)), 403);
  NewNode();
  EXPECT_EQ(Refusal(kube::Patch(kube::kNodes, name_,
                                R"({"metadata":{"labels":{"node-role.kubernetes.io/boss":""}}})")),
            403);
  for (const kube::Resource& resource : {kube::kNodes, kube::kLeases, kube::kCsiNodes})
    EXPECT_EQ(Refusal(kube::Get(resource, "other")), 403);
  EXPECT_EQ(Refusal({.target = std::string(kube::kNodes.path)}), 403);
  EXPECT_EQ(Refusal(kube::Delete(kube::kNodes, name_)), 403);
}

TEST_P(Contract, AnExpiredCertificateOrAnUnknownTokenIsUnauthorized) {
  EXPECT_TRUE(server_->Call({.target = "/version", .accept = std::string(kube::kJson)}).ok());
  LogIn(true);
  EXPECT_EQ(Refusal({.target = "/version"}), 401);
  server_->LogIn("", "abcdef.0123456789abcdef");
  EXPECT_EQ(Refusal({.target = "/version"}), 401);
}

TEST_P(Contract, AWriteFromAnOldVersionOrToADeletedObjectIsRefused) {
  const api::Node node = NewNode();
  Ok<api::Node>(kube::Patch(kube::kNodes, name_, R"({"metadata":{"labels":{"a":"b"}}})"));
  EXPECT_EQ(Refusal(kube::Patch(kube::kNodes, name_,
                                absl::StrCat(R"({"status":{},"metadata":{"resourceVersion":")",
                                             node.metadata().resource_version(), "\"}}"),
                                "status")),
            409);

  auto lease = Ok<api::Lease>(kube::Create(kube::kLeases, Named<api::Lease>()));
  lease.mutable_spec()->set_holder_identity("x");
  const auto renewed = Ok<api::Lease>(kube::Update(kube::kLeases, name_, lease));
  EXPECT_EQ(Refusal(kube::Update(kube::kLeases, name_, lease)), 409);
  server_->Erase(kube::kLeases);
  EXPECT_EQ(Refusal(kube::Update(kube::kLeases, name_, renewed)), 409);

  const auto csi_node = Ok<api::CsiNode>(kube::Create(kube::kCsiNodes, Named<api::CsiNode>()));
  server_->Erase(kube::kCsiNodes);
  EXPECT_THAT(Refusal(kube::Update(kube::kCsiNodes, name_, csi_node)), testing::AnyOf(404, 409));
}

TEST_P(Contract, ACsrGetsItsRequesterAndLosesAnyStatus) {
  auto csr = Named<api::Csr>();
  csr.mutable_spec()->set_signer_name("example.com/signer");
  csr.mutable_spec()->add_usages("client auth");
  csr.mutable_spec()->set_request(
      Must(base::MakeCertificateRequest({.common_name = "x"}, *sim::KeyFromSeed("x"))));
  csr.mutable_status()->add_conditions()->set_type("Approved");
  const auto stored = Ok<api::Csr>(kube::Create(kube::kCsrs, csr));
  EXPECT_EQ(stored.spec().username(), "system:node:" + name_);
  EXPECT_TRUE(stored.status().conditions().empty());
  EXPECT_EQ(Refusal(kube::Create(kube::kCsrs, csr)), 409);
}

TEST_P(Contract, AWatchGoesOnFromAListAndOneFromTooLongAgoIsGone) {
  const kube::ListPage empty = Must(kube::DecodeListPage(Must(server_->Call(List())), false));
  EXPECT_TRUE(empty.objects.empty());
  const api::Node node = NewNode();
  EXPECT_EQ(Must(kube::DecodeListPage(Must(server_->Call(List())), false)).objects.size(), 1U);
  server_->Erase(kube::kNodes);

  const auto events = Watch(empty.resource_version);
  ASSERT_GE(events.size(), 2U);
  EXPECT_EQ(Must(events.front()).resource_version, node.metadata().resource_version());
  EXPECT_EQ(Must(events.back()).type, kube::WatchEvent::Type::kDeleted);
  EXPECT_GT(std::stoll(events.back()->resource_version),
            std::stoll(node.metadata().resource_version()));
  server_->Forget();
  Await("the server to take watches",
        [&] { return server_->Call(List("&watch=true&timeoutSeconds=1&resourceVersion=1")).ok(); });
  EXPECT_EQ(kube::HttpStatus(Watch(empty.resource_version).at(0).status()), 410);
}

TEST_P(Contract, AWatchFromAVersionThatTheServerHasNotReachedIsSilent) {
  const api::Node node = NewNode();
  EXPECT_TRUE(Watch(node.metadata().resource_version() + "000").empty());
}

TEST_P(Contract, AListThatSelectsNothingGivesTheCurrentVersion) {
  const api::Node node = NewNode();
  const kube::ListPage page =
      Must(kube::DecodeListPage(Must(server_->Call(List("&labelSelector=none%2C%21none"))), false));
  EXPECT_TRUE(page.objects.empty());
  EXPECT_GE(std::stoll(page.resource_version), std::stoll(node.metadata().resource_version()));
}

TEST_P(Contract, APatchGroupsAddressesByTypeUnlessTheNodeHadNone) {
  NewNode();
  const auto patch = [&](const std::string& items) {
    const auto node = Ok<api::Node>(
        kube::Patch(kube::kNodes, name_, R"({"status":{"addresses":[)" + items + "]}}", "status"));
    std::vector<std::string> addresses;
    for (const auto& address : node.status().addresses()) addresses.push_back(address.address());
    return absl::StrJoin(addresses, " ");
  };
  const std::string ungrouped = R"({"type":"InternalIP","address":"10.0.0.2"},
                                   {"type":"Hostname","address":"host"},
                                   {"type":"ExternalIP","address":"192.0.2.1"},
                                   {"type":"InternalIP","address":"10.0.0.1"})";
  EXPECT_EQ(patch(ungrouped), "10.0.0.2 host 192.0.2.1 10.0.0.1");
  EXPECT_EQ(patch(ungrouped + R"(,{"$patch":"replace"})"), "10.0.0.2 10.0.0.1 host 192.0.2.1");
}

api::NodeStatus RandomStatus(sim::SimLoop& random) {
  api::NodeStatus status;
  const auto text = [&] {
    return std::array{"", "a", "b \"quoted\"\n", "$patch", "\u00e9"}[random.Below(5)];
  };
  for (auto* resources : {status.mutable_capacity(), status.mutable_allocatable()}) {
    for (const std::string name : {"cpu", "memory", "example.com/a"}) {
      if (name == "cpu" || random.OneIn(2))
        (*resources)[name].set_text(absl::StrCat(random.Below(3)));
    }
  }
  for (const std::string type : {"A", "B", "Ready"}) {
    if (random.OneIn(3)) continue;
    api::NodeCondition& condition = *status.add_conditions();
    condition.set_type(type);
    condition.set_status(random.OneIn(2) ? "True" : "False");
    condition.set_message(text());
    condition.mutable_last_transition_time()->set_seconds(1'700'000'000 +
                                                          static_cast<int64_t>(random.Below(2)));
  }
  for (uint64_t i = random.Below(4); i > 0; --i) {
    api::NodeAddress& address = *status.add_addresses();
    address.set_type(random.OneIn(2) ? "InternalIP" : "ExternalIP");
    address.set_address(absl::StrCat("10.0.", i, ".", random.Below(2)));
  }
  for (uint64_t i = random.Below(3); i > 0; --i) {
    status.add_images()->add_names(absl::StrCat("image", random.Below(3)));
    status.add_volumes_in_use(absl::StrCat("volume", i, random.Below(2)));
    status.add_runtime_handlers()->set_name(absl::StrCat("handler", i));
  }
  nodestatus::GroupAddresses(status);
  status.mutable_node_info()->set_os_image(text());
  if (random.OneIn(2)) status.mutable_node_info()->mutable_swap()->set_capacity(1024);
  status.mutable_daemon_endpoints()->mutable_kubelet_endpoint()->set_port(
      static_cast<int>(random.Below(3)));
  return status;
}

// Describes a status without using the code under test. It ignores the order of conditions.
std::set<std::string> Describe(const api::NodeStatus& status) {
  std::set<std::string> lines = {absl::StrCat("info ", status.node_info().os_image(), " ",
                                              status.node_info().swap().capacity(), " ",
                                              status.daemon_endpoints().kubelet_endpoint().port()),
                                 "volumes " + absl::StrJoin(status.volumes_in_use(), ",")};
  const auto add = [&lines](const auto&... parts) { lines.insert(absl::StrCat(parts...)); };
  for (const auto& [name, amount] : status.capacity()) add("capacity ", name, "=", amount.text());
  for (const auto& [name, amount] : status.allocatable())
    add("allocatable ", name, "=", amount.text());
  for (const auto& condition : status.conditions())
    add(condition.type(), condition.status(), condition.message(),
        condition.last_transition_time().seconds());
  for (int i = 0; i < status.addresses_size(); ++i)
    add(i, status.addresses(i).type(), status.addresses(i).address());
  for (int i = 0; i < status.images_size(); ++i) add(i, status.images(i).names(0));
  for (int i = 0; i < status.runtime_handlers_size(); ++i)
    add(i, status.runtime_handlers(i).name());
  return lines;
}

TEST_P(Contract, OurPatchLeavesExactlyTheIntendedStatus) {
  sim::SimLoop random(7);
  api::Node node = NewNode();
  for (int step = 0; step < 300; ++step) {
    const api::NodeStatus wanted = RandomStatus(random);
    absl::StatusOr<std::string> reply;
    // The node lifecycle controller writes too.
    while (
        absl::IsAborted((reply = server_->Call(kube::Patch(
                             kube::kNodes, name_, nodestatus::StatusPatch(node, wanted), "status")))
                            .status())) {
      node = Ok<api::Node>(kube::Get(kube::kNodes, name_));
    }
    Must(kube::Decode(Must(reply), node));
    ASSERT_EQ(Describe(node.status()), Describe(wanted)) << "step " << step;
  }
}

}  // namespace
}  // namespace mooring::e2e
