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
using testing::HasSubstr;
using testing::Not;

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
       {Error("server: h", "token: 'hush hush'"), Error("server: h", "password: hush"),
        Error("server: h", "token: [hush]"), Error("server: h", "client-key: '-----BEGIN hush'"),
        Error("server: h, proxy-url: 'ftp://u:hush@p'", "")}) {
    EXPECT_THAT(error, AllOf(HasSubstr("/etc/k/conf:"), Not(HasSubstr("hush"))));
  }
}

}  // namespace
}  // namespace mooring::kube
