#include "kubelet/inputs/rules.h"

#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"

namespace mooring::kubelet::inputs {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Key;
using testing::Not;
using testing::Pair;

class RulesTest : public testing::Test, public Sources {
 protected:
  absl::StatusOr<const Data*> GetConfigMap(const std::string&, const std::string& name) override {
    if (name == "slow") return absl::UnavailableError("not read yet");
    return name == "config" ? &config_ : nullptr;
  }
  absl::StatusOr<const Data*> GetSecret(const std::string&, const std::string& name) override {
    return name == "secret" ? &secret_ : nullptr;
  }
  absl::StatusOr<Services> ListServices(const std::string& space, const std::string&) override {
    if (space == "default") return Services{{"kubernetes", "10.96.0.1", {{"https", "TCP", 443}}}};
    return Services{{"my-db", "fd00::5", {{"", "UDP", 53}}},
                    {"headless", "None", {{"", "TCP", 1}}}};
  }
  absl::StatusOr<std::string> GetToken(const Pod&, const TokenSpec& spec) override {
    return absl::StrCat(spec.service_account, " ", spec.audience, " ", spec.expiration_seconds);
  }
  absl::StatusOr<NodeFacts> GetNode() override {
    return NodeFacts{{"192.0.2.1", "fd00::1"}, {{"cpu", "3500m"}, {"memory", "8Gi"}}};
  }

  static Pod MakePod(const std::string& container, const std::string& spec) {
    return {"ns", "web", "u1",
            R"({"metadata":{"labels":{"b":"say \"hi\"\n","a":"1"}},"spec":{)" + spec +
                R"("nodeName":"n1","containers":[{)" + container + R"(,"name":"c"}]}})"};
  }
  absl::StatusOr<ResolvedContainer> Resolve(const std::string& container,
                                            const std::string& spec = "",
                                            const std::vector<std::string>& ips = {}) {
    return ResolveContainer(MakePod(container, spec), "c", ips, *this);
  }
  absl::StatusOr<std::string> From(const std::string& source, const std::string& spec = "",
                                   const std::vector<std::string>& ips = {}) {
    const auto resolved =
        Resolve(R"("resources":{"requests":{"cpu":"250m"},"limits":{"memory":"100Mi"}},
        "env":[{"name":"X","valueFrom":)" +
                    source + "}]",
                spec, ips);
    if (!resolved.ok()) return resolved.status();
    return resolved->env.contains("X") ? resolved->env.at("X") : "unset";
  }
  absl::StatusOr<VolumeFiles> Read(const std::string& source) {
    return ReadVolume(MakePod(R"("image":"i")", R"("volumes":[{"name":"v",)" + source + "}],"), "v",
                      *this);
  }

  Data config_{.data = {{"A", "from config"}, {"B", "$(A)"}},
               .binary_data = {{"bin", {'\0', '\xff'}}}};
  Data secret_{.data = {{"A", "hunter2"}, {"nul", {'h', 'u', 'n', 't', '\0'}}}};
};

TEST_F(RulesTest, LaterSourcesOverrideEarlierOnesAndOnlyLiteralValuesAreExpanded) {
  secret_.data.erase("nul");
  const ResolvedContainer resolved = Resolve(R"j("envFrom":[{"configMapRef":{"name":"config"}},
      {"prefix":"S_","secretRef":{"name":"secret"}},{"secretRef":{"name":"none","optional":true}}],
    "env":[{"name":"EARLY","value":"$(A) $(LATE) $$(A) $$$(A) $A $( $"},{"name":"A","value":"own"},
           {"name":"LATE","value":"$(A)@$(KUBERNETES_SERVICE_PORT)"},{"name":"EMPTY"}],
    "command":["run","$(LATE)"],"args":["$(S_A)","$(NONE)"])j")
                                         .value();
  EXPECT_THAT(
      resolved.env,
      IsSupersetOf({Pair("A", "own"), Pair("B", "$(A)"), Pair("S_A", "hunter2"), Pair("EMPTY", ""),
                    Pair("EARLY", "from config $(LATE) $(A) $from config $A $( $")}));
  EXPECT_THAT(resolved.env, Not(Contains(Key("bin"))));
  EXPECT_THAT(resolved.command, ElementsAre("run", "own@443"));
  EXPECT_THAT(resolved.args, ElementsAre("hunter2", "$(NONE)"));
}

TEST_F(RulesTest, ServicesGiveTheirVariablesUnlessThePodTurnsThatOff) {
  const auto env = Resolve(R"("image":"i")").value().env;
  EXPECT_THAT(env, IsSupersetOf({Pair("KUBERNETES_SERVICE_HOST", "10.96.0.1"),
                                 Pair("KUBERNETES_SERVICE_PORT_HTTPS", "443"),
                                 Pair("MY_DB_PORT", "udp://[fd00::5]:53"),
                                 Pair("MY_DB_PORT_53_UDP_ADDR", "fd00::5")}));
  EXPECT_THAT(env, Not(Contains(Key("HEADLESS_SERVICE_HOST"))));
  EXPECT_EQ(Resolve(R"("image":"i")", R"("enableServiceLinks":false,)").value().env.size(), 8U);
}

TEST_F(RulesTest, TheDownwardApiGivesFieldsAndRoundsResourcesUp) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"fieldRef":{"fieldPath":"metadata.uid"}})", "u1"},
      {R"({"fieldRef":{"fieldPath":"metadata.labels['a']"}})", "1"},
      {R"({"fieldRef":{"fieldPath":"metadata.annotations['none']"}})", ""},
      {R"({"fieldRef":{"fieldPath":"spec.nodeName"}})", "n1"},
      {R"({"fieldRef":{"fieldPath":"status.hostIPs"}})", "192.0.2.1,fd00::1"},
      {R"({"fieldRef":{"fieldPath":"status.podIP"}})", ""},
      {R"({"resourceFieldRef":{"resource":"requests.cpu"}})", "1"},
      {R"({"resourceFieldRef":{"resource":"requests.cpu","divisor":"1m"}})", "250"},
      {R"({"resourceFieldRef":{"resource":"limits.cpu","divisor":"0"}})", "4"},
      {R"({"resourceFieldRef":{"resource":"limits.memory","divisor":"1M"}})", "105"},
      {R"({"resourceFieldRef":{"resource":"requests.memory"}})", "0"},
      {R"({"configMapKeyRef":{"name":"config","key":"none","optional":true}})", "unset"},
  };
  for (const auto& [source, value] : cases) EXPECT_EQ(From(source).value(), value) << source;
  const std::string pod_ips = R"({"fieldRef":{"fieldPath":"status.podIPs"}})";
  EXPECT_EQ(From(pod_ips, "", {"fd00::9", "10.0.0.9"}).value(), "10.0.0.9,fd00::9");
  EXPECT_EQ(From(pod_ips, R"("hostNetwork":true,)").value(), "192.0.2.1,fd00::1");
}

TEST_F(RulesTest, AnErrorNamesWhatIsMissingAndQuotesNoSecret) {
  EXPECT_EQ(From(R"({"secretKeyRef":{"name":"none","key":"A"}})").status(),
            absl::FailedPreconditionError("Secret ns/none does not exist"));
  EXPECT_EQ(From(R"({"configMapKeyRef":{"name":"config","key":"bin"}})").status(),
            absl::FailedPreconditionError("ConfigMap ns/config has no key \"bin\""));
  EXPECT_THAT(From(R"({"secretKeyRef":{"name":"secret","key":"nul"}})").status().ToString(),
              testing::AllOf(HasSubstr("NUL"), Not(HasSubstr("hunt"))));
  EXPECT_TRUE(
      absl::IsUnavailable(From(R"({"configMapKeyRef":{"name":"slow","key":"A"}})").status()));
  EXPECT_TRUE(absl::IsUnimplemented(From(R"({"fileKeyRef":{"key":"A"}})").status()));
  EXPECT_TRUE(absl::IsInvalidArgument(
      ResolveContainer(MakePod(R"("image":"i")", ""), "other", {}, *this).status()));
}

TEST_F(RulesTest, ReferencesCannotMultiplyASmallPodIntoGigabytes) {
  std::string env = R"("env":[{"name":"A","value":"0123456789"})";
  for (int i = 0; i < 40; ++i) env += R"j(,{"name":"A","value":"$(A)$(A)$(A)$(A)"})j";
  EXPECT_THAT(Resolve(env + "]").status().ToString(), HasSubstr("exceed 16 MiB"));
}

TEST_F(RulesTest, VolumesHaveTheirItemsWithTheirModes) {
  EXPECT_THAT(Read(R"("configMap":{"name":"config","defaultMode":256})").value(),
              ElementsAre(VolumeFile{"A", "from config", 0400}, VolumeFile{"B", "$(A)", 0400},
                          VolumeFile{"bin", {'\0', '\xff'}, 0400}));
  EXPECT_THAT(Read(R"("secret":{"secretName":"none","optional":true})").value(), ElementsAre());
  EXPECT_THAT(
      Read(R"("projected":{"sources":[
      {"secret":{"name":"secret","items":[{"key":"A","path":"./x//y","mode":384}]}},
      {"serviceAccountToken":{"path":"token","audience":"vault"}},
      {"downwardAPI":{"items":[{"path":"labels","fieldRef":{"fieldPath":"metadata.labels"}}]}}]})")
          .value(),
      ElementsAre(VolumeFile{"labels", "a=\"1\"\nb=\"say \\\"hi\\\"\\n\""},
                  VolumeFile{"token", "default vault 3600"}, VolumeFile{"x/y", "hunter2", 0600}));
  EXPECT_TRUE(absl::IsUnimplemented(Read(R"("emptyDir":{})").status()));
}

TEST_F(RulesTest, NoFileLeavesItsVolume) {
  for (const std::string path : {"/etc/passwd", "../x", "a/../../x", "..data", ".", "a\\u0000"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(
        Read(R"("configMap":{"name":"config","items":[{"key":"A","path":")" + path + "\"}]}")
            .status()))
        << path;
  }
}

}  // namespace
}  // namespace mooring::kubelet::inputs
