#include <cstdlib>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/substitute.h"
#include "base/fs/memory_files.h"
#include "base/util/try.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kube/config/kubeconfig.h"

namespace mooring::kube {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

absl::StatusOr<Kubeconfig> Load(const std::string& cluster, const std::string& user,
                                const std::string& context = "a") {
  base::MemoryFiles files;
  MOORING_TRY(
      files.Put("/etc/k/conf",
                absl::Substitute(
                    "current-context: $0\ncontexts: [{name: a, context: {cluster: a, user: a}}]\n"
                    "clusters: [{name: a, cluster: {$1}}]\nusers: [{name: a, user: {$2}}]\n",
                    context, cluster, user)));
  return LoadKubeconfig(files, "/etc/k/conf");
}

std::string Error(const std::string& cluster, const std::string& user,
                  const std::string& context = "a") {
  return std::string(Load(cluster, user, context).status().message());
}

TEST(Kubeconfig, PathsAreRelativeToTheFile) {
  const Kubeconfig config =
      Load("server: h", "client-certificate: a.crt, client-key: /b.key, tokenFile: t").value();
  EXPECT_EQ(config.cluster.servers.front(), "https://h");
  EXPECT_EQ(config.user.certificate_file, "/etc/k/a.crt");
  EXPECT_EQ(config.user.key_file, "/b.key");
  EXPECT_EQ(config.user.token_file, "/etc/k/t");
}

TEST(Kubeconfig, ErrorsNameTheLineAndField) {
  EXPECT_THAT(Error("server: h", "", "b"), HasSubstr("choose from \"a\""));
  EXPECT_THAT(Error("server: 'http://h'", ""),
              HasSubstr("/etc/k/conf:3: clusters[0].cluster.server"));
  EXPECT_THAT(Error("server: h, certificate-authority: gone", ""), HasSubstr("/etc/k/gone"));
  EXPECT_THAT(Error("server: h, certificate-authority-data: DATA+OMITTED", ""), HasSubstr("--raw"));
  EXPECT_THAT(Error("server: h, tls-server-name: n\xF5", ""),
              HasSubstr("tls-server-name: must be"));
  EXPECT_THAT(Error("server: h", "client-key: k"), HasSubstr("go together"));
  EXPECT_THAT(Error("server: h", "tokenfile: t"), HasSubstr("write tokenFile"));
}

TEST(Kubeconfig, ErrorsQuoteNoSecret) {
  for (const std::string& error :
       {Error("server: h", "token: 'hush hush'"), Error("server: h", "password: hush, token: t"),
        Error("server: h", "token: [hush]"), Error("server: h", "client-key: '-----BEGIN hush'"),
        Error("server: h, proxy-url: 'ftp://u:hush@p'", "")}) {
    EXPECT_THAT(error, AllOf(HasSubstr("/etc/k/conf:"), Not(HasSubstr("hush"))));
  }
}

TEST(Kubeconfig, WhatClientGoAcceptsIsAccepted) {
  for (const char* user : {"token: old, token: t", "token: t, client-key: left-over.key",
                           "token: t, Token: ignored", "token: t, as: '', username: ''"}) {
    const absl::StatusOr<Kubeconfig> config = Load("server: h", user);
    ASSERT_TRUE(config.ok()) << config.status();
    EXPECT_EQ(config->user, User{.token = "t"}) << user;
  }
}

TEST(Kubeconfig, APasswordAndImpersonationBecomeHeaders) {
  EXPECT_THAT(
      Load("server: h",
           "username: u, password: p, as: bob, as-uid: '7', as-groups: [a, b], "
           "as-user-extra: {acme.io/team: [x]}")
          .value()
          .user.headers,
      ElementsAre(Pair("authorization", "Basic dTpw"), Pair("impersonate-uid", "7"),
                  Pair("impersonate-group", "a"), Pair("impersonate-group", "b"),
                  Pair("impersonate-extra-acme.io%2fteam", "x"), Pair("impersonate-user", "bob")));
  EXPECT_THAT(Error("server: h", "as-groups: [a]"), HasSubstr("need a user"));
  EXPECT_THAT(Error("server: h", R"(as: "bob\r\nx: y")"), HasSubstr("control character"));
  EXPECT_THAT(Error("server: h", "auth-provider: {name: gcp}"), HasSubstr("not supported"));
}

TEST(Kubeconfig, TheExecExtensionKeepsItsTypesAndSurvivesABootstrap) {
  const Cluster cluster =
      Load(
          "server: h, disable-compression: true, extensions: [{name: other, extension: 1}, "
          "{name: client.authentication.k8s.io/exec, "
          "extension: {a: x, b: '1', c: [1, 0.5, true, null], d: {}}}]",
          "")
          .value()
          .cluster;
  EXPECT_EQ(cluster.exec_config, R"({"a":"x","b":"1","c":[1,5E-1,true,null],"d":{}})");
  base::MemoryFiles files;
  ASSERT_TRUE(files.Put("/written", FormatKubeconfig(cluster, "/pair.pem")).ok());
  EXPECT_EQ(LoadKubeconfig(files, "/written").value().cluster, cluster);
}

class KubeconfigVariable : public testing::Test {
 protected:
  void SetUp() override {
    unsetenv("KUBERNETES_SERVICE_HOST");
    ASSERT_TRUE(files.Put("/empty", "").ok());
    ASSERT_TRUE(files.Put("/one/conf", "users: [{name: u, user: {tokenFile: t}}]").ok());
    ASSERT_TRUE(
        files
            .Put("/two/conf",
                 "current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n"
                 "clusters: [{name: k, cluster: {server: two}}]\n"
                 "users: [{name: u, user: {token: second}}]")
            .ok());
    ASSERT_TRUE(files.Put("/three", "current-context: other").ok());
  }
  void TearDown() override { unsetenv("KUBECONFIG"); }

  absl::StatusOr<Kubeconfig> LoadWith(const char* variable, const std::string& flag = "") {
    setenv("KUBECONFIG", variable, 1);
    return LoadClientKubeconfig(files, flag);
  }

  base::MemoryFiles files;
};

TEST_F(KubeconfigVariable, TheFirstFileToDefineSomethingWins) {
  const Kubeconfig config = LoadWith("/missing::/empty:/one/conf:/two/conf:/three").value();
  EXPECT_THAT(config.cluster.servers, ElementsAre("https://two"));
  EXPECT_EQ(config.user, User{.token_file = "/one/t"});
}

TEST_F(KubeconfigVariable, TheFlagComesFirst) {
  EXPECT_EQ(LoadWith("/one/conf:/two/conf", "/two/conf").value().user.token, "second");
}

TEST_F(KubeconfigVariable, WithNothingToReadTheErrorSaysWhatWasTried) {
  EXPECT_THAT(LoadWith("/missing:/empty").status().ToString(), HasSubstr("/missing, /empty"));
  EXPECT_THAT(LoadWith("").status().ToString(), HasSubstr("KUBERNETES_SERVICE_HOST"));
}

}  // namespace
}  // namespace mooring::kube
