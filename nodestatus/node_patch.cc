#include "nodestatus/node_patch.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/util/text.h"
#include "boost/json.hpp"
#include "kube/api/api.h"

namespace mooring::nodestatus {
namespace {

namespace json = boost::json;

json::value ToJson(const std::string& text) { return json::value(text); }
json::value ToJson(const api::Quantity& amount) { return json::value(amount.text()); }

json::value ToJson(const api::Time& time) {
  if (!time.has_seconds()) return nullptr;
  return json::value(base::Rfc3339(kube::FromTime(time)));
}

json::value ToJson(const api::NodeCondition& condition) {
  return json::object{{"type", condition.type()},
                      {"status", condition.status()},
                      {"reason", condition.reason()},
                      {"message", condition.message()},
                      {"lastHeartbeatTime", ToJson(condition.last_heartbeat_time())},
                      {"lastTransitionTime", ToJson(condition.last_transition_time())}};
}

json::value ToJson(const api::NodeAddress& address) {
  return json::object{{"type", address.type()}, {"address", address.address()}};
}

json::value ToJson(const api::ContainerImage& image) {
  return json::object{{"names", json::array(image.names().begin(), image.names().end())},
                      {"sizeBytes", image.size_bytes()}};
}

json::value ToJson(const api::RuntimeHandler& handler) {
  return json::object{
      {"name", handler.name()},
      {"features",
       json::object{{"recursiveReadOnlyMounts", handler.features().recursive_read_only_mounts()},
                    {"userNamespaces", handler.features().user_namespaces()}}}};
}

// An empty list becomes null, which removes the field.
template <typename T>
json::value ToJson(const google::protobuf::RepeatedPtrField<T>& items) {
  json::array list;
  for (const T& item : items) list.push_back(ToJson(item));
  return list.empty() ? json::value() : json::value(std::move(list));
}

// The keys are sorted, so that the same patch is always the same text.
template <typename T>
json::object ToObject(const google::protobuf::Map<std::string, T>& map) {
  std::map<std::string, json::value> sorted;
  for (const auto& [key, value] : map) sorted[key] = ToJson(value);
  json::object object;
  for (auto& [key, value] : sorted) object[key] = std::move(value);
  return object;
}

json::object ToObject(const api::NodeInfo& info) {
  json::object object{{"machineID", info.machine_id()},
                      {"systemUUID", info.system_uuid()},
                      {"bootID", info.boot_id()},
                      {"kernelVersion", info.kernel_version()},
                      {"osImage", info.os_image()},
                      {"containerRuntimeVersion", info.container_runtime_version()},
                      {"kubeletVersion", info.kubelet_version()},
                      {"kubeProxyVersion", info.kube_proxy_version()},
                      {"operatingSystem", info.operating_system()},
                      {"architecture", info.architecture()}};
  if (info.swap().capacity() != 0)
    object["swap"] = json::object{{"capacity", info.swap().capacity()}};
  return object;
}

json::object Endpoints(const api::NodeStatus& status) {
  return {{"kubeletEndpoint",
           json::object{{"Port", status.daemon_endpoints().kubelet_endpoint().port()}}}};
}

json::object Features(const api::NodeStatus& status) {
  if (!status.features().has_supplemental_groups_policy()) return {};
  return {{"supplementalGroupsPolicy", status.features().supplemental_groups_policy()}};
}

// Adds the keys that differ under `name`, with null for those that are removed.
void MergeKeys(const char* name, const json::object& from, const json::object& to,
               json::object& patch) {
  json::object changes;
  for (const auto& [key, value] : from) {
    if (!to.contains(key)) changes[key] = nullptr;
  }
  for (const auto& [key, value] : to) {
    if (!from.contains(key) || from.at(key) != value) changes[key] = value;
  }
  if (!changes.empty()) patch[name] = std::move(changes);
}

void ReplaceList(const char* name, const json::value& from, json::value to, json::object& patch) {
  if (from != to) patch[name] = std::move(to);
}

json::array ConditionChanges(const api::NodeStatus& from, const api::NodeStatus& to,
                             bool with_ready) {
  const auto find = [](const api::NodeStatus& status, const std::string& type) {
    const auto found = std::ranges::find(status.conditions(), type, &api::NodeCondition::type);
    return found == status.conditions().end() ? json::value() : ToJson(*found);
  };
  json::array changes;
  for (const api::NodeCondition& condition : from.conditions()) {
    if (find(to, condition.type()).is_null())
      changes.push_back(json::object{{"type", condition.type()}, {"$patch", "delete"}});
  }
  for (const api::NodeCondition& condition : to.conditions()) {
    json::value wanted = find(to, condition.type());
    json::value current = find(from, condition.type());
    const bool whole = with_ready && condition.type() == "Ready";
    if (wanted == current && !whole) continue;
    // The server merges conditions by type, so one that is only confirmed needs no other field.
    const json::value* heartbeat = wanted.get_object().if_contains("lastHeartbeatTime");
    if (with_ready && !whole && heartbeat != nullptr && current.is_object()) {
      current.get_object()["lastHeartbeatTime"] = *heartbeat;
      if (current == wanted)
        wanted = json::object{{"type", condition.type()}, {"lastHeartbeatTime", *heartbeat}};
    }
    changes.push_back(std::move(wanted));
  }
  return changes;
}

json::object Changes(const api::NodeStatus& from, const api::NodeStatus& to, bool with_ready) {
  json::object patch;
  MergeKeys("capacity", ToObject(from.capacity()), ToObject(to.capacity()), patch);
  MergeKeys("allocatable", ToObject(from.allocatable()), ToObject(to.allocatable()), patch);
  MergeKeys("nodeInfo", ToObject(from.node_info()), ToObject(to.node_info()), patch);
  MergeKeys("daemonEndpoints", Endpoints(from), Endpoints(to), patch);
  MergeKeys("features", Features(from), Features(to), patch);
  ReplaceList("images", ToJson(from.images()), ToJson(to.images()), patch);
  ReplaceList("volumesInUse", ToJson(from.volumes_in_use()), ToJson(to.volumes_in_use()), patch);
  ReplaceList("runtimeHandlers", ToJson(from.runtime_handlers()), ToJson(to.runtime_handlers()),
              patch);
  ReplaceList("declaredFeatures", ToJson(from.declared_features()), ToJson(to.declared_features()),
              patch);
  ReplaceList("addresses", ToJson(from.addresses()), ToJson(to.addresses()), patch);
  // Without this directive the server merges addresses by type, which loses one of two InternalIPs.
  if (json::value* addresses = patch.if_contains("addresses");
      addresses && addresses->is_array() && !from.addresses().empty()) {
    addresses->get_array().push_back(json::object{{"$patch", "replace"}});
  }
  if (json::array conditions = ConditionChanges(from, to, with_ready); !conditions.empty())
    patch["conditions"] = std::move(conditions);
  return patch;
}

json::object Changes(const api::ObjectMeta& from, const api::ObjectMeta& to) {
  json::object patch;
  MergeKeys("labels", ToObject(from.labels()), ToObject(to.labels()), patch);
  MergeKeys("annotations", ToObject(from.annotations()), ToObject(to.annotations()), patch);
  return patch;
}

// Splits a patch into fields: one for each key of a map, each condition and each other list.
FieldChanges Flatten(absl::string_view section, json::object patch) {
  FieldChanges fields;
  for (auto& [name, value] : patch) {
    const std::string path = absl::StrCat(section, ".", std::string(name));
    if (value.is_object()) {
      for (const auto& [key, item] : value.get_object())
        fields[path + "." + std::string(key)] = json::serialize(item);
    } else if (name == "conditions") {
      for (json::value& item : value.get_array()) {
        json::object& condition = item.get_object();
        condition.erase("lastHeartbeatTime");
        condition.erase("lastTransitionTime");
        fields[path + "." + std::string(condition.at("type").get_string())] = json::serialize(item);
      }
    } else {
      fields[path] = json::serialize(value);
    }
  }
  return fields;
}

}  // namespace

void GroupAddresses(api::NodeStatus& status) {
  auto& addresses = *status.mutable_addresses();
  for (auto rest = addresses.begin(); rest != addresses.end();) {
    const auto same =
        std::ranges::find(rest + 1, addresses.end(), rest->type(), &api::NodeAddress::type);
    ++rest;
    if (same != addresses.end()) std::rotate(rest, same, same + 1);
  }
}

FieldChanges StatusChanges(const api::NodeStatus& from, const api::NodeStatus& to) {
  return Flatten("status", Changes(from, to, false));
}

std::string StatusPatch(const api::Node& from, const api::NodeStatus& to) {
  json::object status = Changes(from.status(), to, true);
  status["daemonEndpoints"] = Endpoints(to);
  json::object patch;
  // A cloud controller may be writing addresses at this moment, and its list must win.
  if (status.contains("addresses"))
    patch["metadata"] = json::object{{"resourceVersion", from.metadata().resource_version()}};
  patch["status"] = std::move(status);
  return json::serialize(patch);
}

FieldChanges MetadataChanges(const api::ObjectMeta& from, const api::ObjectMeta& to) {
  return Flatten("metadata", Changes(from, to));
}

std::string MetadataPatch(const api::ObjectMeta& from, const api::ObjectMeta& to) {
  return json::serialize(json::object{{"metadata", Changes(from, to)}});
}

}  // namespace mooring::nodestatus
