#include "nodestatus/lease.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "base/util/json.h"
#include "boost/json/serialize.hpp"
#include "kube/api/api.h"

namespace mooring::nodestatus {
namespace {

absl::Time RenewTime(const api::Lease& lease) { return kube::FromTime(lease.spec().renew_time()); }

// The record of who manages each field is more than half of a Lease, and so of each reply. One
// empty entry clears it, and the server does not begin it again until someone applies the Lease.
std::string RenewalPatch(const api::Lease& lease) {
  base::Json patch = {{"metadata", {{"resourceVersion", lease.metadata().resource_version()}}},
                      {"spec",
                       {{"renewTime", absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", RenewTime(lease),
                                                       absl::UTCTimeZone())}}}};
  if (!lease.metadata().managed_fields().empty()) {
    patch.at("metadata").as_object()["managedFields"] =
        boost::json::array(1, boost::json::object());
  }
  return boost::json::serialize(patch);
}

}  // namespace

LeaseKeeper::LeaseKeeper(const WriterContext& context, absl::Duration duration,
                         std::function<void()> renewed)
    : context_(context),
      duration_(duration),
      renewed_(std::move(renewed)),
      renewed_at_(context.env.loop.Mono()),
      due_(renewed_at_),
      waker_(context.env.loop, [this] { Reconcile(); }),
      retry_(context.env.loop, context.client, waker_),
      watchdog_(context.env, context.client, "lease",
                [this] {
                  return Wait{
                      .reason = base::Reason("LeaseNotRenewed"),
                      .message = "cannot renew Lease kube-node-lease/" + context_.view.name(),
                      .remedy = RequestRemedy(
                          context_.view.name(),
                          "update leases/" + context_.view.name() + " -n kube-node-lease")};
                }),
      pacer_(context.env, context.duplicates, waker_, "lease-undone",
             "lease " + context.view.name() + " -n kube-node-lease"),
      node_changed_(context.view.Subscribe([this] { waker_.Soon(); })) {}

void LeaseKeeper::Reconcile() {
  if (request_) return;
  const NodeView& view = context_.view;
  const api::Node* node = view.node();
  if (node == nullptr) {
    // A new Node most likely has no Lease, and trying to create it saves a read.
    if (view.current()) must_read_ = false;
    // A restore of etcd may be what took the Node, and no read of the Lease will follow to show it.
    if (stored_) context_.client.lease_versions().Emit("");
    stored_.Reset();
    retry_.Succeeded();
    pacer_.Reset();
    return watchdog_.Satisfy();
  }
  if (context_.env.loop.Mono() < due_ && node->metadata().uid() == owner_uid_)
    return waker_.At(due_);
  // A Lease is not created while it is unclear whether its Node exists.
  if (!must_read_ && !stored_ && !view.current()) return;
  watchdog_.Expect();
  if (!retry_.Due()) return;
  if (!must_read_) return Write(*node);
  Send(kube::Get(kube::kLeases, view.name()),
       [this](const absl::StatusOr<api::Lease>& lease) { OnRead(lease); });
}

void LeaseKeeper::Send(kube::Request request,
                       std::function<void(absl::StatusOr<api::Lease>)> done) {
  request.urgent = true;
  request_ =
      kube::Send<api::Lease>(context_.client, std::move(request),
                             [this, done = std::move(done)](absl::StatusOr<api::Lease> lease) {
                               // From these versions the informers learn that etcd has been
                               // restored.
                               if (lease.ok() || absl::IsNotFound(lease.status()))
                                 context_.client.lease_versions().Emit(
                                     lease.ok() ? lease->metadata().resource_version() : "");
                               done(std::move(lease));
                               waker_.Soon();
                               request_.Reset();
                             });
}

void LeaseKeeper::OnRead(const absl::StatusOr<api::Lease>& lease) {
  if (!lease.ok() && !absl::IsNotFound(lease.status())) return OnError(lease.status());
  must_read_ = false;
  if (!lease.ok()) {
    // The Lease may have been deleted with its Node, which a lagging watch has yet to report.
    if (stored_) context_.view.MarkStale();
    return stored_.Reset();
  }
  const api::Lease before = stored_.Unpack();
  written_by_another_ = stored_ && IsOlder(before.metadata().resource_version(),
                                           lease->metadata().resource_version());
  if (written_by_another_ && RenewedByAnother(*lease, before)) {
    last_foreign_renewal_ = RenewTime(*lease);
    context_.duplicates.NoteForeignRenewal(*lease);
  }
  stored_ = *lease;
}

// A write of our own may have landed although its reply was lost, and a controller that restores a
// fixed copy of the Lease is no node.
bool LeaseKeeper::RenewedByAnother(const api::Lease& lease, const api::Lease& before) const {
  const absl::Time time = RenewTime(lease);
  const bool maybe_ours = first_unacknowledged_ <= time && time <= last_unacknowledged_;
  return lease.spec().holder_identity() == context_.view.name() && !maybe_ours &&
         time != last_foreign_renewal_ && time != RenewTime(before);
}

// Sets every field except the renew time, and returns those that it had to change.
FieldChanges LeaseKeeper::ApplyTo(api::Lease& lease, const api::Node& node) const {
  const std::string& name = context_.view.name();
  const auto seconds = static_cast<int32_t>(absl::ToInt64Seconds(duration_));
  FieldChanges changes;
  if (SetOwner(node, *lease.mutable_metadata()))
    changes["metadata.ownerReferences"] = node.metadata().uid();
  if (lease.spec().holder_identity() != name) changes["spec.holderIdentity"] = name;
  if (lease.spec().lease_duration_seconds() != seconds)
    changes["spec.leaseDurationSeconds"] = absl::StrCat(seconds);
  lease.mutable_metadata()->set_name(name);
  lease.mutable_spec()->set_holder_identity(name);
  lease.mutable_spec()->set_lease_duration_seconds(seconds);
  return changes;
}

kube::Request LeaseKeeper::Renewal(const api::Lease& lease, bool only_time) const {
  const std::string& name = context_.view.name();
  if (!stored_) return kube::Create(kube::kLeases, lease);
  if (!only_time || patches_refused_) return kube::Update(kube::kLeases, name, lease);
  return kube::Patch(kube::kLeases, name, RenewalPatch(lease));
}

void LeaseKeeper::Write(const api::Node& node) {
  base::Loop& loop = context_.env.loop;
  api::Lease lease = stored_.Unpack();
  FieldChanges changes = ApplyTo(lease, node);
  pacer_.Observe(changes);
  *lease.mutable_spec()->mutable_renew_time() = kube::ToMicroTime(loop.Now());
  const absl::Time renew_time = RenewTime(lease);
  first_unacknowledged_ = std::min(first_unacknowledged_, renew_time);
  last_unacknowledged_ = std::max(last_unacknowledged_, renew_time);

  absl::Duration interval = duration_ / 4;
  if (context_.duplicates.active())
    interval = std::max(interval, DuplicateDetector::kMinRenewInterval);
  const base::MonoTime next = loop.Mono() + base::RandomBetween(loop, interval, interval * 1.04);
  kube::Request request = Renewal(lease, changes.empty());
  const bool patched = request.method == "PATCH";
  Send(std::move(request), [this, renew_time, next, patched, changes = std::move(changes),
                            uid = node.metadata().uid()](absl::StatusOr<api::Lease> written) {
    if (!written.ok()) return OnWriteFailed(written.status(), patched);
    owner_uid_ = uid;
    due_ = next;
    pacer_.NoteWritten(changes);
    OnWritten(*std::move(written), renew_time);
  });
}

void LeaseKeeper::OnWritten(api::Lease lease, absl::Time renew_time) {
  const bool discarded =
      RenewTime(lease) != renew_time && RenewTime(lease) == RenewTime(stored_.Unpack());
  stored_ = lease;
  if (const api::Node* node = context_.view.node()) pacer_.Observe(ApplyTo(lease, *node));
  must_read_ = written_by_another_ || context_.duplicates.active();
  last_write_conflicted_ = false;
  first_unacknowledged_ = absl::InfiniteFuture();
  last_unacknowledged_ = absl::InfinitePast();
  retry_.Succeeded();
  if (discarded) {
    return watchdog_.NoteError(
        absl::DataLossError("the API server accepted the update but kept the old renewTime"));
  }
  last_renewal_ = renew_time;
  renewed_at_ = context_.env.loop.Mono();
  watchdog_.Satisfy();
  renewed_();
}

// A role or a gateway may allow only the updates that a kubelet makes. If it refuses those too,
// then the method was not the cause.
void LeaseKeeper::OnWriteFailed(const absl::Status& error, bool patched) {
  const int http_status = kube::HttpStatus(error);
  if (http_status == 403 || http_status == 405 || http_status == 415) {
    patches_refused_ = patched;
    if (patched) return;
  }
  OnError(error);
}

void LeaseKeeper::OnError(const absl::Status& error) {
  const int http_status = kube::HttpStatus(error);
  if (http_status == 404 || http_status == 409 || http_status == 422) {
    must_read_ = true;
    // The first conflict is resolved by reading the Lease again, without a delay.
    if (!last_write_conflicted_) {
      last_write_conflicted_ = true;
      return;
    }
  }
  retry_.Failed();
  watchdog_.NoteError(error);
}

}  // namespace mooring::nodestatus
