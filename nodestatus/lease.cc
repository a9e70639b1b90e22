#include "nodestatus/lease.h"

#include <cstdint>
#include <utility>

#include "absl/strings/string_view.h"
#include "base/env/wait_reasons.h"
#include "kube/api/api.h"

namespace mooring::nodestatus {
namespace {

constexpr absl::string_view kPart = "lease";

}  // namespace

LeaseKeeper::LeaseKeeper(base::Env& env, kube::Client& client, NodeView& view,
                         absl::Duration duration, std::function<void()> renewed)
    : env_(env),
      client_(client),
      view_(view),
      duration_(duration),
      renewed_(std::move(renewed)),
      renewed_at_(env.loop.Mono()),
      due_(renewed_at_),
      waker_(env.loop, [this] { Reconcile(); }),
      retry_(env.loop, client, waker_),
      node_changed_(view.Subscribe([this] { waker_.Soon(); })) {}

void LeaseKeeper::Reconcile() {
  if (request_) return;
  const api::Node* node = view_.node();
  if (node == nullptr) {
    // A new Node most likely has no Lease, and trying to create it saves a read.
    if (view_.settled()) stale_ = false;
    stored_.reset();
    return env_.waits.Clear(kPart);
  }
  if (env_.loop.Mono() < due_ && node->metadata().uid() == owner_uid_) return waker_.At(due_);
  if (!retry_.Due()) return;
  if (stale_) {
    request_ = kube::Send<api::Lease>(client_, kube::Get(kube::kLeases, view_.name()),
                                      [this](absl::StatusOr<api::Lease> lease) {
                                        OnRead(std::move(lease));
                                        waker_.Soon();
                                        request_.Reset();
                                      });
  } else if (stored_ || view_.settled()) {
    Write(*node);
  }
}

void LeaseKeeper::OnRead(absl::StatusOr<api::Lease> lease) {
  if (!lease.ok() && !absl::IsNotFound(lease.status())) return OnError(lease.status());
  // It may have gone with its Node, ahead of a watch that lags.
  if (!lease.ok() && stored_) view_.Doubt();
  stored_ = lease.ok() ? std::optional(*std::move(lease)) : std::nullopt;
  stale_ = false;
}

void LeaseKeeper::Write(const api::Node& node) {
  const absl::Time now = env_.loop.Now();
  const base::MonoTime next =
      env_.loop.Mono() + base::RandomBetween(env_.loop, duration_ / 4, duration_ / 4 * 1.04);
  api::Lease lease = stored_.value_or(api::Lease());
  lease.mutable_metadata()->set_name(view_.name());
  SetOwner(node, *lease.mutable_metadata());
  lease.mutable_spec()->set_holder_identity(view_.name());
  lease.mutable_spec()->set_lease_duration_seconds(
      static_cast<int32_t>(absl::ToInt64Seconds(duration_)));
  *lease.mutable_spec()->mutable_renew_time() = kube::ToMicroTime(now);
  request_ = kube::Send<api::Lease>(
      client_,
      stored_ ? kube::Update(kube::kLeases, view_.name(), lease)
              : kube::Create(kube::kLeases, lease),
      [this, now, next, uid = node.metadata().uid()](absl::StatusOr<api::Lease> written) {
        if (written.ok()) {
          stored_ = *std::move(written);
          owner_uid_ = uid;
          last_renewal_ = now;
          renewed_at_ = env_.loop.Mono();
          due_ = next;
          conflicted_ = false;
          retry_.Succeeded();
          env_.waits.Clear(kPart);
          renewed_();
        } else {
          OnError(written.status());
        }
        waker_.Soon();
        request_.Reset();
      });
}

void LeaseKeeper::OnError(const absl::Status& error) {
  const int http_status = kube::HttpStatus(error);
  const bool conflict = http_status == 404 || http_status == 409 || http_status == 422;
  stale_ = stale_ || conflict;
  if (conflict && !std::exchange(conflicted_, true)) return;
  retry_.Failed();
  ShowRefusal(env_, kPart, error,
              {.reason = base::Reason("LeaseNotRenewed"),
               .message = "cannot renew Lease kube-node-lease/" + view_.name(),
               .remedy = "check that the namespace exists and that the credential may write this "
                         "Lease, as the Node authorizer allows"});
}

}  // namespace mooring::nodestatus
