#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "absl/time/time.h"
#include "base/fs/memory_files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kubelet/config/flags.h"

namespace mooring::kubelet {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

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

TEST_F(Configuration, SyntaxErrorsNameWhatCannotBeSeen) {
  EXPECT_THAT(Error("kubeReserved:\n\tcpu: 1\n\tmemory: 1"), HasSubstr("not tabs"));
  EXPECT_THAT(Error("port:\u00a01\nmaxPods: 1"), HasSubstr("no-break"));
  EXPECT_THAT(Error("```"), HasSubstr("Markdown"));
  Put("/mac", "a: b\rc: d\r");
  EXPECT_THAT(std::string(ReadOptions(files_, {"--config=/mac"}).status().message()),
              HasSubstr("not CR alone"));
}

TEST_F(Configuration, RefusesWhatIsPastTheLimits) {
  EXPECT_THAT(Error("#" + std::string(1 << 20, 'x')), HasSubstr("1 MiB"));
  EXPECT_THAT(Error("a: " + std::string(65, '[') + std::string(65, ']')), HasSubstr("64"));
  std::string bomb = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 50; ++i)
    absl::SubstituteAndAppend(&bomb, "a$0: &a$0 [*a$1, *a$1]\n", i, i - 1);
  EXPECT_THAT(Error(bomb), HasSubstr("alias"));
}

}  // namespace
}  // namespace mooring::kubelet
