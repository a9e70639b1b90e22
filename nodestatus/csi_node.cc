#include "nodestatus/csi_node.h"

#include <utility>

#include "absl/status/status.h"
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
// Replacing a driver's entry takes two. More means that something undoes them.
constexpr int kFreeWrites = 2;

}  // namespace

CsiNodeKeeper::CsiNodeKeeper(base::Env& env, kube::Client& client, NodeView& view, Sources& sources,
                             CsiDrivers& drivers, absl::Duration patience)
    : env_(env),
      client_(client),
      view_(view),
      sources_(sources),
      drivers_(drivers),
      patience_(patience),
      waker_(env.loop, [this] { Reconcile(); }),
      retry_(env.loop, client, waker_),
      node_changed_(view.Subscribe([this] {
        // There is no earlier Ready to stand, and the Node must not wait for what needs it.
        if (!initialised_ && view_.settled() && view_.node() == nullptr) {
          sources_.Set(Rank::kBuiltIn, kPart, {.not_ready = {"the CSINode is not there yet"}});
        }
        waker_.Soon();
      })),
      drivers_changed_(drivers.Subscribe([this] { waker_.Soon(); })) {
  sources_.Set(Rank::kBuiltIn, kPart, {.pending = true});
  Check();
}

void CsiNodeKeeper::Check() {
  overdue_ = env_.loop.After(patience_, [this] { Check(); });
  stale_ = true;
  waker_.Soon();
}

void CsiNodeKeeper::Reconcile() {
  if (request_ || !retry_.Due()) return;
  if (stale_) return Send(kube::Get(kube::kCsiNodes, view_.name()));
  const api::Node* node = view_.node();
  if (node == nullptr) return;

  api::CsiNode wanted = stored_.value_or(api::CsiNode());
  api::ObjectMeta& metadata = *wanted.mutable_metadata();
  metadata.set_name(view_.name());
  const bool owned_anew = SetOwner(*node, metadata);
  const bool annotated = std::exchange((*metadata.mutable_annotations())[kMigratedAnnotation],
                                       kMigratedPlugins) != kMigratedPlugins;
  if (drivers_.ApplyTo(*wanted.mutable_spec()) || owned_anew || annotated) {
    ++writes_;
    return Send(stored_ ? kube::Update(kube::kCsiNodes, view_.name(), wanted)
                        : kube::Create(kube::kCsiNodes, wanted));
  }
  writes_ = 0;
  retry_.Succeeded();
  env_.waits.Clear(kPart);
  if (!std::exchange(initialised_, true)) sources_.Set(Rank::kBuiltIn, kPart, {});
}

void CsiNodeKeeper::Send(kube::Request request) {
  const bool is_read = request.method == "GET";
  request_ = kube::Send<api::CsiNode>(client_, std::move(request),
                                      [this, is_read](absl::StatusOr<api::CsiNode> reply) {
                                        OnReply(is_read, std::move(reply));
                                        waker_.Soon();
                                        request_.Reset();
                                      });
}

void CsiNodeKeeper::OnReply(bool was_read, absl::StatusOr<api::CsiNode> reply) {
  if (reply.ok() || (was_read && absl::IsNotFound(reply.status()))) {
    stored_ = reply.ok() ? std::optional(*std::move(reply)) : std::nullopt;
    if (was_read) stale_ = false;
    if (!was_read && writes_ > kFreeWrites) retry_.Failed();
    return;
  }
  stale_ = true;
  retry_.Failed();
  if (absl::IsNotFound(reply.status())) return;
  ShowRefusal(env_, kPart, reply.status(),
              {.reason = base::Reason("CsiNodeNotWritten"),
               .message = "cannot read or write CSINode " + view_.name(),
               .remedy = "check that the credential may get, create and update its CSINode, as the "
                         "Node authorizer allows"});
}

}  // namespace mooring::nodestatus
