#include "kubelet/pods/status_rules.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "base/util/json.h"
#include "base/util/text.h"
#include "boost/json/serialize.hpp"

namespace mooring::kubelet {
namespace {

namespace json = boost::json;
using base::Json;

// A declaration replaces these, so one that it leaves out is removed. Every other field belongs to
// the API server or a controller, or can be set only once, and stays unless it is declared.
constexpr const char* kRuntimeFields[] = {"message",
                                          "reason",
                                          "podIP",
                                          "podIPs",
                                          "initContainerStatuses",
                                          "containerStatuses",
                                          "ephemeralContainerStatuses",
                                          "resize",
                                          "allocatedResources",
                                          "resources"};

// The same for the conditions that only a node sets.
constexpr absl::string_view kRuntimeConditions[] = {"Ready",
                                                    "Initialized",
                                                    "ContainersReady",
                                                    "PodReadyToStartContainers",
                                                    "PodResizePending",
                                                    "PodResizeInProgress",
                                                    "AllContainersRestarting"};

bool IsTerminal(const Json& status) {
  const std::string phase = base::TextAt(status, "/phase");
  return phase == "Succeeded" || phase == "Failed";
}

Json StatusOf(const Json& pod) {
  const Json* status = base::ObjectAt(pod, "/status");
  return status != nullptr ? *status : json::object();
}

const Json* FindCondition(const Json& status, const std::string& type) {
  for (const Json& condition : base::ArrayAt(status, "/conditions")) {
    if (base::TextAt(condition, "/type") == type) return &condition;
  }
  return nullptr;
}

// Removes what the API server treats as absent, and cuts times to the seconds that it keeps. Two
// statuses that mean the same are then equal.
void Normalize(Json& value) {
  if (value.is_array()) {
    for (Json& item : value.get_array()) Normalize(item);
  }
  if (!value.is_object()) return;
  json::object kept;
  for (auto& member : value.get_object()) {
    const absl::string_view name(member.key().data(), member.key().size());
    Json& field = member.value();
    Normalize(field);
    absl::Time time;
    if ((absl::EndsWith(name, "Time") || absl::EndsWith(name, "At")) &&
        absl::ParseTime(absl::RFC3339_full, base::TextAt(field, ""), &time, nullptr)) {
      field = base::Rfc3339(time);
    }
    const bool absent =
        field.is_null() || field == "" || (field.is_array() && field.get_array().empty()) ||
        (field == false && name != "started") ||
        (field == 0 && (name == "restartCount" || name == "exitCode" || name == "signal")) ||
        (field == json::object() &&
         (name == "state" || name == "lastState" || name == "resources"));
    if (!absent) kept[member.key()] = std::move(field);
  }
  value = std::move(kept);
}

// The API server keeps an address both alone and as the first of a list.
void PairAddresses(Json& status, const std::string& field) {
  json::object& object = status.get_object();
  const std::string list = field + "s";
  if (const Json* ip = object.if_contains(field); ip != nullptr && !object.contains(list)) {
    json::array ips(1, json::object{{"ip", *ip}});
    object[list] = std::move(ips);
  } else if (ip == nullptr && object.contains(list)) {
    const std::string first = base::TextAt(object[list], "/0/ip");
    object[field] = first;
  }
}

json::array MergeConditions(const Json& stored, const Json& declared,
                            const std::set<std::string>& withdrawn) {
  json::array merged;
  for (const Json& condition : base::ArrayAt(stored, "/conditions")) {
    const std::string type = base::TextAt(condition, "/type");
    if (const Json* replacement = FindCondition(declared, type)) {
      merged.push_back(*replacement);
    } else if (!withdrawn.contains(type) && !absl::c_linear_search(kRuntimeConditions, type)) {
      merged.push_back(condition);
    }
  }
  for (const Json& condition : base::ArrayAt(declared, "/conditions")) {
    if (FindCondition(stored, base::TextAt(condition, "/type")) == nullptr) {
      merged.push_back(condition);
    }
  }
  return merged;
}

// A Job waits for its deleted pods to reach a terminal phase. The kubelet therefore gives one to a
// pod whose end it did not see, with this reason and exit code.
void Conclude(Json& status) {
  json::object& object = status.get_object();
  object["phase"] = "Failed";
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    Json* containers = object.if_contains(list);
    if (containers == nullptr || !containers->is_array()) continue;
    for (Json& container : containers->get_array()) {
      if (!container.is_object() || base::ObjectAt(container, "/state/running") == nullptr)
        continue;
      container.get_object().erase("ready");
      container.get_object()["state"] = json::object{
          {"terminated", json::object{{"exitCode", 137}, {"reason", "ContainerStatusUnknown"}}}};
    }
  }
  Json* conditions = object.if_contains("conditions");
  if (conditions == nullptr || !conditions->is_array()) return;
  for (Json& condition : conditions->get_array()) {
    const std::string type = base::TextAt(condition, "/type");
    if (type == "Ready" || type == "ContainersReady") condition.get_object()["status"] = "False";
  }
}

// `stored` is the pod's status, normalized. So is the result.
Json Wanted(const Json& pod, const Json& stored, const Declaration& declaration) {
  Json wanted = stored;
  json::object& fields = wanted.get_object();
  if (const Json declared = base::ParseJson(declaration.status); declared.is_object()) {
    for (const char* field : kRuntimeFields) fields.erase(field);
    for (const auto& member : declared.get_object()) fields[member.key()] = member.value();
    fields["conditions"] = MergeConditions(stored, declared, declaration.withdrawn);
    if (const Json* started = base::Find(stored, "/startTime")) fields["startTime"] = *started;
  }
  if (IsTerminal(stored)) fields["phase"] = base::TextAt(stored, "/phase");
  const bool deleting = !base::TextAt(pod, "/metadata/deletionTimestamp").empty();
  // The server may have the terminal phase from this very rule, so the declaration counts too.
  const bool unconcluded =
      !IsTerminal(wanted) || (base::TextAt(stored, "/phase") == "Failed" &&
                              !IsTerminal(base::ParseJson(declaration.status)));
  if (declaration.finished && deleting && unconcluded) Conclude(wanted);
  Normalize(wanted);
  return wanted;
}

// The JSON merge patch (RFC 7386) that turns one object into another.
json::object Difference(const json::object& from, const json::object& to) {
  json::object patch;
  for (const auto& member : from) {
    if (!to.contains(member.key())) patch[member.key()] = nullptr;
  }
  for (const auto& member : to) {
    const Json* old = from.if_contains(member.key());
    if (old != nullptr && *old == member.value()) continue;
    if (old != nullptr && old->is_object() && member.value().is_object()) {
      patch[member.key()] = Difference(old->get_object(), member.value().get_object());
    } else {
      patch[member.key()] = member.value();
    }
  }
  return patch;
}

}  // namespace

Declaration Declare(const Declaration& earlier, const std::string& status_json,
                    const std::string& pod, absl::Time now) {
  const Json stored = StatusOf(base::ParseJson(pod));
  const Json before = earlier.status.empty() ? stored : base::ParseJson(earlier.status);
  Json status = base::ParseJson(status_json);
  Normalize(status);
  PairAddresses(status, "podIP");
  PairAddresses(status, "hostIP");
  json::object& fields = status.get_object();
  if (const Json* phase = base::Find(before, "/phase"); phase && !earlier.status.empty()) {
    fields.emplace("phase", *phase);
  }
  const std::string started = base::TextAt(before, "/startTime");
  fields.emplace("startTime", started.empty() ? base::Rfc3339(now) : started);

  Declaration next{.withdrawn = earlier.withdrawn, .finished = earlier.finished};
  if (!earlier.status.empty()) {
    for (const Json& condition : base::ArrayAt(before, "/conditions")) {
      next.withdrawn.insert(base::TextAt(condition, "/type"));
    }
    next.withdrawn.erase("PodScheduled");
  }
  if (Json* conditions = fields.if_contains("conditions")) {
    for (Json& condition : conditions->get_array()) {
      const std::string type = base::TextAt(condition, "/type");
      next.withdrawn.erase(type);
      const Json* old = FindCondition(before, type);
      const bool same = old && base::TextAt(*old, "/status") == base::TextAt(condition, "/status");
      const std::string since = same ? base::TextAt(*old, "/lastTransitionTime") : "";
      condition.get_object().emplace("lastTransitionTime",
                                     since.empty() ? base::Rfc3339(now) : since);
    }
  }
  next.status = json::serialize(status);
  return next;
}

std::string StatusChanges(const std::string& pod, const Declaration& declaration,
                          const std::vector<std::string>& host_ips) {
  const Json object = base::ParseJson(pod);
  Json stored = StatusOf(object);
  Normalize(stored);
  Json wanted = Wanted(object, stored, declaration);
  json::object& fields = wanted.get_object();
  if (!declaration.status.empty() && !host_ips.empty() &&
      base::Find(base::ParseJson(declaration.status), "/hostIP") == nullptr) {
    json::array ips;
    for (const std::string& ip : host_ips) ips.push_back(json::object{{"ip", ip}});
    fields["hostIP"] = host_ips.front();
    fields["hostIPs"] = std::move(ips);
  }
  const json::object patch = Difference(stored.get_object(), fields);
  return patch.empty() ? "" : json::serialize(patch);
}

std::string WithDeclaredStatus(const std::string& pod, const Declaration& declaration) {
  Json object = base::ParseJson(pod);
  Json stored = StatusOf(object);
  Normalize(stored);
  Json wanted = Wanted(object, stored, declaration);
  if (!object.is_object() || wanted == stored) return pod;
  object.get_object()["status"] = std::move(wanted);
  return json::serialize(object);
}

bool HasEnded(const std::string& pod) { return IsTerminal(StatusOf(base::ParseJson(pod))); }

}  // namespace mooring::kubelet
