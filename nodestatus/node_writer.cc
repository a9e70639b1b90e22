#include "nodestatus/node_writer.h"

#include <utility>

#include "kube/api/api.h"

namespace mooring::nodestatus {
NodeWriter::NodeWriter(const WriterContext& context, base::Waker& waker, const std::string& part,
                       std::function<Wait()> overdue)
    : context_(context),
      waker_(waker),
      pacer_(context.env, context.duplicates, waker, part + "-undone",
             "node " + context.view.name()),
      retry_(context.env.loop, context.client, waker),
      watchdog_(context.env, context.client, part, std::move(overdue)) {}

const api::Node* NodeWriter::Begin() {
  if (request_ || !context_.view.current()) return nullptr;
  const api::Node* node = context_.view.node();
  const std::string uid = node == nullptr ? "" : node->metadata().uid();
  if (uid != node_uid_) {
    node_uid_ = uid;
    pacer_.Reset();
    watchdog_.Satisfy();
  }
  return node;
}

bool NodeWriter::Plan(FieldChanges changes, bool required) {
  pacer_.Observe(changes);
  if (!required && (changes.empty() || pacer_.holding_back())) {
    watchdog_.Satisfy();
    return false;
  }
  if (!pacer_.Due()) return false;
  watchdog_.Expect(context_.view.last_seen().ByteSizeLong());
  changes_ = std::move(changes);
  return retry_.Due();
}

void NodeWriter::Send(std::string patch, absl::string_view subresource,
                      std::function<void(const api::Node&)> written) {
  pacer_.NoteSent();
  NodeView& view = context_.view;
  request_ = kube::Send<api::Node>(
      context_.client, kube::Patch(kube::kNodes, view.name(), std::move(patch), subresource),
      [this, written = std::move(written),
       version = view.version()](const absl::StatusOr<api::Node>& node) {
        if (node.ok()) {
          retry_.Succeeded();
          watchdog_.Satisfy();
          pacer_.NoteWritten(changes_);
          context_.view.NoteReply(*node, version);
          if (written) written(*node);
        } else {
          OnError(node.status());
        }
        changes_.clear();
        waker_.Soon();
        request_.Reset();
      });
}

void NodeWriter::OnError(const absl::Status& error) {
  context_.view.NoteFailure();
  watchdog_.NoteError(error);
  retry_.Failed();
  // Only a plain refusal shows that the patch has not landed and that the view is still right.
  const int http_status = kube::HttpStatus(error);
  if (http_status / 100 != 4 || http_status == 404 || http_status == 409) context_.view.MarkStale();
}

}  // namespace mooring::nodestatus
