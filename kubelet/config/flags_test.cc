#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/fs/memory_files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kubelet/config/complete.h"
#include "kubelet/config/configz.h"
#include "kubelet/config/flags.h"
#include "kubelet/config/kubelet_version.h"
#include "testdata/testdata.h"

namespace mooring::kubelet {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;
using Strings = std::vector<std::string>;
using Thresholds = std::map<std::string, std::string>;

constexpr char kHeader[] =
    "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

class Configuration : public testing::Test {
 protected:
  void Put(const std::string& path, const std::string& text) {
    ASSERT_TRUE(files_.Put(path, text).ok());
  }
  absl::StatusOr<Options> Read(const std::string& fields, std::vector<std::string> args = {}) {
    Put("/etc/k/config.yaml", kHeader + fields);
    args.insert(args.begin(), "--config=/etc/k/config.yaml");
    return ReadOptions(files_, args);
  }
  std::string Error(const std::string& fields, const std::vector<std::string>& args = {}) {
    return std::string(Read(fields, args).status().message());
  }
  Options FromFlags(const Strings& args) { return ReadOptions(files_, args).value(); }
  void PutDropIn(const std::string& fields) { Put("/d/10.conf", kHeader + fields); }

  base::MemoryFiles files_;
};

TEST_F(Configuration, FlagsBeatDropInsWhichBeatTheFileInTheOrderOfTheirNames) {
  Put("/d/20.conf",
      absl::StrCat(kHeader, "maxPods: 20\nport: 20\nkubeReserved: {memory: null, pid: '5'}"));
  Put("/d/10.conf", absl::StrCat(kHeader, "maxPods: 10\npodsPerCore: 10"));
  Put("/d/30.conf", "# nothing yet\n");
  Put("/d/40.yaml", "maxPods: 40");
  const Options options =
      Read("maxPods: 1\npodsPerCore: 1\nhealthzPort: 1\nkubeReserved: {cpu: '1', memory: 1Gi}",
           {"--config-dir=/d", "--port=30"})
          .value();
  EXPECT_EQ(options.healthz_port, 1);
  EXPECT_EQ(options.pods_per_core, 10);
  EXPECT_EQ(options.max_pods, 20);
  EXPECT_EQ(options.port, 30);
  EXPECT_THAT(options.kube_reserved, ElementsAre(Pair("cpu", "1"), Pair("pid", "5")));
  EXPECT_THAT(options.warnings, ElementsAre(HasSubstr("/d/40.yaml: skipped")));
}

TEST_F(Configuration, TakesGosSpellings) {
  const Options options = Read(
                              "authentication: {x509: {clientCAFile: ca.crt}, webhook: {cacheTTL: "
                              "0s}}\nnodeStatusUpdateFrequency: 1m30.5s",
                              {"--rotate-certificates=false", "--max_pods", "7", "-v=2",
                               "--register-with-taints=a=b:NoSchedule", "--accept-pods"})
                              .value();
  EXPECT_FALSE(options.rotate_certificates);
  EXPECT_TRUE(options.accept_pods);
  EXPECT_EQ(options.max_pods, 7);
  EXPECT_EQ(options.verbosity, 2);
  EXPECT_THAT(options.register_with_taints, ElementsAre(Taint{"a", "b", "NoSchedule"}));
  EXPECT_EQ(options.client_ca_file, "/etc/k/ca.crt");
  EXPECT_EQ(options.authentication_cache_ttl, absl::Minutes(2));
  EXPECT_EQ(options.node_status_report_frequency, absl::Seconds(90.5));
}

TEST_F(Configuration, ReadsJsonAndFilesAsEditorsSaveThem) {
  for (const std::string& text :
       {std::string("{\n\t\"apiVersion\": \"kubelet.config.k8s.io/v1beta1\",\n\t\"kind\": "
                    "\"KubeletConfiguration\", \"maxPods\": 7}"),
        absl::StrCat("\xEF\xBB\xBF---\r\n", absl::StrReplaceAll(kHeader, {{"\n", " \r\n"}}),
                     "maxPods: 7 # few\r\n---\r\n")}) {
    Put("/saved", text);
    EXPECT_EQ(ReadOptions(files_, {"--config=/saved"}).value().max_pods, 7);
  }
}

TEST_F(Configuration, NamesWhatItDoesNotUseOrKnow) {
  const Options options =
      Read("cgroupDriver: systemd\nstaticPodPath: /m\nmaxPod: 3", {"--fail-swap-on=false"}).value();
  EXPECT_THAT(options.notes,
              ElementsAre(AllOf(HasSubstr("cgroupDriver"), HasSubstr("--fail-swap-on"))));
  EXPECT_THAT(options.warnings,
              Contains(AllOf(HasSubstr("config.yaml:5"), HasSubstr("did you mean maxPods"))));
  EXPECT_THAT(options.warnings, Contains(HasSubstr("no static pods")));
}

TEST_F(Configuration, ErrorsNameThePlaceAndTheFix) {
  EXPECT_THAT(Error("serverTlsBootstrap: true"),
              AllOf(HasSubstr("config.yaml:3"), HasSubstr("write serverTLSBootstrap")));
  EXPECT_THAT(Error("maxPods: [1]"), HasSubstr("config.yaml:3: maxPods"));
  EXPECT_THAT(Error("nodeStatusUpdateFrequency: 10"), HasSubstr("10s"));
  EXPECT_THAT(Error("kubeReserved: {memory: 1GB}"), HasSubstr("config.yaml:3: kubeReserved"));
  EXPECT_THAT(Error("tlsCertFile: a"), HasSubstr("set both or neither"));
  EXPECT_THAT(Error("port: 9", {"--healthz-port=9"}), HasSubstr("change one of them"));
  EXPECT_THAT(Error("", {"--kubconfig=a"}), HasSubstr("--kubeconfig"));
}

TEST_F(Configuration, ErrorsCoverTheNewerSettings) {
  EXPECT_THAT(Error("tlsCurvePreferences: [X25519]"), HasSubstr("tlsCurvePreferences[0]"));
  EXPECT_THAT(Error("tlsCurvePreferences: [65536]"), HasSubstr("from 1 to 65535"));
  EXPECT_THAT(Error("", {"--kube-reserved=cpu"}), HasSubstr("KEY=VALUE"));
  EXPECT_THAT(Error("", {"--version=1.34.3"}), HasSubstr("such as v1.34.3"));
  EXPECT_THAT(Error("", {"--config-dir=/missing"}), HasSubstr("--config-dir"));
}

TEST_F(Configuration, UnusualSpellingsInAFileMeanWhatTheyDoToTheKubelet) {
  Put("/c", testdata::Read("configs/unusual-spellings.yaml"));
  const Options options = FromFlags({"--config=/c"});
  EXPECT_EQ(options.address, "10.0.0.1");
  EXPECT_EQ(options.healthz_bind_address, "127.0.0.1");
  EXPECT_EQ(options.max_pods, 32);
  EXPECT_EQ(options.pods_per_core, 10);
  EXPECT_FALSE(options.register_node);
  EXPECT_EQ(options.node_status_report_frequency, absl::Seconds(90.5));
  EXPECT_EQ(options.container_runtime_endpoint, "unix:///run/crio/crio.sock");
  EXPECT_EQ(options.image_service_endpoint, "unix:///run/images.sock");
  EXPECT_EQ(options.unauthorized_cache_ttl, absl::Seconds(30));
  EXPECT_THAT(options.register_with_taints, ElementsAre(Taint{"a", "", "NoSchedule"}));
  EXPECT_THAT(options.warnings, ElementsAre(HasSubstr("another document"), HasSubstr("operator")));
  EXPECT_THAT(ConfigzJson(options),
              AllOf(HasSubstr(R"("tlsCurvePreferences":[29,23])"),
                    HasSubstr(R"("cacheAuthorizedTTL":"-1s")"), HasSubstr(R"("cacheTTL":"2m0s")")));
}

TEST_F(Configuration, UnusualSpellingsInFlagsMeanWhatTheyDoToTheKubelet) {
  const Options options =
      Read("address: 10.0.0.1\ntlsCurvePreferences: [24]",
           {"--node-labels=bare,,a = b", "--node-labels=c=", "--address=", "--sync-frequency=-1s",
            "--node-ip=010.0.0.7,none", "--register-with-taints=a:NoSchedule,b:NoExecute-",
            "--tls-cipher-suites=\"A\",B", "--tls-curve-preferences=29",
            "--tls-curve-preferences=23", "--node-status-update-frequency=0",
            "--image-service-endpoint=/i.sock", "--provider-id", "--max-pods=1"})
          .value();
  EXPECT_THAT(options.node_labels, ElementsAre(Pair("a", "b"), Pair("bare", ""), Pair("c", "")));
  EXPECT_EQ(options.address, "10.0.0.1");
  EXPECT_THAT(options.node_ips, ElementsAre("10.0.0.7"));
  EXPECT_THAT(options.register_with_taints, ElementsAre(Taint{"a", "", "NoSchedule"}));
  EXPECT_THAT(options.tls_cipher_suites, ElementsAre("A", "B"));
  EXPECT_THAT(options.tls_curve_preferences, ElementsAre(29, 23));
  EXPECT_EQ(options.node_status_update_frequency, absl::Seconds(1));
  EXPECT_EQ(options.container_runtime_endpoint, "unix:///run/containerd/containerd.sock");
  EXPECT_EQ(options.provider_id, "--max-pods=1");
  EXPECT_THAT(options.warnings, ElementsAre(HasSubstr("took the flag"), HasSubstr("\"none\""),
                                            HasSubstr("using 1s")));
}

TEST_F(Configuration, FlagsThatNewerKubeletsHaveDroppedKeepTheirMeaning) {
  const Options options =
      FromFlags({"--register-schedulable=false", "--keep-terminated-pod-volumes", "--cloud-config",
                 "/etc/cloud.conf", "--experimental-allocatable-ignore-eviction",
                 "--machine-id-file=/a,/b", "--iptables-drop-bit=15",
                 "--iptables-masquerade-bit=14", "--pod-infra-container-image=pause"});
  EXPECT_FALSE(options.register_schedulable);
  EXPECT_TRUE(options.keep_terminated_pod_volumes);
  EXPECT_TRUE(options.allocatable_ignores_eviction);
  EXPECT_THAT(options.machine_id_files, ElementsAre("/a", "/b"));
  EXPECT_THAT(options.notes, ElementsAre(HasSubstr("--cloud-config, --iptables-drop-bit")));
}

TEST_F(Configuration, TheIdleTimeoutOfStreamsIsReadAsTheKubeletReadsIt) {
  const auto timeout = [this](const std::string& file, const Strings& args) {
    return Read(file, args).value().streaming_connection_idle_timeout;
  };
  EXPECT_EQ(timeout("streamingConnectionIdleTimeout: 5m", {}), absl::Minutes(5));
  EXPECT_EQ(timeout("streamingConnectionIdleTimeout: 0s", {}), absl::Hours(4));
  EXPECT_EQ(timeout("", {"--streaming-connection-idle-timeout=0"}), absl::ZeroDuration());
  EXPECT_EQ(timeout("", {"--streaming-connection-idle-timeout=-1s"}), absl::ZeroDuration());
}

TEST_F(Configuration, SecretsAreKeptOnlyTogetherWithTheirPods) {
  Options options = FromFlags({"--kubeconfig=/k", "--persist-pod-secrets"});
  EXPECT_THAT(Complete(options).status().ToString(), HasSubstr("needs --persist-pods"));
  options.persist_pods = true;
  EXPECT_TRUE(Complete(options).ok());
}

TEST_F(Configuration, OnlyTheFinalValueMustBeValid) {
  EXPECT_EQ(Error("kubeReserved: {memory: 1GB}", {"--kube-reserved=memory=1G"}), "");
  PutDropIn("kubeReserved: {memory: 1G}");
  EXPECT_EQ(Error("kubeReserved: {memory: 1GB}", {"--config-dir=/d"}), "");
}

TEST_F(Configuration, DefaultThresholdsComeOnlyWithTheMainFile) {
  const Thresholds defaults = {{"memory.available", "100Mi"},
                               {"nodefs.available", "10%"},
                               {"nodefs.inodesFree", "5%"},
                               {"imagefs.available", "15%"},
                               {"imagefs.inodesFree", "5%"}};
  const Thresholds one = {{"nodefs.available", "5%"}};
  Thresholds merged = defaults;
  merged["nodefs.available"] = "5%";
  const std::string set = "evictionHard: {nodefs.available: 5%}\n";
  const std::string merge = "mergeDefaultEvictionSettings: true\n";
  const struct {
    const char* situation;
    std::optional<std::string> file;
    std::string drop_in;
    Thresholds expected;
  } cases[] = {
      {"no file", std::nullopt, "", {}},
      {"a drop-in alone", std::nullopt, set, one},
      {"a drop-in that asks for the defaults", std::nullopt, set + merge, one},
      {"a file that sets none", "", "", defaults},
      {"a file with null", "evictionHard: null", "", defaults},
      {"a file with an empty map", "evictionHard: {}", "", {}},
      {"a file that sets one", set, "", one},
      {"a file that asks for the defaults", set + merge, "", merged},
      {"a drop-in over a file", "", set, merged},
      {"a drop-in with null", "", "evictionHard: null", {}},
  };
  for (const auto& [situation, file, drop_in, expected] : cases) {
    PutDropIn(drop_in);
    const Strings args = {"--config-dir=/d"};
    EXPECT_EQ((file ? Read(*file, args).value() : FromFlags(args)).eviction_hard, expected)
        << situation;
  }
  EXPECT_THAT(FromFlags({}).eviction_hard, IsEmpty());
  EXPECT_EQ(Read("", {"--eviction-hard=nodefs.available<5%"}).value().eviction_hard, one);
}

TEST_F(Configuration, ADistributionsDropInNeedsNoMainFile) {
  Put("/d/00-defaults.conf", testdata::Read("configs/drop-in-only.conf"));
  ASSERT_TRUE(files_.Symlink("/d", "/link").ok());
  for (const char* flag :
       {"--config-dir=/d", "--config-dir=/link", "--config-dir=/d/00-defaults.conf"}) {
    const Options options = FromFlags({flag});
    EXPECT_THAT(options.eviction_hard,
                ElementsAre(Pair("imagefs.available", "5%"), Pair("nodefs.available", "5%")));
    EXPECT_THAT(options.warnings, IsEmpty());
  }
}

TEST_F(Configuration, TheReportFrequencyFollowsTheUpdateFrequencyAsInTheKubelet) {
  const auto report = [this](const std::string& file, const std::string& drop_in) {
    PutDropIn(drop_in);
    return Read(file, {"--config-dir=/d"}).value().node_status_report_frequency;
  };
  const std::string update = "nodeStatusUpdateFrequency: 4s\n";
  EXPECT_EQ(report(update, ""), absl::Seconds(4));
  EXPECT_EQ(report("", update), absl::Minutes(5));
  EXPECT_EQ(report("", update + "nodeStatusReportFrequency: 0s"), absl::Seconds(4));
  EXPECT_EQ(report(update, "nodeStatusUpdateFrequency: 0s\nnodeStatusReportFrequency: 0s"),
            absl::Minutes(5));
}

TEST_F(Configuration, APathInADropInStartsAtTheWorkingDirectoryIfTheFileIsThere) {
  PutDropIn("authentication: {x509: {clientCAFile: ca.crt}}");
  EXPECT_EQ(FromFlags({"--config-dir=/d"}).client_ca_file, "/d/ca.crt");
  Put("ca.crt", "");
  EXPECT_EQ(FromFlags({"--config-dir=/d"}).client_ca_file, "ca.crt");
}

TEST_F(Configuration, WithNoKubeconfigFlagAStoredJoinComesBeforeKubeadmsFiles) {
  EXPECT_THAT(Complete(FromFlags({})).status().ToString(), HasSubstr("mooring join"));
  Put("/etc/kubernetes/bootstrap-kubelet.conf", "");
  EXPECT_EQ(FromFlags({}).kubeconfig, "/etc/kubernetes/kubelet.conf");
  EXPECT_EQ(FromFlags({"--root-dir=/other"}).kubeconfig, "");

  Put("/var/lib/kubelet/join.yaml", absl::StrCat(kHeader, "maxPods: 1\npodsPerCore: 1"));
  const Options joined = Complete(Read("maxPods: 2").value()).value();
  EXPECT_EQ(joined.bootstrap_kubeconfig, "/var/lib/kubelet/bootstrap-kubeconfig");
  EXPECT_EQ(joined.kubeconfig, "/var/lib/kubelet/kubeconfig");
  EXPECT_EQ(joined.pods_per_core, 1);
  EXPECT_EQ(joined.max_pods, 2);
  EXPECT_EQ(FromFlags({"--kubeconfig=/k"}).pods_per_core, 0);
}

TEST_F(Configuration, AJoinedNodeThatLostItsJoinYamlStartsWithAWarning) {
  Put("/node/kubeconfig", "");
  EXPECT_FALSE(Complete(FromFlags({"--root-dir=/node"})).ok());
  Put("/node/ca.crt", "");
  const Options options = Complete(FromFlags({"--root-dir=/node"})).value();
  EXPECT_EQ(options.kubeconfig, "/node/kubeconfig");
  EXPECT_EQ(options.client_ca_file, "/node/ca.crt");
  EXPECT_THAT(options.warnings, testing::ElementsAre(HasSubstr("/node/join.yaml is missing")));
}

TEST_F(Configuration, TheVersionFlagPrintsOrSetsTheVersion) {
  EXPECT_THAT(RequestedText({"--config=/missing", "--version"}).value(),
              testing::MatchesRegex("Kubernetes v1\\.[0-9]+\\.[0-9]+\\+mooring\\.[0-9.]+\n"));
  EXPECT_EQ(RequestedText({"--version=v1.31.2", "--version"}), "Kubernetes v1.31.2\n");
  EXPECT_THAT(RequestedText({"--version=v1.31.2", "--version=raw"}).value(),
              testing::StartsWith(R"(version.Info{Major:"1", Minor:"31", GitVersion:"v1.31.2")"));
  EXPECT_EQ(RequestedText({"--version=false"}), std::nullopt);
  EXPECT_EQ(ReportedVersion(FromFlags({"--version", "--version=v1.34.3-gke.1"})), "v1.34.3-gke.1");
}

TEST(KubeletVersion, MustBeSemantic) {
  for (const char* version :
       {"v1.30.0", "v1.34.3+k3s1", "v1.33.1-eks-4a5b6c", "v2.0.0-rc.1+a.b-c"}) {
    EXPECT_TRUE(CheckKubeletVersion(version).ok()) << version;
  }
  for (const char* version :
       {"1.30.0", "v1.30", "v1.030.0", "v1.30.0-", "v1.30.0+a..b", "v1.30.0 "}) {
    EXPECT_FALSE(CheckKubeletVersion(version).ok()) << version;
  }
  EXPECT_FALSE(Complete({.kubeconfig = "/k", .kubelet_version = "latest"}).ok());
}

}  // namespace
}  // namespace mooring::kubelet
