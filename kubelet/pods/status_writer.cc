#include "kubelet/pods/status_writer.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "base/util/json.h"
#include "base/util/try.h"
#include "boost/json/serialize.hpp"
#include "kube/informer/restore_detector.h"

namespace mooring::kubelet {
namespace {

namespace json = boost::json;

constexpr absl::Duration kStallLimit = absl::Seconds(30);
// The Node authorizer may refuse a pod that has only just been bound.
constexpr absl::Duration kRefusalLimit = absl::Seconds(5);
// A new list queues every pod, and comparing them all in one turn would hold up the heartbeat.
constexpr int kComparisonsPerTurn = 32;

uint64_t VersionOf(const std::string& pod) {
  return kube::VersionNumber(base::TextAt(base::ParseJson(pod), "/metadata/resourceVersion"));
}

kube::Request PodRequest(const char* method, const Pod& id, absl::string_view subresource = "") {
  return {.method = method,
          .target = absl::StrCat("/api/v1/namespaces/", id.namespace_name, "/pods/", id.name,
                                 subresource),
          .content_type = std::string(kube::kJson),
          .accept = std::string(kube::kJson)};
}

}  // namespace

StatusWriter::StatusWriter(base::Env& env, kube::Client& client, const PodSource& pods,
                           NodeFactsSource& node)
    : env_(env),
      client_(client),
      pods_(pods),
      node_(node),
      stalled_(env, "pod-statuses",
               {.reason = base::Reason("PodStatusNotDelivered"),
                .message = "the statuses of pods are not reaching the API server",
                .remedy = "check the API server and its admission webhooks for pods: kubectl get "
                          "--raw '/readyz?verbose'"}),
      refusing_(env, "refused-pod-statuses",
                {.reason = base::Reason("PodStatusNotDelivered"),
                 .message = "the API server refuses a pod's status or its deletion",
                 .remedy = "have the runtime report a status that the message allows, or check "
                           "`kubectl get validatingwebhookconfigurations`"}),
      waker_(env.loop, [this] { Reconcile(); }),
      retry_(env.loop, client, waker_),
      // Each status has the node's addresses.
      node_changed_(node.Subscribe([this] {
        for (auto& [uid, entry] : entries_) Enqueue(entry);
      })) {}

const Declaration* StatusWriter::Find(const std::string& uid) const {
  const auto found = entries_.find(uid);
  return found == entries_.end() ? nullptr : &found->second.declaration;
}

void StatusWriter::Set(const Pod& id, Declaration declaration) {
  Entry& entry = entries_[id.uid];
  entry.id = {id.namespace_name, id.name, id.uid};
  entry.declaration = std::move(declaration);
  entry.residue.clear();
  entry.written = entry.refused = false;
  entry.delay.Reset();
  Enqueue(entry);
}

void StatusWriter::Erase(const std::string& uid) {
  const auto entry = entries_.extract(uid);
  if (!entry) return;
  if (entry.mapped().request) --in_flight_;
  if (refusals_.erase(uid) > 0) ShowRefusals();
  waker_.Soon();
}

void StatusWriter::OnPodChanged(const std::string& uid) {
  if (const auto found = entries_.find(uid); found != entries_.end()) Enqueue(found->second);
}

void StatusWriter::OnListed(const std::function<void(const std::string&)>& gone) {
  waker_.Soon();
  std::vector<std::string> missing;
  for (auto& [uid, entry] : entries_) {
    // After a restore of etcd the list is right, although its versions are lower.
    entry.reply.clear();
    entry.done = false;
    Enqueue(entry);
    if (!pods_.Find(entry.id).ok()) missing.push_back(uid);
  }
  for (const std::string& uid : missing) {
    Erase(uid);
    gone(uid);
  }
}

void StatusWriter::Enqueue(Entry& entry) {
  if (std::exchange(entry.queued, true)) return;
  queue_.push_back(entry.id.uid);
  waker_.Soon();
}

void StatusWriter::EnqueueAfter(Entry& entry, absl::Duration delay) {
  entry.delay = env_.loop.After(delay, [this, &entry] {
    entry.delay.Reset();
    Enqueue(entry);
  });
}

void StatusWriter::Reconcile() {
  if (pods_.listed() != PodListSource::kLive) return;
  for (int i = 0; !queue_.empty() && in_flight_ < kMaxInFlight && retry_.Due(); ++i) {
    if (i == kComparisonsPerTurn) return waker_.Soon();
    const auto found = entries_.find(queue_.front());
    queue_.pop_front();
    if (found == entries_.end()) continue;
    found->second.queued = false;
    Advance(found->second);
  }
  if (queue_.empty() && in_flight_ == 0) stalled_.Satisfy();
}

std::string StatusWriter::Changes(const Entry& entry, const std::string& pod) const {
  return StatusChanges(pod, entry.declaration, node_.Read().value_or(NodeFacts()).ips);
}

void StatusWriter::Advance(Entry& entry) {
  const absl::StatusOr<const Pod*> watched = pods_.Find(entry.id);
  if (entry.request || entry.done || !watched.ok()) return;
  if (VersionOf((*watched)->json) >= VersionOf(entry.reply)) std::string().swap(entry.reply);
  const std::string& pod = entry.reply.empty() ? (*watched)->json : entry.reply;
  const base::Json object = base::ParseJson(pod);
  const std::string changes = Changes(entry, pod);
  const bool delivered = changes.empty() || changes == entry.residue;
  const bool deleting =
      entry.declaration.finished && !base::TextAt(object, "/metadata/deletionTimestamp").empty();

  // A status that will never be taken must not keep the pod from going.
  if (deleting && (entry.refused || (delivered && !entry.delay))) {
    kube::Request request = PodRequest("DELETE", entry.id);
    request.body =
        json::serialize(json::object{{"kind", "DeleteOptions"},
                                     {"apiVersion", "v1"},
                                     {"gracePeriodSeconds", 0},
                                     {"preconditions", json::object{{"uid", entry.id.uid}}}});
    return Send(entry, Step::kDelete, std::move(request));
  }
  if (delivered && !deleting && refusals_.erase(entry.id.uid) > 0) ShowRefusals();
  if (delivered || entry.delay) return;
  if (entry.written || entry.conflicted) {
    const base::MonoTime now = env_.loop.Mono();
    if (!entry.repeats.Allows(now)) return EnqueueAfter(entry, entry.repeats.NextAllowed() - now);
    entry.repeats.Spend(now);
  }
  if (entry.conflicted && entry.patched_version == VersionOf(pod)) {
    return Send(entry, Step::kRead, PodRequest("GET", entry.id));
  }
  // The version makes the patch fail if the conditions that it carries over have changed.
  entry.patched_version = VersionOf(pod);
  entry.conflicted = false;
  kube::Request request = PodRequest("PATCH", entry.id, "/status");
  request.content_type = std::string(kube::kMergePatch);
  request.body =
      absl::StrCat(R"({"metadata":)",
                   json::serialize(json::object{
                       {"uid", entry.id.uid},
                       {"resourceVersion", base::TextAt(object, "/metadata/resourceVersion")}}),
                   R"(,"status":)", changes, "}");
  Send(entry, Step::kPatch, std::move(request));
}

void StatusWriter::Send(Entry& entry, Step step, kube::Request request) {
  ++in_flight_;
  stalled_.Expect(client_.AllowForLink(kStallLimit));
  entry.request = client_.Call(std::move(request), [this, &entry, step, sent = entry.declaration](
                                                       absl::StatusOr<std::string> reply) {
    OnReply(entry, step, sent, std::move(reply));
  });
}

void StatusWriter::OnReply(Entry& entry, Step step, const Declaration& sent,
                           absl::StatusOr<std::string> reply) {
  const bool current = sent == entry.declaration;
  const base::Handle finished = std::move(entry.request);
  --in_flight_;
  Enqueue(entry);
  const int http_status = kube::HttpStatus(reply.status());
  // These say nothing about this pod, so every pod waits.
  if (!reply.ok() &&
      (http_status == 0 || http_status == 401 || http_status == 429 || http_status > 500)) {
    stalled_.NoteError(reply.status());
    return retry_.Failed();
  }
  retry_.Succeeded();
  stalled_.SatisfyAndExpect(client_.AllowForLink(kStallLimit));
  if (!reply.ok()) {
    if (current || step == Step::kDelete) OnError(entry, step, reply.status());
    return;
  }
  if (step != Step::kRead) {
    entry.backoff.Reset();
    if (refusals_.erase(entry.id.uid) > 0) ShowRefusals();
  }
  entry.conflicted = false;
  entry.done = step == Step::kDelete ||
               base::TextAt(base::ParseJson(*reply), "/metadata/uid") != entry.id.uid;
  if (entry.done) return;
  entry.reply = *std::move(reply);
  if (step != Step::kPatch || !current) return;
  entry.written = true;
  entry.residue = Changes(entry, entry.reply);
}

void StatusWriter::OnError(Entry& entry, Step step, const absl::Status& error) {
  const bool conflict = absl::IsAborted(error);
  if (absl::IsNotFound(error) || (conflict && step == Step::kDelete)) {
    entry.done = true;
    if (refusals_.erase(entry.id.uid) > 0) ShowRefusals();
    return;
  }
  if (conflict) {
    entry.conflicted = true;
    return;
  }
  entry.refused = step == Step::kPatch && absl::IsInvalidArgument(error);
  refusals_[entry.id.uid] =
      base::Within(absl::StrCat("pod ", entry.id.namespace_name, "/", entry.id.name), error);
  ShowRefusals();
  EnqueueAfter(entry, entry.backoff.Next(env_.loop));
}

void StatusWriter::ShowRefusals() {
  if (refusals_.empty()) return refusing_.Satisfy();
  refusing_.NoteError(refusals_.begin()->second);
  refusing_.Expect(kRefusalLimit);
}

}  // namespace mooring::kubelet
