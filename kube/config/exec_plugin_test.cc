#include "kube/config/exec_plugin.h"

#include <string>

#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kube/config/plugin_stderr.h"

namespace mooring::kube {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

absl::StatusOr<Secrets> RunScript(const std::string& script, const Cluster& cluster = {},
                                  absl::Duration timeout = absl::Seconds(60)) {
  return RunExecPlugin({.api_version = "client.authentication.k8s.io/v1",
                        .command = "sh",
                        .args = {"-c", script},
                        .env = {{"VAULT_PASSWORD", "sesame"}},
                        .provide_cluster_info = true},
                       cluster, timeout);
}

std::string ErrorOf(const std::string& script) {
  return std::string(RunScript(script).status().message());
}

TEST(ExecPlugin, AFailureEndsWithItsStderr) {
  EXPECT_EQ(ErrorOf("echo output; printf 'Unable to locate\\ncredentials\\n' >&2; exit 253"),
            "it exited with status 253; its stderr: Unable to locate credentials");
}

TEST(ExecPlugin, AFloodOnStderrNeitherBlocksItNorFillsTheMessage) {
  const std::string error = ErrorOf("yes noise | head -c 3000000 >&2; echo the end >&2; exit 1");
  EXPECT_THAT(error, EndsWith("the end"));
  EXPECT_LT(error.size(), 600U);
}

TEST(ExecPlugin, ItsTokenAndPasswordsNeverReachTheError) {
  EXPECT_THAT(
      ErrorOf(
          R"(echo '{"status":{"token":"hush"}}'; echo got hush with $VAULT_PASSWORD >&2; false)"),
      AllOf(HasSubstr("got [redacted] with"), Not(HasSubstr("hush")), Not(HasSubstr("sesame"))));
}

TEST(ExecPlugin, OneThatHangsIsKilled) {
  EXPECT_EQ(RunScript("sleep 600", {}, absl::Milliseconds(50)).status().message(),
            "it did not end in 50ms");
}

TEST(ExecPlugin, ItGetsTheClustersConfigAndMayAnswerInYaml) {
  const absl::StatusOr<Secrets> secrets = RunScript(
      R"(printf "apiVersion: client.authentication.k8s.io/v1\nstatus: {token: '%s'}" "$KUBERNETES_EXEC_INFO")",
      {.servers = {"https://h"}, .exec_config = R"({"audience":"a"})"});
  ASSERT_TRUE(secrets.ok()) << secrets.status();
  EXPECT_THAT(secrets->token,
              HasSubstr(R"("cluster":{"server":"https://h","config":{"audience":"a"}})"));
}

TEST(PluginStderr, SecretsAreRedactedAndExplanationsAreKept) {
  const struct {
    const char* text;
    const char* summary;
  } cases[] = {
      {"(UnrecognizedClientException) see /home/u/.aws/config",
       "(UnrecognizedClientException) see /home/u/.aws/config"},
      {"+ echo abcdef.0123456789abcdef", "+ echo abcdef.[redacted]"},
      {"abcdef.abcdefghijklmnop", "abcdef.[redacted]"},
      {"Bearer eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiIxMjM0In0", "Bearer [redacted].[redacted]"},
      {"key -----BEGIN KEY-----\nab/cd\n-----END KEY-----\nis bad", "key [redacted] is bad"},
      {"key -----BEGIN KEY-----\nab/cd", "key [redacted]"},
      {"\x1b[2Jred", "\\x1b[2Jred"},
  };
  for (const auto& [text, summary] : cases) EXPECT_EQ(SummarizeStderr(text, {}), summary);
}

}  // namespace
}  // namespace mooring::kube
