#include "nodestatus/node_writer.h"

#include <algorithm>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "kube/api/api.h"

namespace mooring::nodestatus {
namespace {

constexpr absl::Duration kInterval = absl::Seconds(1);
constexpr int kBurst = 10;

}  // namespace

NodeWriter::NodeWriter(base::Env& env, kube::Client& client, NodeView& view, base::Waker& waker,
                       std::string part, Wait refused)
    : env_(env),
      client_(client),
      view_(view),
      waker_(waker),
      part_(std::move(part)),
      refused_(std::move(refused)),
      rested_(env.loop.Mono()),
      retry_(env.loop, client, waker) {}

bool NodeWriter::Due() {
  const base::MonoTime next = rested_ + -(kBurst - 1) * kInterval;
  if (next <= env_.loop.Mono()) return retry_.Due();
  waker_.At(next);
  return false;
}

void NodeWriter::Send(std::string patch, absl::string_view subresource,
                      std::function<void(const api::Node&)> written) {
  rested_ = std::max(rested_, env_.loop.Mono()) + kInterval;
  request_ = kube::Send<api::Node>(
      client_, kube::Patch(kube::kNodes, view_.name(), std::move(patch), subresource),
      [this, written = std::move(written)](const absl::StatusOr<api::Node>& node) {
        if (node.ok()) {
          retry_.Succeeded();
          env_.waits.Clear(part_);
          view_.Learn(*node);
          written(*node);
        } else {
          const int http_status = kube::HttpStatus(node.status());
          if (http_status != 404) ShowRefusal(env_, part_, node.status(), refused_);
          if (http_status / 100 != 4 || http_status == 404 || http_status == 409) view_.Doubt();
          retry_.Failed();
        }
        waker_.Soon();
        request_.Reset();
      });
}

}  // namespace mooring::nodestatus
