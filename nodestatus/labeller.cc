#include "nodestatus/labeller.h"

#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/env/wait_reasons.h"
#include "nodestatus/config/checks.h"
#include "nodestatus/machine/machine.h"
#include "nodestatus/node_patch.h"

namespace mooring::nodestatus {
namespace {

constexpr char kHostnameLabel[] = "kubernetes.io/hostname";
constexpr char kAttachDetachAnnotation[] = "volumes.kubernetes.io/controller-managed-attach-detach";
constexpr char kKeepVolumesAnnotation[] = "volumes.kubernetes.io/keep-terminated-pod-volumes";
constexpr char kNodeIpAnnotation[] = "alpha.kubernetes.io/provided-node-ip";

// The addresses that the cloud controller should list first, separated by commas.
std::string ProvidedIps(const Config& config) {
  std::vector<std::string> provided;
  for (const base::IpAddress& ip : config.node_ips) {
    if (config.external_cloud_provider && !ip.is_unspecified()) provided.push_back(ip.ToString());
  }
  return absl::StrJoin(provided, ",");
}

}  // namespace

Labeller::Labeller(const WriterContext& context, Sources& sources, CsiDrivers& drivers,
                   const Config& config)
    : view_(context.view),
      sources_(sources),
      drivers_(drivers),
      config_(config),
      waker_(context.env.loop, [this] { Reconcile(); }),
      writer_(context, waker_, "node-labels",
              [this] {
                return Wait{
                    .reason = base::Reason("LabelsNotApplied"),
                    .message = "cannot write the Node's labels and annotations",
                    .remedy =
                        "if the error names a label, remove it from --node-labels or from its "
                        "source; otherwise " +
                        RequestRemedy(view_.name(), "patch nodes/" + view_.name())};
              }),
      node_changed_(view_.Subscribe([this] { waker_.Soon(); })),
      facts_changed_(sources.Subscribe([this] { waker_.Soon(); })),
      drivers_changed_(drivers.Subscribe([this] { waker_.Soon(); })) {}

void Labeller::ApplyToNewNode(api::ObjectMeta& metadata) {
  labelled_uid_ = "none";  // Differs from the new Node's empty UID, so --node-labels applies.
  if (config_.keep_terminated_pod_volumes)
    (*metadata.mutable_annotations())[kKeepVolumesAnnotation] = "true";
  Apply(metadata);
  RememberOwnKeys();
}

void Labeller::Reconcile() {
  const api::Node* node = writer_.Begin();
  if (node == nullptr || sources_.gathering()) return;
  api::ObjectMeta wanted = node->metadata();
  Apply(wanted);
  FieldChanges changes = MetadataChanges(node->metadata(), wanted);
  if (changes.empty()) {
    labelled_uid_ = wanted.uid();
    own_labels_.clear();
    own_annotations_.clear();
  }
  RememberOwnKeys();
  if (writer_.Plan(std::move(changes))) writer_.Send(MetadataPatch(node->metadata(), wanted), "");
}

void Labeller::Apply(api::ObjectMeta& metadata) const {
  const Facts& facts = sources_.merged();
  auto& labels = *metadata.mutable_labels();
  auto& annotations = *metadata.mutable_annotations();
  for (const std::string& key : own_labels_) {
    if (config_.node_labels.contains(key)) {
      labels[key] = config_.node_labels.at(key);
    } else {
      labels.erase(key);
    }
  }
  for (const std::string& key : own_annotations_) annotations.erase(key);

  for (const std::string prefix : {"kubernetes.io/", "beta.kubernetes.io/"}) {
    const SystemInfo& system = facts.system;
    labels[prefix + "os"] =
        system.operating_system.empty() ? kOperatingSystem : system.operating_system;
    labels[prefix + "arch"] = system.architecture.empty() ? Architecture() : system.architecture;
  }
  if (metadata.uid() != labelled_uid_) {
    // A node's name may be longer than a label's value.
    if (CheckLabel(kHostnameLabel, view_.name()).ok()) labels[kHostnameLabel] = view_.name();
    for (const auto& [key, value] : config_.node_labels) labels[key] = value;
  }
  annotations.erase(kAttachDetachAnnotation);
  if (config_.enable_controller_attach_detach) annotations[kAttachDetachAnnotation] = "true";
  annotations.erase(kNodeIpAnnotation);
  if (const std::string ips = ProvidedIps(config_); !ips.empty())
    annotations[kNodeIpAnnotation] = ips;
  drivers_.ApplyTo(metadata);
  for (const auto& [key, value] : facts.labels) labels[key] = value;
  for (const auto& [key, value] : facts.annotations) annotations[key] = value;
}

void Labeller::RememberOwnKeys() {
  for (const auto& [key, value] : sources_.merged().labels) own_labels_.insert(key);
  for (const auto& [key, value] : sources_.merged().annotations) own_annotations_.insert(key);
}

}  // namespace mooring::nodestatus
