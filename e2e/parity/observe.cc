#include "e2e/parity/observe.h"

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "e2e/harness/harness.h"

namespace mooring::e2e::parity {
namespace {

bool IsReady(const Json& node) {
  return node["status"]["conditions"].Find("type", "Ready")["status"].str() == "True";
}

std::string ExpectedResult(const Case& spec, Program program) {
  for (const Difference& difference : spec.differences) {
    if (program == Program::kMooring && difference.fact == "result") return difference.value;
  }
  return spec.result;
}

// The kubelet can report Ready one update before it reports its ephemeral storage.
bool HasStorage(const Case& spec, const Json& node) {
  const auto expected = spec.expected.find("status.capacity.ephemeral-storage");
  return (expected != spec.expected.end() && expected->second == kAbsent) ||
         node["status"]["capacity"]["ephemeral-storage"];
}

}  // namespace

void Flatten(const std::string& name, const Json& json, Facts& facts) {
  for (const std::string& key : json.keys())
    Flatten(absl::StrCat(name, ".", key), json[key], facts);
  const std::string text = json.Dump();
  if (!json || text.front() == '{' || text == "[]") return;
  facts[name] = text.front() == '"' ? json.str() : text;
}

std::string AwaitResult(const Case& spec, Program program, Machine& machine) {
  const std::string& text = program == Program::kKubelet ? spec.kubelet_logs : spec.mooring_logs;
  const auto logged = [&] { return absl::StrContains(machine.Log(), machine.Expand(text)); };
  const auto no_node = [&] { return !Get(machine.node_path()); };
  const bool may_stay_out = ExpectedResult(spec, program) == kStaysOut;
  std::string result;
  const bool settled = Eventually([&] {
    const std::optional<int> code = machine.process().Wait(absl::Milliseconds(50));
    const Json node = Get(machine.node_path());
    if (code) {
      result = *code == 0 ? kExits : kRefusesToStart;
      return true;
    }
    if (IsReady(node) && HasStorage(spec, node)) {
      result = kJoins;
      return may_stay_out || logged();
    }
    result = kStaysOut;
    return may_stay_out && logged() && Consistently(no_node, absl::Seconds(1)) &&
           machine.process().Running();
  });
  if (!settled && result == kStaysOut && !no_node()) return "registers, but is never Ready";
  if (!settled && !may_stay_out && result == kStaysOut) return "never registers";
  if (logged() || (result == kJoins && may_stay_out)) return result;
  return absl::StrCat(result, ", but does not log ", Json::Quote(text));
}

Facts ReadObjects(const Machine& machine) {
  const Json node = Get(machine.node_path());
  const Json csi_node = Get(absl::StrCat(kCsiNodes, "/", machine.node_name()));
  Facts facts;
  Flatten("metadata.labels", node["metadata"]["labels"], facts);
  Flatten("metadata.annotations", node["metadata"]["annotations"], facts);
  Flatten("spec", node["spec"], facts);
  Flatten("status", node["status"], facts);

  std::vector<std::string> taints;
  for (const Json& taint : node["spec"]["taints"].items()) {
    taints.push_back(
        absl::StrCat(taint["key"].str(), "=", taint["value"].str(), ":", taint["effect"].str()));
  }
  facts["spec.taints"] = absl::StrJoin(taints, " ");
  facts.erase("status.conditions");
  for (const Json& condition : node["status"]["conditions"].items()) {
    facts["status.conditions." + condition["type"].str()] =
        absl::StrCat(condition["status"].str(), " ", condition["reason"].str());
  }
  std::vector<std::string> addresses;
  for (const Json& address : node["status"]["addresses"].items()) {
    addresses.push_back(absl::StrCat(address["type"].str(), "=", address["address"].str()));
  }
  facts["status.addresses"] = absl::StrJoin(addresses, " ");

  Flatten("csinode.annotations", csi_node["metadata"]["annotations"], facts);
  for (const Json& driver : csi_node["spec"]["drivers"].items()) {
    Flatten("csinode.drivers." + driver["name"].str(), driver, facts);
  }
  const Json owner = csi_node["metadata"]["ownerReferences"].Find("kind", "Node");
  if (owner && owner["uid"] == node["metadata"]["uid"]) facts["csinode.owner"] = "the Node";
  return facts;
}

Facts ReadSettings(const Case& spec, const Machine& machine) {
  Facts facts;
  if (spec.settings.empty()) return facts;
  HttpClient client({.port = machine.port(), .client_file = TheCluster().kubelet_client_file()});
  Reply reply;
  Await("/configz", [&] {
    reply = client.Get("/configz");
    return reply.ok();
  });
  const Json all = Json::Parse(absl::StrReplaceAll(reply.body, {{machine.directory(), "DIR"}}));
  for (const std::string& field : spec.settings) {
    Json value = all["kubeletconfig"];
    for (const absl::string_view key : absl::StrSplit(field, '.')) value = value[key];
    Flatten("configz." + field, value, facts);
  }
  return facts;
}

}  // namespace mooring::e2e::parity
