#include "nodestatus/csi_node.h"

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "kube/api/api.h"

namespace mooring::nodestatus {
namespace {

constexpr char kPart[] = "csinode";
// Tells the controllers that volumes of these in-tree plugins are for CSI drivers to attach.
constexpr char kMigratedAnnotation[] = "storage.alpha.kubernetes.io/migrated-plugins";
constexpr char kMigratedPlugins[] =
    "kubernetes.io/aws-ebs,kubernetes.io/azure-disk,kubernetes.io/azure-file,kubernetes.io/cinder,"
    "kubernetes.io/gce-pd,kubernetes.io/portworx-volume,kubernetes.io/vsphere-volume";

// An update with no entries would leave them as they are.
void ClearManagedFields(api::ObjectMeta& metadata) {
  metadata.clear_managed_fields();
  metadata.add_managed_fields();
}

}  // namespace

CsiNodeKeeper::CsiNodeKeeper(const WriterContext& context, Sources& sources, CsiDrivers& drivers,
                             absl::Duration max_check_interval)
    : context_(context),
      sources_(sources),
      drivers_(drivers),
      max_check_interval_(max_check_interval),
      waker_(context.env.loop, [this] { Reconcile(); }),
      retry_(context.env.loop, context.client, waker_),
      watchdog_(context.env, context.client, kPart,
                [this] {
                  return Wait{.reason = base::Reason("CsiNodeNotWritten"),
                              .message = "cannot read or write CSINode " + context_.view.name(),
                              .remedy = RequestRemedy(context_.view.name(),
                                                      "update csinodes/" + context_.view.name())};
                }),
      pacer_(context.env, context.duplicates, waker_, "csinode-undone",
             "csinode " + context.view.name()),
      node_changed_(context.view.Subscribe([this] { waker_.Soon(); })),
      drivers_changed_(drivers.Subscribe([this] {
        ++drivers_generation_;
        waker_.Soon();
      })) {
  sources_.Set(Rank::kBuiltIn, kPart, {.pending = true});
  Check();
}

void CsiNodeKeeper::Check() {
  next_check_ = context_.env.loop.After(max_check_interval_, [this] { Check(); });
  must_read_ = true;
  waker_.Soon();
}

void CsiNodeKeeper::CreateFirst() {
  create_first_ = !context_.view.current() && must_read_ && !stored_;
}

void CsiNodeKeeper::Reconcile() {
  const std::string& name = context_.view.name();
  const api::Node* node = context_.view.node();
  node_is_new_ = node_is_new_ || (context_.view.current() && node == nullptr);
  if (holding_ready_ && node_is_new_ && !must_read_) AnswerForNewNode();
  // Until there is a Node, other waits explain why nothing works.
  if (node == nullptr) {
    watchdog_.Satisfy();
    pacer_.Reset();
  } else if (must_read_) {
    watchdog_.Expect();
  }
  if (request_ || !retry_.Due()) return;
  if (create_first_) return SendFirstCreation();
  if (must_read_) return Send(kube::Get(kube::kCsiNodes, name));
  if (node == nullptr) return;

  api::CsiNode wanted = stored_.Unpack();
  const bool needs_first_owner = stored_ && wanted.metadata().owner_references().empty();
  FieldChanges changes = ApplyTo(wanted, node);
  pacer_.Observe(changes);
  if (changes.empty() || pacer_.holding_back()) {
    retry_.Succeeded();
    watchdog_.Satisfy();
    return ReleaseReady();
  }
  if (!pacer_.Due()) return;
  pacer_.NoteSent();
  watchdog_.Expect();
  // As on the Lease, the record of who manages each field would be half of every later reply.
  if (needs_first_owner) ClearManagedFields(*wanted.mutable_metadata());
  Send(
      stored_ ? kube::Update(kube::kCsiNodes, name, wanted) : kube::Create(kube::kCsiNodes, wanted),
      std::move(changes));
}

// Any further write needs the Node's UID, so a new Node must not wait for this source. A CSINode
// without an owner will do meanwhile, but one with an earlier Node's is about to be collected.
void CsiNodeKeeper::AnswerForNewNode() {
  api::CsiNode wanted = stored_.Unpack();
  if (ApplyTo(wanted, nullptr).empty() && wanted.metadata().owner_references().empty())
    return ReleaseReady();
  sources_.Set(Rank::kBuiltIn, kPart, {.not_ready = {"the CSINode has not been written yet"}});
}

void CsiNodeKeeper::SendFirstCreation() {
  api::CsiNode wanted;
  ApplyTo(wanted, nullptr);
  request_ = kube::Send<api::CsiNode>(context_.client, kube::Create(kube::kCsiNodes, wanted),
                                      [this](const absl::StatusOr<api::CsiNode>& reply) {
                                        OnFirstCreation(reply);
                                        waker_.Soon();
                                        request_.Reset();
                                      });
}

void CsiNodeKeeper::OnFirstCreation(const absl::StatusOr<api::CsiNode>& reply) {
  if (!reply.ok() && kube::HttpStatus(reply.status()) == 0 && !context_.view.current())
    return retry_.Failed();
  create_first_ = false;
  if (!reply.ok()) return;  // The usual read comes next.
  stored_ = *reply;
  must_read_ = false;
  ReleaseReady();
}

FieldChanges CsiNodeKeeper::ApplyTo(api::CsiNode& csi_node, const api::Node* node) const {
  FieldChanges changes;
  api::ObjectMeta& metadata = *csi_node.mutable_metadata();
  metadata.set_name(context_.view.name());
  if (node != nullptr && SetOwner(*node, metadata))
    changes["metadata.ownerReferences"] = node->metadata().uid();
  std::string& migrated = (*metadata.mutable_annotations())[kMigratedAnnotation];
  if (migrated != kMigratedPlugins)
    changes[absl::StrCat("metadata.annotations.", kMigratedAnnotation)] = kMigratedPlugins;
  migrated = kMigratedPlugins;
  // Replacing a driver's entry takes two writes of different lists, which have the same goal.
  if (drivers_.ApplyTo(*csi_node.mutable_spec()))
    changes["spec.drivers"] = absl::StrCat(drivers_generation_);
  return changes;
}

// `changes` is empty for a read.
void CsiNodeKeeper::Send(kube::Request request, FieldChanges changes) {
  request_ = kube::Send<api::CsiNode>(
      context_.client, std::move(request),
      [this, changes = std::move(changes)](const absl::StatusOr<api::CsiNode>& reply) {
        OnReply(reply, changes);
        waker_.Soon();
        request_.Reset();
      });
}

void CsiNodeKeeper::OnReply(const absl::StatusOr<api::CsiNode>& reply,
                            const FieldChanges& changes) {
  const bool was_read = changes.empty();
  if (reply.ok()) {
    stored_ = *reply;
  } else if (was_read && absl::IsNotFound(reply.status())) {
    stored_.Reset();
  } else {
    must_read_ = true;
    retry_.Failed();
    return watchdog_.NoteError(reply.status());
  }
  if (was_read) {
    must_read_ = false;
  } else {
    pacer_.NoteWritten(changes);
    watchdog_.Satisfy();
  }
}

void CsiNodeKeeper::ReleaseReady() {
  if (!holding_ready_) return;
  holding_ready_ = false;
  sources_.Set(Rank::kBuiltIn, kPart, {});
}

}  // namespace mooring::nodestatus
