#include "e2e/runtimes/runtime_node.h"

#include <fstream>
#include <iostream>
#include <mutex>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "e2e/harness/story.h"

namespace mooring::e2e {
namespace {

// Every pod's token volume refers to this ConfigMap, and its controller does not run here.
void PublishRootCa() {
  static std::once_flag once;
  std::call_once(once, [] {
    Create("/api/v1/namespaces/default/configmaps",
           absl::Substitute(R"({"metadata":{"name":"kube-root-ca.crt"},"data":{"ca.crt":$0}})",
                            Json::Quote(ReadFile(TheCluster().ca_file()))));
  });
}

}  // namespace

RuntimeNode::RuntimeNode(Language language, const std::string& name)
    : node(name + (language == Language::kCpp ? "-cpp" : "-python"), link.url()),
      language_(language) {
  PublishRootCa();
}

RuntimeNode::~RuntimeNode() {
  if (python_ && Failed()) std::cerr << "The Python runtime printed:\n" << python_->err();
}

void RuntimeNode::Start() {
  if (language_ == Language::kCpp) return node.Start({DataPath("examples/toy_runtime")});
  node.flags["accept-pods"] = "true";
  node.Start();
  if (python_) return;
  python_ = Must(Process::Start({{DataPath("examples/python/runtime"), "--socket",
                                  node.root_dir() + "/mooring/control.sock"}}));
}

void RuntimeNode::Join() {
  Start();
  node.AwaitServing();
}

std::string RuntimeNode::AddPod(const std::string& name, const std::string& script,
                                const std::string& spec, const std::string& container) {
  std::string pod = absl::StrCat(node.name(), "-", name);
  Create("/api/v1/namespaces/default/pods",
         absl::Substitute(R"({"metadata":{"name":"$0"},"spec":{$1
             "nodeSelector":{"kubernetes.io/hostname":"$2"},
             "tolerations":[{"key":"node.kubernetes.io/not-ready","operator":"Exists"}],
             "containers":[{$3"name":"main","image":"none","command":["sh","-c",$4]}]}})",
                          pod, spec, node.name(), container, Json::Quote(script)));
  return pod;
}

Json RuntimeNode::AwaitPhase(const std::string& pod, const std::string& phase) {
  Json object;
  node.Await(absl::StrCat(pod, " to be ", phase), [&] {
    object = Get(PodPath(pod));
    return object["status"]["phase"].str() == phase;
  });
  return object;
}

void RuntimeNode::AwaitGone(const std::string& pod) {
  node.Await(pod + " to be gone", [&] { return !Get(PodPath(pod)); });
}

std::string RuntimeNode::Until(const std::string& name) const {
  return absl::StrCat("for i in `seq 600`; do test -e ", File(name), " && break; sleep 0.2; done");
}

int RuntimeNode::AwaitPid(const std::string& name) {
  int pid = 0;
  node.Await("a process ID in " + name, [&] { return !!(std::ifstream(File(name)) >> pid); });
  return pid;
}

std::string PodPath(const std::string& pod) { return "/api/v1/namespaces/default/pods/" + pod; }

Json ContainerStatus(const Json& pod) {
  return pod["status"]["containerStatuses"].Find("name", "main");
}

bool Alive(int pid) {
  std::string stat;
  std::getline(std::ifstream(absl::StrCat("/proc/", pid, "/stat")), stat);
  return !stat.empty() && !absl::StrContains(stat, ") Z ");
}

std::unique_ptr<Process> StartKubectl(std::vector<std::string> args, const std::string& input) {
  args.insert(args.begin(), {"kubectl", "--kubeconfig", TheCluster().admin_kubeconfig()});
  return Must(Process::Start({.argv = args, .input = input}));
}

ForwardedPort::ForwardedPort(const std::string& pod, int remote_port)
    : kubectl(StartKubectl(
          {"port-forward", "--address=127.0.0.1", pod, absl::StrCat(":", remote_port)})) {
  Await("kubectl to listen", [&] { return absl::StrContains(kubectl->out(), "->"); });
  port = std::stoi(kubectl->out().substr(kubectl->out().find(':') + 1));
}

}  // namespace mooring::e2e
