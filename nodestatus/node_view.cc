#include "nodestatus/node_view.h"

#include <algorithm>

#include "absl/time/time.h"
#include "base/env/wait_reasons.h"
#include "kube/api/api.h"

namespace mooring::nodestatus {
namespace {

// How far the watch may trail the reply to a write, on a fast link.
constexpr absl::Duration kWatchLag = absl::Seconds(10);
// A watch that trails by this much is reported.
constexpr absl::Duration kWatchLagLimit = absl::Seconds(30);

}  // namespace

NodeView::NodeView(base::Env& env, kube::Client& client, kube::NodeInformer& informer)
    : env_(env),
      client_(client),
      informer_(informer),
      waker_(env.loop, [this] { Read(); }),
      retry_(env.loop, client, waker_),
      watchdog_(
          env, client, "node-read",
          [this] {
            return Wait{
                .reason = base::Reason("NodeNotRead"),
                .message = "cannot read Node " + name(),
                .remedy = "check the node's permission (kubectl auth can-i get nodes/" + name() +
                          " --as=system:node:" + name() +
                          " --as-group=system:nodes) and the API server's health (kubectl get "
                          "--raw /readyz?verbose)"};
          }),
      watch_trails_(env, "node-watch-trails",
                    [this] {
                      return Wait{
                          .reason = base::Reason("WatchNotCurrent"),
                          .message = "the watch of Node " + name() +
                                     " has not brought this node's own write after 30s",
                          .remedy =
                              "check the API server's load (kubectl get --raw '/readyz?verbose') "
                              "and any proxy that buffers replies"};
                    }),
      informer_changed_(informer.Subscribe([this] { OnInformerChanged(); })) {}

void NodeView::OnInformerChanged() {
  const api::Node* node = informer_.node();
  if (node == nullptr || node->metadata().resource_version() != informer_version_)
    watch_trails_.Satisfy();
  if (node == nullptr) {
    if (present_) MarkStale();
    present_ = false;
    return changed_.Emit();
  }
  const bool went_back = IsOlder(node->metadata().resource_version(), informer_version_);
  informer_version_ = node->metadata().resource_version();
  if (went_back || WasDeleted(*node)) return MarkStale();
  if (IsOlder(informer_version_, version())) return ExpectWatchToCatchUp();
  Adopt(informer_.shared_node());
}

void NodeView::NoteReply(api::Node node, const std::string& version_at_send) {
  if (informer_.Resume(&node)) return;
  // The watch can overtake a reply, with a later version or with the Node's deletion.
  if (WasDeleted(node)) return MarkStale();
  const bool overtaken = present_ && version() != version_at_send &&
                         IsOlder(node.metadata().resource_version(), version());
  if (overtaken) return;
  if (node.metadata().resource_version() != informer_version_) ExpectWatchToCatchUp();
  Adopt(std::make_shared<api::Node>(std::move(node)));
}

bool NodeView::WasDeleted(const api::Node& node) const {
  return !present_ && node.metadata().uid() == last_seen_->metadata().uid();
}

void NodeView::Adopt(std::shared_ptr<const api::Node> node) {
  last_seen_ = std::move(node);
  present_ = true;
  if (version() == informer_version_) {
    watch_deadline_.Reset();
    watch_trails_.Satisfy();
  }
  changed_.Emit();
}

// If the watch never brings the version that the view has, a restore of etcd may have erased it.
void NodeView::ExpectWatchToCatchUp() {
  watch_trails_.Expect(kWatchLagLimit + TransferAllowance(last_seen_->ByteSizeLong()));
  if (watch_deadline_) return;
  watch_deadline_ =
      env_.loop.After(kWatchLag + TransferAllowance(last_seen_->ByteSizeLong()), [this] {
        watch_deadline_.Reset();
        if (informer_version_ != version()) MarkStale();
      });
}

void NodeView::MarkStale() {
  stale_ = true;
  read_.Reset();  // The server may have answered it before the event that made the view stale.
  waker_.Soon();
}

void NodeView::Read() {
  if (!stale_ || read_) return;
  watchdog_.Expect(last_seen_->ByteSizeLong());
  if (!retry_.Due()) return;
  read_ = kube::Send<api::Node>(client_, kube::Get(kube::kNodes, name()),
                                [this, before = version()](absl::StatusOr<api::Node> node) {
                                  read_.Reset();
                                  OnRead(std::move(node), before);
                                });
}

void NodeView::OnRead(absl::StatusOr<api::Node> node, const std::string& version_at_send) {
  if (!node.ok() && !absl::IsNotFound(node.status())) {
    watchdog_.NoteError(node.status());
    return retry_.Failed();
  }
  watchdog_.Satisfy();
  retry_.Succeeded();
  const bool changed_meanwhile = version() != version_at_send;
  if (changed_meanwhile && !node.ok()) return MarkStale();
  stale_ = false;
  if (node.ok() && !(changed_meanwhile && IsOlder(node->metadata().resource_version(), version())))
    return Adopt(std::make_shared<api::Node>(*std::move(node)));
  present_ = node.ok();
  changed_.Emit();
}

bool IsOlder(const std::string& version, const std::string& other) {
  return version.size() != other.size() ? version.size() < other.size() : version < other;
}

bool SetOwner(const api::Node& node, api::ObjectMeta& object) {
  auto& owners = *object.mutable_owner_references();
  const auto is_node = [](const api::OwnerReference& owner) { return owner.kind() == "Node"; };
  const auto found = std::ranges::find_if(owners, is_node);
  if (std::ranges::count_if(owners, is_node) == 1 && found->uid() == node.metadata().uid())
    return false;
  owners.erase(std::remove_if(owners.begin(), owners.end(), is_node), owners.end());
  api::OwnerReference& owner = *owners.Add();
  owner.set_api_version("v1");
  owner.set_kind("Node");
  owner.set_name(node.metadata().name());
  owner.set_uid(node.metadata().uid());
  return true;
}

}  // namespace mooring::nodestatus
