#include "kube/testing/model_patch.h"

#include <algorithm>
#include <exception>
#include <map>
#include <stdexcept>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/util/json.h"
#include "kube/api/api.h"

namespace mooring::sim {
namespace {

using base::Json;
using base::TextAt;

Json At(const Json& value, const char* pointer) {
  const Json* found = base::Find(value, pointer);
  return found != nullptr ? *found : Json();
}

boost::json::array Items(const Json& list) {
  return list.is_null() ? boost::json::array() : list.as_array();
}

std::string Text(const Json& value) {
  return value.is_null() ? "" : std::string(value.as_string());
}

void Set(const Json& value, std::string& text) { text = Text(value); }
void Set(const Json& value, api::Quantity& amount) { amount.set_text(Text(value)); }
void Set(const Json& value, api::Time& time) {
  absl::Time parsed = absl::InfinitePast();
  absl::ParseTime(absl::RFC3339_full, Text(value), &parsed, nullptr);
  time = kube::ToTime(parsed);
}

template <typename T>
void MergeMap(const Json& changes, google::protobuf::Map<std::string, T>& map) {
  if (changes.is_null()) return;
  for (const auto& [key, value] : changes.as_object()) {
    if (value.is_null()) {
      map.erase(std::string(key));
    } else {
      Set(value, map[std::string(key)]);
    }
  }
}

void MergeConditions(const Json& changes, api::NodeStatus& status) {
  auto& conditions = *status.mutable_conditions();
  for (const Json& change : Items(changes)) {
    const auto found =
        std::ranges::find(conditions, TextAt(change, "/type"), &api::NodeCondition::type);
    if (TextAt(change, "/$patch") == "delete") {
      if (found != conditions.end()) conditions.erase(found);
      continue;
    }
    api::NodeCondition& condition = found != conditions.end() ? *found : *conditions.Add();
    for (const auto& [key, value] : change.as_object()) {
      if (key == "type") Set(value, *condition.mutable_type());
      if (key == "status") Set(value, *condition.mutable_status());
      if (key == "reason") Set(value, *condition.mutable_reason());
      if (key == "message") Set(value, *condition.mutable_message());
      if (key == "lastHeartbeatTime") Set(value, *condition.mutable_last_heartbeat_time());
      if (key == "lastTransitionTime") Set(value, *condition.mutable_last_transition_time());
    }
  }
}

// Merges by type, unless the patch says to replace the list or the Node had no addresses.
void MergeAddresses(const Json& changes, api::NodeStatus& status) {
  const boost::json::array items = Items(changes);
  const auto is_directive = [](const Json& item) { return TextAt(item, "/$patch") == "replace"; };
  const bool had_addresses = !status.addresses().empty();
  if (changes.is_null() || std::ranges::any_of(items, is_directive)) status.clear_addresses();
  auto& addresses = *status.mutable_addresses();
  const bool merge = !addresses.empty();
  for (const Json& item : items) {
    if (is_directive(item)) continue;
    const auto found = std::ranges::find(addresses, TextAt(item, "/type"), &api::NodeAddress::type);
    api::NodeAddress& address = merge && found != addresses.end() ? *found : *addresses.Add();
    address.set_type(TextAt(item, "/type"));
    address.set_address(TextAt(item, "/address"));
  }
  // The server takes a first list as it is. It orders any other by where each type first appears
  // in the patch.
  if (!had_addresses) return;
  std::multimap<const Json*, api::NodeAddress> ordered;
  for (const api::NodeAddress& address : addresses) {
    const auto has_type = [&](const Json& item) { return TextAt(item, "/type") == address.type(); };
    ordered.emplace(std::ranges::find_if(items, has_type), address);
  }
  addresses.Clear();
  for (const auto& [place, address] : ordered) *addresses.Add() = address;
}

void MergeInfo(const Json& changes, api::NodeInfo& info) {
  const std::map<std::string, std::string*> fields = {
      {"machineID", info.mutable_machine_id()},
      {"systemUUID", info.mutable_system_uuid()},
      {"bootID", info.mutable_boot_id()},
      {"kernelVersion", info.mutable_kernel_version()},
      {"osImage", info.mutable_os_image()},
      {"containerRuntimeVersion", info.mutable_container_runtime_version()},
      {"kubeletVersion", info.mutable_kubelet_version()},
      {"kubeProxyVersion", info.mutable_kube_proxy_version()},
      {"operatingSystem", info.mutable_operating_system()},
      {"architecture", info.mutable_architecture()}};
  for (const auto& [key, value] : changes.as_object()) {
    if (key != "swap") {
      Set(value, *fields.at(std::string(key)));
    } else if (value.is_null()) {
      info.clear_swap();
    } else {
      info.mutable_swap()->set_capacity(value.at("capacity").as_int64());
    }
  }
}

void MergeStatusField(const std::string& key, const Json& value, api::NodeStatus& status) {
  if (key == "capacity") return MergeMap(value, *status.mutable_capacity());
  if (key == "allocatable") return MergeMap(value, *status.mutable_allocatable());
  if (key == "conditions") return MergeConditions(value, status);
  if (key == "addresses") return MergeAddresses(value, status);
  if (key == "nodeInfo") return MergeInfo(value, *status.mutable_node_info());
  if (key == "daemonEndpoints") {
    status.mutable_daemon_endpoints()->mutable_kubelet_endpoint()->set_port(
        At(value, "/kubeletEndpoint/Port").to_number<int>());
  } else if (key == "volumesInUse") {
    status.clear_volumes_in_use();
    for (const Json& item : Items(value)) status.add_volumes_in_use(Text(item));
  } else if (key == "declaredFeatures") {
    status.clear_declared_features();
    for (const Json& item : Items(value)) status.add_declared_features(Text(item));
  } else if (key == "features") {
    status.clear_features();
    if (const Json policy = At(value, "/supplementalGroupsPolicy"); !policy.is_null())
      status.mutable_features()->set_supplemental_groups_policy(policy.as_bool());
  } else if (key == "images") {
    status.clear_images();
    for (const Json& item : Items(value)) {
      api::ContainerImage& image = *status.add_images();
      for (const Json& name : Items(item.at("names"))) image.add_names(Text(name));
      image.set_size_bytes(item.at("sizeBytes").as_int64());
    }
  } else if (key == "runtimeHandlers") {
    status.clear_runtime_handlers();
    for (const Json& item : Items(value)) {
      api::RuntimeHandler& handler = *status.add_runtime_handlers();
      handler.set_name(TextAt(item, "/name"));
      handler.mutable_features()->set_recursive_read_only_mounts(
          At(item, "/features/recursiveReadOnlyMounts").as_bool());
      handler.mutable_features()->set_user_namespaces(
          At(item, "/features/userNamespaces").as_bool());
    }
  } else {
    throw std::runtime_error("the model has no status field " + key);
  }
}

}  // namespace

bool ApplyRenewal(absl::string_view patch, api::Lease& lease) {
  const Json changes = base::ParseJson(patch);
  if (TextAt(changes, "/metadata/resourceVersion") != lease.metadata().resource_version())
    return false;
  absl::Time time;
  absl::ParseTime(absl::RFC3339_full, TextAt(changes, "/spec/renewTime"), &time, nullptr);
  *lease.mutable_spec()->mutable_renew_time() = kube::ToMicroTime(time);
  return true;
}

absl::Status ApplyPatch(absl::string_view patch, bool status, api::Node& node) {
  const Json changes = base::ParseJson(patch);
  const std::string version = TextAt(changes, "/metadata/resourceVersion");
  if (!version.empty() && version != node.metadata().resource_version())
    return absl::AbortedError("the object has been modified");
  try {
    if (changes.as_object().contains("spec"))
      return absl::InvalidArgumentError("the model does not patch a spec");
    MergeMap(At(changes, "/metadata/labels"), *node.mutable_metadata()->mutable_labels());
    MergeMap(At(changes, "/metadata/annotations"), *node.mutable_metadata()->mutable_annotations());
    if (!status) return absl::OkStatus();
    for (const auto& [key, value] : changes.at("status").as_object())
      MergeStatusField(std::string(key), value, *node.mutable_status());
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(error.what());
  }
  return absl::OkStatus();
}

}  // namespace mooring::sim
