#include "nodestatus/wanted_status.h"

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/util/text.h"
#include "kube/api/api.h"
#include "nodestatus/config/resources.h"
#include "nodestatus/machine/machine.h"
#include "nodestatus/node_patch.h"

namespace mooring::nodestatus {
namespace {

using ResourceMap = google::protobuf::Map<std::string, api::Quantity>;

Resources Parse(const ResourceMap& map) {
  Resources resources;
  for (const auto& [name, amount] : map)
    resources[name] = kube::Quantity::Parse(amount.text()).value_or(kube::Quantity());
  return resources;
}

// An amount whose value has not changed keeps its notation, so that it causes no patch.
void Store(const Resources& resources, ResourceMap& map) {
  const Resources before = Parse(map);
  for (const auto& [name, amount] : before) {
    if (!resources.contains(name)) map.erase(name);
  }
  for (const auto& [name, amount] : resources) {
    if (!before.contains(name) || before.at(name) != amount) map[name].set_text(amount.ToString());
  }
}

void SetCondition(const Condition& wanted, absl::Time now, api::NodeStatus& status) {
  auto& conditions = *status.mutable_conditions();
  const auto found = std::ranges::find(conditions, wanted.type, &api::NodeCondition::type);
  api::NodeCondition& condition = found == conditions.end() ? *conditions.Add() : *found;
  if (condition.status() != wanted.status)
    *condition.mutable_last_transition_time() = kube::ToTime(now);
  condition.set_type(wanted.type);
  condition.set_status(wanted.status);
  condition.set_reason(wanted.reason);
  condition.set_message(wanted.message);
}

void SetImages(std::vector<Image> images, int limit, api::NodeStatus& status) {
  std::ranges::sort(images, [](const Image& a, const Image& b) {
    return std::tie(b.size_bytes, a.names) < std::tie(a.size_bytes, b.names);
  });
  status.clear_images();
  for (Image& image : images) {
    if (status.images_size() == limit) break;
    image.names.resize(std::min(image.names.size(), kMaxImageNames));
    api::ContainerImage& added = *status.add_images();
    added.mutable_names()->Assign(image.names.begin(), image.names.end());
    added.set_size_bytes(image.size_bytes);
  }
}

void SetHandlers(const std::vector<RuntimeHandler>& handlers, api::NodeStatus& status) {
  status.clear_runtime_handlers();
  for (const RuntimeHandler& handler : handlers) {
    api::RuntimeHandler& added = *status.add_runtime_handlers();
    added.set_name(handler.name);
    added.mutable_features()->set_recursive_read_only_mounts(handler.recursive_read_only_mounts);
    added.mutable_features()->set_user_namespaces(handler.user_namespaces);
  }
}

}  // namespace

WantedStatus::WantedStatus(const Config& config, const Sources& sources, int port)
    : config_(config), sources_(sources), port_(port) {}

api::NodeStatus WantedStatus::For(const api::Node& node, absl::Time now) const {
  api::NodeStatus status = node.status();
  status.mutable_daemon_endpoints()->mutable_kubelet_endpoint()->set_port(port_);
  SetResources(status);
  SetConditions(status, now);
  SetInfo(status);
  SetLists(status);
  return status;
}

void WantedStatus::SetResources(api::NodeStatus& status) const {
  const Facts& facts = sources_.merged();
  Resources capacity = Parse(status.capacity());
  const bool knows_machine = config_.inspect_host && facts.capacity.contains("memory");
  std::erase_if(capacity, [&](const auto& entry) {
    if (sources_.starting()) return false;
    return own_resources_.contains(entry.first) || entry.first == "pods" ||
           (knows_machine && absl::StartsWith(entry.first, "hugepages-"));
  });
  for (const auto& [name, text] : facts.capacity) {
    // A source that has yet to answer may be about to override this.
    if (sources_.starting() && capacity.contains(name)) continue;
    capacity[name] = kube::Quantity::Parse(text).value_or(kube::Quantity());
  }
  int64_t pods = config_.max_pods;
  if (config_.pods_per_core > 0 && capacity.contains("cpu")) {
    pods = std::min(pods, std::min(capacity["cpu"].units(), pods) * config_.pods_per_core);
  }
  capacity.try_emplace("pods", pods);

  // As with the kubelet, capacity that an administrator has added becomes allocatable too.
  Resources allocatable = config_.reservations.Allocatable(capacity);
  if (!config_.accept_pods) allocatable["pods"] = kube::Quantity();
  Store(capacity, *status.mutable_capacity());
  Store(allocatable, *status.mutable_allocatable());
}

void WantedStatus::SetConditions(api::NodeStatus& status, absl::Time now) const {
  const std::vector<Condition>& reported = sources_.merged().conditions;
  auto& conditions = *status.mutable_conditions();
  const auto withdrawn = [&](const api::NodeCondition& condition) {
    return own_conditions_.contains(condition.type()) &&
           std::ranges::count(reported, condition.type(), &Condition::type) == 0;
  };
  conditions.erase(std::remove_if(conditions.begin(), conditions.end(), withdrawn),
                   conditions.end());
  for (const Condition& condition : reported) SetCondition(condition, now, status);
  SetCondition(Ready(status), now, status);
}

Condition WantedStatus::Ready(const api::NodeStatus& status) const {
  const Facts& facts = sources_.merged();
  std::vector<std::string> problems = facts.not_ready;
  if (problems.empty() && facts.pending) {
    const auto last = std::ranges::find(status.conditions(), "Ready", &api::NodeCondition::type);
    if (last != status.conditions().end() && last->status() != "Unknown") {
      return {"Ready", last->status(), last->reason(), last->message()};
    }
    problems.push_back("waiting for a first answer from " +
                       absl::StrJoin(sources_.awaited(), ", "));
  }
  for (const std::string name : {"cpu", "memory", "ephemeral-storage"}) {
    const bool needed = name != "ephemeral-storage" || config_.local_storage_capacity_isolation;
    if (needed && !facts.pending && !status.capacity().contains(name))
      problems.push_back("the capacity of " + name + " is not known");
  }
  if (problems.empty()) return {"Ready", "True", "KubeletReady", "the node agent is ready"};
  return {"Ready", "False", "KubeletNotReady", base::Printable(absl::StrJoin(problems, "; "))};
}

void WantedStatus::SetInfo(api::NodeStatus& status) const {
  const SystemInfo& system = sources_.merged().system;
  api::NodeInfo& info = *status.mutable_node_info();
  info.set_kubelet_version(config_.kubelet_version);
  info.clear_kube_proxy_version();  // This is deprecated, but older kubelets set it.
  info.set_operating_system(system.operating_system.empty() ? kOperatingSystem
                                                            : system.operating_system);
  info.set_architecture(system.architecture.empty() ? Architecture() : system.architecture);
  if (!system.machine_id.empty()) info.set_machine_id(system.machine_id);
  if (!system.system_uuid.empty()) info.set_system_uuid(system.system_uuid);
  if (!system.boot_id.empty()) info.set_boot_id(system.boot_id);
  if (!system.kernel_version.empty()) info.set_kernel_version(system.kernel_version);
  if (!system.os_image.empty()) info.set_os_image(system.os_image);
  const bool all_answered = !sources_.merged().pending;
  if (all_answered || !system.container_runtime_version.empty())
    info.set_container_runtime_version(system.container_runtime_version);
  if (all_answered) info.clear_swap();
  if (system.swap_bytes > 0) info.mutable_swap()->set_capacity(system.swap_bytes);
}

void WantedStatus::SetLists(api::NodeStatus& status) const {
  const Facts& facts = sources_.merged();
  const bool keep_existing = config_.external_cloud_provider || sources_.starting();
  if (facts.addresses && !(keep_existing && !status.addresses().empty())) {
    status.clear_addresses();
    for (const Address& address : *facts.addresses) {
      api::NodeAddress& added = *status.add_addresses();
      added.set_type(address.type);
      added.set_address(address.address);
    }
    GroupAddresses(status);
  }
  if (facts.images || !facts.pending)
    SetImages(facts.images.value_or(std::vector<Image>()), config_.node_status_max_images, status);
  if (facts.runtime_handlers || !facts.pending)
    SetHandlers(facts.runtime_handlers.value_or(std::vector<RuntimeHandler>()), status);
  if (facts.supplemental_groups_policy) {
    status.mutable_features()->set_supplemental_groups_policy(*facts.supplemental_groups_policy);
  } else if (!facts.pending) {
    status.clear_features();
  }
  if (facts.declared_features || !facts.pending) {
    // The API server requires them sorted and unique.
    std::set<std::string> features;
    if (facts.declared_features)
      features.insert(facts.declared_features->begin(), facts.declared_features->end());
    status.mutable_declared_features()->Assign(features.begin(), features.end());
  }
  // If no source reports volumes, the list is kept. Clearing it would let the controller detach a
  // volume that an earlier process mounted.
  if (facts.volumes_in_use || own_volumes_) status.clear_volumes_in_use();
  if (facts.volumes_in_use)
    status.mutable_volumes_in_use()->Assign(facts.volumes_in_use->begin(),
                                            facts.volumes_in_use->end());
}

void WantedStatus::PrepareToSend(api::NodeStatus& status, absl::Time now) {
  RememberOwnFields();
  for (api::NodeCondition& condition : *status.mutable_conditions()) {
    if (condition.type() == "Ready" || own_conditions_.contains(condition.type())) {
      *condition.mutable_last_heartbeat_time() = kube::ToTime(now);
    }
  }
}

void WantedStatus::Confirmed() {
  if (!sources_.starting()) own_resources_.clear();
  own_conditions_.clear();
  own_volumes_ = false;
  RememberOwnFields();
}

void WantedStatus::RememberOwnFields() {
  const Facts& facts = sources_.merged();
  for (const auto& [name, amount] : facts.capacity) own_resources_.insert(name);
  for (const Condition& condition : facts.conditions) own_conditions_.insert(condition.type);
  own_volumes_ = own_volumes_ || facts.volumes_in_use;
}

}  // namespace mooring::nodestatus
