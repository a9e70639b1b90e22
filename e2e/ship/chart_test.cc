// Installs the chart with Helm, and runs the approver as its Deployment would.

#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/util/version.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"
#include "e2e/ship/shell.h"
#include "gtest/gtest.h"

namespace mooring::e2e {
namespace {

using Strings = std::vector<std::string>;

Outcome Helm(const std::string& verb, const std::string& name, Strings args) {
  args.insert(args.begin(),
              {"helm", verb, name, DataPath("deploy/chart"), "--namespace", name,
               "--create-namespace", "--kubeconfig", TheCluster().admin_kubeconfig()});
  return Must(cluster::Run({args}));
}

// The cluster has no kubelet, so this gives the program the pod's arguments, files and account.
class Release {
 public:
  Release(const std::string& name, const Strings& values) {
    const Outcome installed = Helm("install", name, values);
    EXPECT_EQ(installed.code, 0) << installed.err;
    const Json pod = Get(absl::StrCat("/apis/apps/v1/namespaces/", name, "/deployments/",
                                      name))["spec"]["template"]["spec"];
    const Json container = pod["containers"].items().at(0);
    EXPECT_EQ(container["image"].str(), absl::StrCat("localhost/mooring:", base::kVersion));
    const std::string directory = Must(cluster::NewDirectory(name));
    const Json files =
        Get(absl::StrCat("/api/v1/namespaces/", name, "/configmaps/",
                         pod["volumes"].items().at(0)["configMap"]["name"].str()))["data"];
    for (const std::string& file : files.keys())
      WriteFile(absl::StrCat(directory, "/", file), files[file].str());
    const Outcome token = Kubectl({"create", "token", "-n", name, pod["serviceAccountName"].str()});
    Strings argv = {
        MooringPath(), container["command"].items().at(1).str(), "--kubeconfig",
        WriteFile(directory + "/kubeconfig", TheCluster().Kubeconfig({.token = token.out}))};
    for (const Json& arg : container["args"].items()) {
      argv.push_back(absl::StrReplaceAll(
          arg.str(), {{container["volumeMounts"].items().at(0)["mountPath"].str(), directory},
                      {":8080", "127.0.0.1:0"}}));
    }
    process_ = Must(Process::Start({argv}));
  }
  ~Release() {
    EXPECT_FALSE(absl::StrContains(process_->err(), "Cannot"));
    if (Failed()) std::cerr << cluster::Tail(process_->err(), 20);
  }

 private:
  std::unique_ptr<Process> process_;
};

// These are plain tests, since one mode's approver would judge another's CSRs.
TEST(Chart, ApprovesServingCsrsInEachMode) {
  for (const std::string mode : {"inventory", "prefixes", "nodeStatus"}) {
    Node node(absl::AsciiStrToLower(mode));
    node.AutoApproveServing(false);
    const std::string inventory =
        WriteFile(node.directory() + "/inventory", node.name() + ": [" + node.address() + "]\r\n");
    Strings values = {"--set", "serving.mode=" + mode};
    if (mode == "inventory") values.push_back("--set-file=serving.inventory=" + inventory);
    if (mode == "prefixes") {
      values.insert(values.end(), {"--set=serving.ipPrefixes={10.99.0.0/16,10.98.0.0/16}",
                                   R"(--set-literal=serving.regex=pre\w+: #|prefixes)"});
    }
    const Release release(node.name(), values);
    node.Join();
  }
}

TEST(Chart, LetsListedAndCertifiedMachinesJoinWithItsToken) {
  constexpr char kToken[] = "123456.0123456789abcdef";
  Node listed("listed");
  Node certified("certified");
  const auto enroll = [](const Node& node) {
    return absl::StrCat(MooringPath(), " enroll --root-dir ", node.root_dir(),
                        " --hostname-override ", node.name());
  };
  Shell(listed.directory(),
        absl::StrCat(enroll(listed), R"( >machines
      openssl req -x509 -newkey ed25519 -nodes -subj /CN=factory -keyout ca.key -out ca.crt
      )",
                     enroll(certified),
                     " --csr | openssl x509 -req -CA ca.crt -CAkey ca.key -out machine.crt\n",
                     enroll(certified), " --certificate machine.crt"));
  // YAML would take that name for a number.
  const Release release(
      "2024", {"--set", "serving.mode=none", "--set", absl::StrCat("machines.token=", kToken),
               "--set-file", "machines.list=" + listed.directory() + "/machines", "--set-file",
               "machines.ca=" + listed.directory() + "/ca.crt"});
  for (Node* node : {&listed, &certified}) {
    WriteFile(node->bootstrap_kubeconfig(), TheCluster().Kubeconfig({.token = kToken}));
    node->Join();
  }
}

TEST(Chart, RefusesValuesThatCannotWork) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"serving.mode=none", "nothing to judge"},
      {"serving.mode=prefixes", "ipPrefixes"},
      {"serving.regex=x", "serving.mode=prefixes"},
      {"serving.mode=nodeStatus,serving.inventory=a: []", "serving.mode=inventory"},
      {"serving.mode=null", "mode"},
      {"serving.mod=none", "mod"},
      {"machines.token=secret", "token generate"}};
  for (const auto& [value, cause] : cases)
    EXPECT_TRUE(Contains(Helm("template", "bad", {"--set", value}).err, cause));
}

TEST(Chart, IsTheSourceOfThePlainManifests) {
  const std::string directory = Must(cluster::NewDirectory("rendered"));
  Shell(directory, DataPath("deploy/render") + " .");
  const Strings names = ListDirectory(directory);
  EXPECT_EQ(names.size(), 3);
  for (const std::string& name : names)
    EXPECT_EQ(ReadFile(absl::StrCat(directory, "/", name)), ReadFile(DataPath("deploy/" + name)))
        << "run deploy/render";
}

}  // namespace
}  // namespace mooring::e2e
