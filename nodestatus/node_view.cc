#include "nodestatus/node_view.h"

#include <algorithm>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/env/wait_reasons.h"
#include "kube/api/api.h"

namespace mooring::nodestatus {
namespace {

// How far the watch may trail the reply to a write before that is suspicious.
constexpr absl::Duration kWatchLag = absl::Seconds(10);

// Resource versions are decimal numbers that grow, unless etcd is restored from a backup.
bool IsOlder(const api::Node& a, const api::Node& b) {
  const std::string& first = a.metadata().resource_version();
  const std::string& second = b.metadata().resource_version();
  return first.size() != second.size() ? first.size() < second.size() : first < second;
}

}  // namespace

NodeView::NodeView(base::Env& env, kube::Client& client, kube::NodeInformer& informer)
    : env_(env),
      client_(client),
      informer_(informer),
      waker_(env.loop, [this] { Read(); }),
      retry_(env.loop, client, waker_),
      informed_(informer.Subscribe([this] { OnInformed(); })) {}

void NodeView::OnInformed() {
  const api::Node* node = informer_.node();
  if (node == nullptr) {
    if (std::exchange(present_, false)) Doubt();
    return changed_.Emit();
  }
  const bool gone = !present_ && node->metadata().uid() == last_seen_.metadata().uid();
  if (!gone && !IsOlder(*node, last_seen_)) return Take(*node);
  if (gone || env_.loop.Mono() - learnt_ > kWatchLag) Doubt();
}

void NodeView::Learn(api::Node node) {
  learnt_ = env_.loop.Mono();
  // The watch can overtake a reply, with a later version or with the Node's deletion.
  const bool gone = !present_ && node.metadata().uid() == last_seen_.metadata().uid();
  if (gone) return Doubt();
  if (!IsOlder(node, last_seen_) || !present_) Take(std::move(node));
}

void NodeView::Take(api::Node node) {
  last_seen_ = std::move(node);
  present_ = true;
  changed_.Emit();
}

void NodeView::Doubt() {
  doubt_ = true;
  read_.Reset();  // One in flight may have been answered already.
  waker_.Soon();
}

void NodeView::Read() {
  if (!doubt_ || read_ || !retry_.Due()) return;
  const std::string before = last_seen_.metadata().resource_version();
  read_ = kube::Send<api::Node>(
      client_, kube::Get(kube::kNodes, name()), [this, before](absl::StatusOr<api::Node> node) {
        read_.Reset();
        if (!node.ok() && !absl::IsNotFound(node.status())) {
          ShowRefusal(
              env_, "node-read", node.status(),
              {.reason = base::Reason("NodeNotRead"),
               .message = "cannot read Node " + name(),
               .remedy =
                   "check that the credential may get this Node, as the Node authorizer allows"});
          return retry_.Failed();
        }
        env_.waits.Clear("node-read");
        retry_.Succeeded();
        const bool overtaken = before != last_seen_.metadata().resource_version();
        if (overtaken && !node.ok()) return Doubt();
        doubt_ = false;
        learnt_ = env_.loop.Mono();
        if (node.ok() && !(overtaken && IsOlder(*node, last_seen_))) return Take(*std::move(node));
        present_ = node.ok();
        changed_.Emit();
      });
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

void ShowRefusal(base::Env& env, absl::string_view part, const absl::Status& error, Wait wait) {
  const int http_status = kube::HttpStatus(error);
  if (http_status == 0 || http_status == 409) return;
  absl::StrAppend(&wait.message, ": ", error.message());
  env.waits.Set(part, std::move(wait));
}

}  // namespace mooring::nodestatus
