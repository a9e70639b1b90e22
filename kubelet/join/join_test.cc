#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/fs/memory_files.h"
#include "base/pki/testing/test_certificates.h"
#include "base/pki/x509.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kube/config/kubeconfig.h"
#include "kubelet/config/flags.h"
#include "kubelet/join/discovery.h"
#include "kubelet/join/join_request.h"
#include "kubelet/join/store_join.h"
#include "testdata/testdata.h"

namespace mooring::kubelet {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Strings = std::vector<std::string>;

// testdata/join/cluster-info.json is signed with this token, and has two CAs with these hashes.
constexpr char kToken[] = "abcdef.0123456789abcdef";
constexpr char kSecret[] = "0123456789abcdef";
constexpr char kFirstPin[] =
    "sha256:44cea6ed584abe460ab8a903e56e1d103655224b3ebd2add283ba013515f97dd";
constexpr char kSecondPin[] =
    "sha256:00313cfc2d23aa373b4017c605a7580e842bc56c8fd80b7564053555f9d702db";

TEST(PastedCommand, EveryWayOfPastingGivesTheSameArguments) {
  const Strings plain = {"h:1", "--token", "t", "--root-dir", "/a b"};
  for (Strings args : {Strings{"h:1", "--token", "t"},
                       {"kubeadm", "join", "h:1", "--token", "t\r"},
                       {"kubeadm join h:1 --token t \n"},
                       {"sudo kubeadm join h:1 \\\n\t--token t"},
                       {"h:1", " ", " --token", "t", "\r"}}) {
    args.insert(args.end(), {"--root-dir", "/a b"});
    EXPECT_EQ(UnwrapPastedCommand(args), plain) << args[0];
  }
}

TEST(JoinRequest, TakesNamesAndBothFamiliesAndHashesInEitherCase) {
  for (const auto& [endpoint, server] : {std::pair{"api.test:6443", "https://api.test:6443"},
                                         {"[fd00::1]:443", "https://[fd00::1]:443"},
                                         {"https://10.0.0.1:6443/", "https://10.0.0.1:6443"}}) {
    const JoinRequest request =
        JoinRequest::Parse(endpoint, kToken, {absl::AsciiStrToUpper(kFirstPin)}).value();
    EXPECT_EQ(request.server, server);
    EXPECT_THAT(request.pins, ElementsAre(kFirstPin));
  }
}

TEST(JoinRequest, ErrorsNameThePartAndNeverQuoteTheToken) {
  const auto error = [](const std::string& endpoint, const std::string& token,
                        const Strings& pins) {
    std::string message(JoinRequest::Parse(endpoint, token, pins).status().message());
    EXPECT_THAT(message, Not(HasSubstr(kSecret)));
    return message;
  };
  for (const char* endpoint : {kToken, "api.test", "http://api.test:80", "api.test:1/path", ""}) {
    EXPECT_THAT(error(endpoint, kToken, {kFirstPin}), HasSubstr("HOST:PORT")) << endpoint;
  }
  EXPECT_THAT(error("h:1", absl::StrCat(kToken, "0"), {kFirstPin}), HasSubstr("--token"));
  EXPECT_THAT(error("h:1", kToken, {}), HasSubstr("is required"));
  EXPECT_THAT(error("h:1", kToken, {kFirstPin, kToken}), HasSubstr("64 hexadecimal"));
  EXPECT_EQ(RedactTokens(absl::StrCat("\"", kToken, "X\" at 10.0.0.1")),
            "\"abcdef.[secret]\" at 10.0.0.1");
}

// A scripted server that records how it was called.
class Discovery : public testing::Test {
 protected:
  using Reply = absl::StatusOr<std::string>;

  absl::StatusOr<DiscoveredCluster> Discover() {
    const auto get = [this](const kube::Cluster& cluster, const std::string& token,
                            const std::string&) -> Reply {
      calls_.push_back(absl::StrCat(cluster.insecure_skip_tls_verify ? "unverified" : "verified",
                                    token.empty() ? "" : " with the token"));
      if (!token.empty()) return kubelet_config_;
      if (!first_replies_.empty()) {
        Reply reply = first_replies_.front();
        first_replies_.erase(first_replies_.begin());
        return reply;
      }
      trusted_ = std::string(cluster.ca_pem.view());
      return cluster_info_;
    };
    return DiscoverCluster(request_, {get, [this](const absl::Status& failure) {
                                        EXPECT_THAT(failure.ToString(), Not(HasSubstr(kSecret)));
                                        return ++pauses_ < 100;
                                      }});
  }

  void ExpectRefusalWithoutSendingTheToken(const std::string& cause) {
    EXPECT_THAT(Discover().status().ToString(), HasSubstr(cause));
    EXPECT_THAT(calls_, Each(Not(HasSubstr("token"))));
  }

  JoinRequest request_{.server = "https://api.test:6443", .token = kToken, .pins = {kSecondPin}};
  std::vector<Reply> first_replies_;
  std::string cluster_info_ = testdata::Read("join/cluster-info.json");
  Reply kubelet_config_ = absl::PermissionDeniedError("forbidden");
  Strings calls_;
  std::string trusted_;
  int pauses_ = 0;
};

TEST_F(Discovery, SendsTheTokenLastAndVerifiesTheServerByPinnedCasOnly) {
  const DiscoveredCluster cluster = Discover().value();
  EXPECT_THAT(calls_, ElementsAre("unverified", "verified", "verified with the token"));
  const std::vector<base::Certificate> stored = base::ParseCertificates(cluster.ca_pem).value();
  ASSERT_EQ(stored.size(), 2U);
  EXPECT_EQ(trusted_, base::ToPem({stored[1]}));
  EXPECT_FALSE(cluster.server_tls_bootstrap);
}

TEST_F(Discovery, AnyOfSeveralPinsMayMatch) {
  request_.pins = {"sha256:" + std::string(64, '0'), kFirstPin, kSecondPin};
  const DiscoveredCluster cluster = Discover().value();
  EXPECT_EQ(trusted_, cluster.ca_pem);
}

TEST_F(Discovery, FollowsTheClustersChoiceOfServingCertificate) {
  kubelet_config_ = R"({"data": {"kubelet": "serverTLSBootstrap: true\n"}})";
  EXPECT_TRUE(Discover().value().server_tls_bootstrap);
}

TEST_F(Discovery, OutlastsAnOutageAndASignatureThatComesLate) {
  first_replies_.assign(30, absl::UnavailableError("connection refused"));
  first_replies_.emplace_back(absl::StrReplaceAll(cluster_info_, {{"-abcdef", "-others"}}));
  EXPECT_TRUE(Discover().ok());
}

TEST_F(Discovery, GivesUpOnAnOutageWhenTimeRunsOut) {
  first_replies_.assign(200, absl::UnavailableError("connection refused"));
  ExpectRefusalWithoutSendingTheToken("connection refused");
}

TEST_F(Discovery, RefusesAWrongPin) {
  request_.pins = {"sha256:" + std::string(64, '0')};
  ExpectRefusalWithoutSendingTheToken("does not match --discovery-token-ca-cert-hash");
}

TEST_F(Discovery, RefusesAWrongSecret) {
  request_.token = "abcdef.0000000000000000";
  ExpectRefusalWithoutSendingTheToken("does not match token abcdef");
}

TEST_F(Discovery, RefusesAnUnknownTokenWithoutWaitingForTheTimeout) {
  request_.token = "others.0123456789abcdef";
  ExpectRefusalWithoutSendingTheToken("unknown or has expired");
  EXPECT_EQ(pauses_, 10);
}

TEST_F(Discovery, RefusesAKubeconfigThatChangedAfterItWasSigned) {
  absl::StrReplaceAll({{"api.test", "api.tost"}}, &cluster_info_);
  ExpectRefusalWithoutSendingTheToken("does not match token");
}

TEST_F(Discovery, RefusesAServerThatThePinnedCaDoesNotVouchFor) {
  first_replies_ = {cluster_info_, absl::FailedPreconditionError("unknown authority")};
  ExpectRefusalWithoutSendingTheToken("unknown authority");
}

TEST_F(Discovery, RefusesAVerifiedCopyThatDiffers) {
  first_replies_ = {cluster_info_, testdata::Read("join/cluster-info-moved.json")};
  ExpectRefusalWithoutSendingTheToken("was different");
}

TEST_F(Discovery, RefusesAServerThatIsNoApiServer) {
  cluster_info_ = "<html>";
  ExpectRefusalWithoutSendingTheToken("check the address and port");
}

TEST_F(Discovery, ReportsATokenThatExpiredAfterSigning) {
  kubelet_config_ = absl::UnauthenticatedError("Unauthorized");
  EXPECT_THAT(Discover().status().ToString(), HasSubstr("has expired"));
}

TEST_F(Discovery, AServersWordsAreMadeSafeToShow) {
  kubelet_config_ = absl::InternalError(absl::StrCat("bad header\n", kToken));
  EXPECT_EQ(Discover().status().message(), "bad header\\nabcdef.[secret]");
}

class StoredJoin : public testing::Test {
 protected:
  absl::StatusOr<JoinOutcome> Store(const std::string& ca_pem, const std::string& token = kToken) {
    return StoreJoin(files_, "/root", {.server = "https://api.test:6443", .token = token},
                     {.ca_pem = ca_pem, .server_tls_bootstrap = true});
  }
  std::string StoredToken() {
    return kube::LoadKubeconfig(files_, "/root/bootstrap-kubeconfig").value().user.token;
  }

  base::MemoryFiles files_;
  const sim::TestCertificate ca_ = sim::MakeCa({.common_name = "kubernetes"});
  const sim::TestCertificate other_ca_ = sim::MakeCa({.common_name = "kubernetes"});
};

TEST_F(StoredJoin, IsAllThatRunNeeds) {
  EXPECT_EQ(Store(ca_.pem).value(), JoinOutcome::kNew);
  const Options options = ReadOptions(files_, {"--root-dir=/root"}).value();
  const kube::Kubeconfig bootstrap =
      kube::LoadKubeconfig(files_, options.bootstrap_kubeconfig).value();
  EXPECT_THAT(bootstrap.cluster.servers, ElementsAre("https://api.test:6443"));
  EXPECT_EQ(bootstrap.cluster.ca_pem.view(), ca_.pem);
  EXPECT_EQ(bootstrap.user.token, kToken);
  EXPECT_EQ(files_.Mode(options.bootstrap_kubeconfig).value(), 0600);
  EXPECT_EQ(files_.Read(options.client_ca_file).value(), ca_.pem);
  EXPECT_TRUE(options.server_tls_bootstrap);
}

TEST_F(StoredJoin, TheSameClusterGetsANewTokenAndKeepsTheOperatorsEdits) {
  ASSERT_TRUE(Store(ca_.pem).ok());
  ASSERT_TRUE(files_.Put("/root/join.yaml", "edited").ok());
  EXPECT_EQ(Store(other_ca_.pem + ca_.pem, "new").value(), JoinOutcome::kRefreshed);
  EXPECT_EQ(StoredToken(), "new");
  EXPECT_EQ(files_.Read("/root/join.yaml").value(), "edited");
}

TEST_F(StoredJoin, AnotherClustersJoinIsLeftAlone) {
  ASSERT_TRUE(Store(ca_.pem).ok());
  EXPECT_THAT(Store(other_ca_.pem, "new").status().ToString(),
              AllOf(HasSubstr("already joined"), HasSubstr("/root/ca.crt")));
  EXPECT_EQ(StoredToken(), kToken);
  EXPECT_EQ(files_.Read("/root/ca.crt").value(), ca_.pem);
}

TEST_F(StoredJoin, AKubeletsCertificateShowsWhichClusterTheDirectoryBelongsTo) {
  const std::string client = sim::MakeCertificate({.common_name = "system:node:a"}, &ca_).pem;
  ASSERT_TRUE(files_.Put("/root/pki/kubelet-client-current.pem", client).ok());
  EXPECT_THAT(Store(other_ca_.pem).status().ToString(), HasSubstr("/root/pki"));
  EXPECT_THAT(files_.List("/root").value(), ElementsAre("pki"));
  EXPECT_EQ(Store(ca_.pem).value(), JoinOutcome::kRefreshed);
}

}  // namespace
}  // namespace mooring::kubelet
