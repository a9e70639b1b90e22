// A container's environment and a volume's files, beside what the stock kubelet makes of the same
// pod.
#include <algorithm>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/thread/watched.h"
#include "e2e/agent/embedded_agent.h"
#include "e2e/harness/containerd.h"
#include "e2e/harness/story.h"
#include "google/protobuf/unknown_field_set.h"
#include "kubelet/grpc/testing/fake_grpc_server.h"

namespace mooring::e2e {
namespace {

namespace fs = std::filesystem;
using google::protobuf::UnknownFieldSet;

constexpr char kSpace[] = "/api/v1/namespaces/reference";
constexpr char kPod[] = R"j({"metadata":{"name":"reference","labels":{"b":"2","a":"1"}},"spec":{
  "nodeName":"NODE","automountServiceAccountToken":false,"dnsPolicy":"Default",
  "containers":[{"name":"c","image":"none","imagePullPolicy":"IfNotPresent",
    "command":["run","$(OWN)"],"args":["$(S_KEY)","$$(OWN)","$(NONE)","$(MY_DB_SERVICE_PORT)"],
    "resources":{"requests":{"cpu":"10m"},"limits":{"memory":"100Mi"}},
    "envFrom":[{"configMapRef":{"name":"config"}},{"prefix":"S_","secretRef":{"name":"secret"}},
               {"configMapRef":{"name":"absent","optional":true}}],
    "env":[{"name":"EARLY","value":"$(WORD) $(OWN) $$$(WORD) $WORD $() $( $"},{"name":"WORD","value":"own"},
      {"name":"OWN","value":"$(WORD)@$(KUBERNETES_SERVICE_HOST)"},{"name":"EMPTY"},
      {"name":"MY_DB_PORT","value":"overridden"},
      {"name":"K","valueFrom":{"secretKeyRef":{"name":"secret","key":"KEY"}}},
      {"name":"ODD","valueFrom":{"configMapKeyRef":{"name":"config","key":"none","optional":true}}},
      {"name":"F1","valueFrom":{"fieldRef":{"fieldPath":"metadata.uid"}}},
      {"name":"F2","valueFrom":{"fieldRef":{"fieldPath":"metadata.labels['a']"}}},
      {"name":"F3","valueFrom":{"fieldRef":{"fieldPath":"spec.serviceAccountName"}}},
      {"name":"F4","valueFrom":{"fieldRef":{"fieldPath":"status.hostIPs"}}},
      {"name":"F5","valueFrom":{"fieldRef":{"fieldPath":"status.podIP"}}},
      {"name":"R1","valueFrom":{"resourceFieldRef":{"resource":"requests.cpu"}}},
      {"name":"R2","valueFrom":{"resourceFieldRef":{"resource":"limits.cpu","divisor":"1m"}}},
      {"name":"R3","valueFrom":{"resourceFieldRef":{"resource":"limits.memory","divisor":"1M"}}},
      {"name":"R4","valueFrom":{"resourceFieldRef":{"resource":"requests.ephemeral-storage"}}}],
    "volumeMounts":[{"name":"map","mountPath":"/a"},{"name":"all","mountPath":"/b"}]}],
  "volumes":[{"name":"map","configMap":{"name":"config","defaultMode":288}},
    {"name":"all","projected":{"sources":[
      {"secret":{"name":"secret","items":[{"key":"KEY","path":"deep/key","mode":256}]}},
      {"configMap":{"name":"absent","optional":true}},
      {"downwardAPI":{"items":[{"path":"labels","fieldRef":{"fieldPath":"metadata.labels"}},
        {"path":"memory","resourceFieldRef":{"containerName":"c","resource":"limits.memory"}}]}}]}}]}})j";

// These build and read CRI's messages by their field numbers.
std::string Field(int number, const std::string& bytes) {
  UnknownFieldSet fields;
  fields.AddLengthDelimited(number, bytes);
  std::string encoded;
  fields.SerializeToString(&encoded);
  return encoded;
}
std::string One(int number) { return {static_cast<char>(number << 3), 1}; }
std::vector<std::string> Fields(const std::string& message, int number) {
  UnknownFieldSet fields;
  fields.ParseFromString(message);
  std::vector<std::string> values;
  for (int i = 0; i < fields.field_count(); ++i) {
    if (fields.field(i).number() == number) values.push_back(fields.field(i).length_delimited());
  }
  return values;
}

// Plays a runtime up to the point at which the kubelet asks for a container.
kubelet::FakeGrpcServer::Answer AnswerCri(const std::string& method, const std::string& directory) {
  const std::string disk =
      One(1) + Field(2, Field(1, directory)) + Field(3, One(1)) + Field(4, One(1));
  const std::map<std::string, std::string> answers = {
      {"Version", Field(1, "0.1.0") + Field(2, "fake") + Field(3, "1.0.0") + Field(4, "v1")},
      {"Status", Field(1, Field(1, Field(1, "RuntimeReady") + One(2)) +
                              Field(1, Field(1, "NetworkReady") + One(2)))},
      {"ImageFsInfo", Field(1, disk) + Field(2, disk)},
      {"ImageStatus", Field(1, Field(1, "image") + One(4))},
      {"RunPodSandbox", Field(1, "sandbox")},
      {"PodSandboxStatus",
       Field(1, Field(1, "sandbox") + Field(2, Field(1, "n") + Field(2, "u") + Field(3, "s")) +
                    One(4) + Field(5, Field(1, "10.9.9.9")))}};
  if (answers.contains(method)) return answers.at(method);
  if (absl::StartsWith(method, "List")) return "";
  return absl::UnimplementedError(method);
}

VolumeFiles FilesIn(const fs::path& folder) {
  VolumeFiles files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file()) continue;
    files.push_back({entry.path().lexically_relative(folder), ReadFile(entry.path()),
                     static_cast<int>(entry.status().permissions())});
  }
  std::ranges::sort(files, {}, &VolumeFile::path);
  return files;
}

STORY(StockKubelet, ResolvesTheSameEnvironmentArgumentsAndFiles) {
  Create("/api/v1/namespaces", R"({"metadata":{"name":"reference"}})");
  Create(absl::StrCat(kSpace, "/configmaps"),
         R"j({"metadata":{"name":"config"},"binaryData":{"bin":"AP8="},
      "data":{"WORD":"pear","RAW":"$(WORD)","odd-name.1":"kept","ODD":"from envFrom"}})j");
  Create(absl::StrCat(kSpace, "/secrets"),
         R"({"metadata":{"name":"secret"},"stringData":{"KEY":"a\nb"}})");
  Create(absl::StrCat(kSpace, "/services"), R"({"metadata":{"name":"my-db"},"spec":{"ports":[
      {"name":"dns-udp","port":53,"protocol":"UDP"},{"name":"sql","port":5432}]}})");
  Create(absl::StrCat(kSpace, "/services"),
         R"({"metadata":{"name":"headless"},"spec":{"clusterIP":"None"}})");
  Await("the service account",
        [] { return !!Get(absl::StrCat(kSpace, "/serviceaccounts/default")); });

  const Containerd containerd;
  Node node("reference");
  base::Watched<std::string> config;
  const kubelet::FakeGrpcServer cri(node.directory() + "/cri.sock",
                                    [&](const auto& method, const auto& request) {
                                      if (method == "CreateContainer")
                                        config.Set(Fields(request, 2).at(0));
                                      return AnswerCri(method, node.directory());
                                    });
  node.config["containerRuntimeEndpoint"] = "unix://" + node.directory() + "/cri.sock";
  node.config["podLogsDir"] = node.directory() + "/logs";
  const Json created =
      Create(absl::StrCat(kSpace, "/pods"), absl::StrReplaceAll(kPod, {{"NODE", node.name()}}));
  node.StartKubelet(containerd);
  node.Await(
      "the kubelet to ask for the container", [&] { return !config.Get().empty(); },
      absl::Minutes(3));
  ResolvedContainer expected{.command = Fields(config.Get(), 3), .args = Fields(config.Get(), 4)};
  for (const std::string& variable : Fields(config.Get(), 6)) {
    const std::vector<std::string> value = Fields(variable, 2);
    expected.env[Fields(variable, 1).at(0)] = value.empty() ? "" : value[0];
  }
  // Some volumes are mounts that only the kubelet's own namespace has.
  const Pod pod{"reference", "reference", created["metadata"]["uid"].str(), created.Dump()};
  const std::string volumes = absl::StrCat("/proc/", node.process().pid(), "/root", node.root_dir(),
                                           "/pods/", pod.uid, "/volumes/kubernetes.io~");
  const std::map<std::string, VolumeFiles> files = {
      {"map", FilesIn(volumes + "configmap/map/..data/")},
      {"all", FilesIn(volumes + "projected/all/..data/")}};
  node.Stop();

  node.config.erase("containerRuntimeEndpoint");
  const auto agent = ReadyAgent(node);
  const ResolvedContainer resolved =
      Must(agent->pods().ResolveContainer(pod, "c", {.pod_ips = {"10.9.9.9"}}));
  EXPECT_EQ(resolved.env, expected.env);
  EXPECT_EQ(resolved.command, expected.command);
  EXPECT_EQ(resolved.args, expected.args);
  for (const auto& [name, theirs] : files) {
    EXPECT_GE(theirs.size(), 3U);
    EXPECT_TRUE(Must(agent->pods().ReadVolume(pod, name)) == theirs) << name;
  }
}

}  // namespace
}  // namespace mooring::e2e
