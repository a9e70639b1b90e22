#include "nodestatus/csi_drivers.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/util/json.h"
#include "base/util/try.h"
#include "boost/json/serialize.hpp"
#include "nodestatus/config/checks.h"

namespace mooring::nodestatus {
namespace {

constexpr char kNodeIdAnnotation[] = "csi.volume.kubernetes.io/nodeid";
constexpr size_t kMaxName = 63;
constexpr size_t kMaxNodeId = 256;

api::CsiNodeDriver ToEntry(const CsiDriver& driver) {
  api::CsiNodeDriver entry;
  entry.set_name(driver.name);
  entry.set_node_id(driver.node_id);
  for (const auto& [key, value] : driver.topology) entry.add_topology_keys(key);
  if (driver.max_volumes > 0) entry.mutable_allocatable()->set_count(driver.max_volumes);
  return entry;
}

bool SameEntry(const api::CsiNodeDriver& a, const api::CsiNodeDriver& b) {
  return a.node_id() == b.node_id() && a.allocatable().count() == b.allocatable().count() &&
         std::ranges::equal(a.topology_keys(), b.topology_keys());
}

// One entry that the server refuses would keep every other driver off the CSINode.
absl::Status Check(const CsiDriver& driver) {
  if (driver.name.size() > kMaxName || !IsDnsSubdomain(absl::AsciiStrToLower(driver.name))) {
    return absl::InvalidArgumentError(
        "the driver's name must be a DNS name of up to 63 characters");
  }
  if (driver.node_id.empty() || driver.node_id.size() > kMaxNodeId) {
    return absl::InvalidArgumentError("the driver's node ID must have 1 to 256 bytes");
  }
  return absl::OkStatus();
}

absl::Status TopologyConflict(const std::string& key, const std::string& wanted,
                              const std::string& holder, const std::string& held) {
  return absl::FailedPreconditionError(absl::StrCat(
      "the topology label ", key, "=", wanted, " clashes with ", key, "=", held, " of ", holder));
}

}  // namespace

absl::Status CsiDrivers::Add(const CsiDriver& driver, const api::Node* node) {
  MOORING_TRY(Check(driver));
  for (const auto& [key, value] : driver.topology) {
    if (node != nullptr && node->metadata().labels().contains(key)) {
      // A label that the Node has already needs no write, so it may be one that a node cannot set.
      const std::string& existing = node->metadata().labels().at(key);
      if (existing != value) return TopologyConflict(key, value, "the Node", existing);
    } else if (const absl::Status label = CheckLabel(key, value); !label.ok()) {
      return base::Within("topology", label);
    }
    for (const auto& [name, other] : drivers_) {
      if (name != driver.name && other.topology.contains(key) && other.topology.at(key) != value) {
        return TopologyConflict(key, value, "driver " + name, other.topology.at(key));
      }
    }
  }
  CsiDriver& known = drivers_[driver.name];
  if (known == driver) return absl::OkStatus();
  known = driver;
  changed_.Emit();
  return absl::OkStatus();
}

void CsiDrivers::Remove(const std::string& name) {
  if (!all_known_) removed_.insert(name);
  if (drivers_.erase(name) > 0) changed_.Emit();
}

void CsiDrivers::AllKnown() {
  if (all_known_) return;
  all_known_ = true;
  removed_.clear();
  changed_.Emit();
}

void CsiDrivers::ApplyTo(api::ObjectMeta& node) const {
  auto& annotations = *node.mutable_annotations();
  const base::Json before = annotations.contains(kNodeIdAnnotation)
                                ? base::ParseJson(annotations.at(kNodeIdAnnotation))
                                : base::Json();
  boost::json::object ids;
  if (!all_known_ && before.is_object()) ids = before.get_object();
  for (const std::string& name : removed_) ids.erase(name);
  for (const auto& [name, driver] : drivers_) {
    ids[name] = driver.node_id;
    // An existing label is not overwritten, since an administrator may have changed it.
    for (const auto& [key, value] : driver.topology) {
      if (NodeMaySetLabel(key)) node.mutable_labels()->insert({key, value});
    }
  }
  if (ids.empty()) {
    annotations.erase(kNodeIdAnnotation);
  } else if (before != ids) {
    annotations[kNodeIdAnnotation] = boost::json::serialize(ids);
  }
}

bool CsiDrivers::ApplyTo(api::CsiNodeSpec& spec) const {
  bool changed = false;
  std::map<std::string, CsiDriver> missing = drivers_;
  api::CsiNodeSpec wanted;
  for (const api::CsiNodeDriver& entry : spec.drivers()) {
    const auto ours = missing.extract(entry.name());
    if (ours ? SameEntry(entry, ToEntry(ours.mapped()))
             : !all_known_ && !removed_.contains(entry.name())) {
      *wanted.add_drivers() = entry;
    } else {
      changed = true;
    }
  }
  for (const auto& [name, driver] : missing) *wanted.add_drivers() = ToEntry(driver);
  spec.mutable_drivers()->Swap(wanted.mutable_drivers());
  return changed || !missing.empty();
}

}  // namespace mooring::nodestatus
