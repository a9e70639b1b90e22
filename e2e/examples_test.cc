#include <string>

#include "absl/strings/match.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

STORY(Examples, TheSmallestNodeJoinsAndIsTheOneInTheReadme) {
  Node node("smallest");
  node.Start({DataPath("examples/minimal_node")});
  node.AwaitLog("smallest is Ready");
  node.AwaitServing();
  EXPECT_EQ(node.Object()["status"]["allocatable"]["example.com/widget"].str(), "4");
  EXPECT_TRUE(absl::StrContains(ReadFile(DataPath("README.md")),
                                ReadFile(DataPath("examples/minimal_node.cc"))));
}

STORY(Examples, TheCertificateManagerAloneGetsAnIdentityThatTheApiServerAccepts) {
  const std::string directory = Must(cluster::NewDirectory("identity"));
  const auto daemon =
      Must(Process::Start({{DataPath("examples/rotating_identity"), TheCluster().admin_kubeconfig(),
                            directory, "system:node:daemon"}}));
  const std::string signer = "kubernetes.io/kube-apiserver-client";
  const std::string first =
      Sign(AwaitPendingCsr("daemon", signer),
           [](base::CertificateSpec& spec) { spec.not_after = absl::Now() + absl::Seconds(15); });
  const std::string file = directory + "/identity-current.pem";
  Await("the first certificate",
        [&] { return absl::StrContains(daemon->err(), "are in " + file); });

  Approve(AwaitPendingCsr("daemon", signer));
  Await("the second", [&] { return base::ToPem({Leaf(file)}) != first; });
  const Reply self =
      HttpClient(
          {.port = TheCluster().port(), .ca_file = TheCluster().ca_file(), .client_file = file})
          .Send({.method = "POST",
                 .path = "/apis/authentication.k8s.io/v1/selfsubjectreviews",
                 .body = "{}"});
  EXPECT_EQ(self.json()["status"]["userInfo"]["username"].str(), "system:node:daemon");
}

}  // namespace
}  // namespace mooring::e2e
