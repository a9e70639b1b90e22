#include "kubelet/fake/memory_cluster.h"

#include <algorithm>
#include <memory>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/event/waker.h"
#include "base/net/url.h"
#include "base/util/json.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "boost/json/serialize.hpp"
#include "kube/api/api.h"
#include "kube/informer/restore_detector.h"
#include "kube/wire/wire.h"
#include "kubelet/pods/pod_checks.h"
#include "proto/event.pb.h"

namespace mooring::kubelet {
namespace {

namespace json = boost::json;
using base::Json;

absl::Status Offline() { return absl::UnavailableError("the fake cluster is offline"); }

absl::Status Refusal(int code, const char* reason) {
  return kube::ErrorFromReply(
      code,
      json::serialize(json::object{{"kind", "Status"}, {"reason", reason}, {"message", reason}}));
}

std::string ResourceOf(const std::string& kind) {
  const std::string name = absl::AsciiStrToLower(kind);
  if (absl::EndsWith(name, "y")) return name.substr(0, name.size() - 1) + "ies";
  return name + (absl::EndsWith(name, "s") ? "es" : "s");
}

json::object& Member(Json& parent, const char* name) {
  Json& member = parent.get_object()[name];
  return member.is_object() ? member.get_object() : member.emplace_object();
}

// Applies a JSON merge patch (RFC 7386).
void Merge(Json& target, const Json& patch) {
  if (!patch.is_object()) {
    target = patch;
    return;
  }
  json::object& object = target.is_object() ? target.get_object() : target.emplace_object();
  for (const auto& member : patch.get_object()) {
    if (member.value().is_null()) {
      object.erase(member.key());
    } else {
      Merge(object[member.key()], member.value());
    }
  }
}

// Judges selectors of the forms KEY, !KEY, KEY=VALUE, KEY==VALUE and KEY!=VALUE.
bool Satisfies(const std::string& selector,
               const std::function<const Json*(const std::string&)>& find) {
  for (absl::string_view term : absl::StrSplit(selector, ',', absl::SkipEmpty())) {
    const std::vector<std::string> sides =
        absl::StrSplit(term, absl::ByAnyChar("!="), absl::SkipEmpty());
    const Json* value = sides.empty() ? nullptr : find(sides[0]);
    const bool holds =
        value != nullptr && (!absl::StrContains(term, '=') ||
                             base::TextAt(*value, "") == (sides.size() > 1 ? sides[1] : ""));
    if (holds == absl::StrContains(term, '!')) return false;
  }
  return true;
}

void SetPodDefaults(Json& pod, const Json& old, const std::string& node_name) {
  json::object& spec = Member(pod, "spec");
  spec.emplace("nodeName", node_name);
  spec.emplace("restartPolicy", "Always");
  spec.emplace("serviceAccountName", "default");
  spec.emplace("terminationGracePeriodSeconds", 30);
  if (const Json* status = base::Find(old, "/status")) pod.get_object()["status"] = *status;
  Member(pod, "status").emplace("phase", "Pending");
}

void EncodeStringData(Json& secret) {
  const json::object plain = Member(secret, "stringData");
  secret.get_object().erase("stringData");
  for (const auto& member : plain) {
    Member(secret, "data")[member.key()] = absl::Base64Escape(base::TextAt(member.value(), ""));
  }
}

}  // namespace

// The parts of a request's path and query.
struct MemoryCluster::Target {
  explicit Target(const std::string& target) {
    const std::pair<std::string, std::string> halves =
        absl::StrSplit(target, absl::MaxSplits('?', 1));
    std::vector<std::string> parts = absl::StrSplit(halves.first, '/', absl::SkipEmpty());
    parts.resize(8);
    size_t at = parts[0] == "api" ? 2 : 3;
    if (parts[at] == "namespaces" && !parts[at + 2].empty()) {
      prefix = parts[at + 1] + "/";
      at += 2;
    }
    id = {parts[at], prefix + parts[at + 1]};
    for (const absl::string_view pair : absl::StrSplit(halves.second, '&')) {
      const std::pair<std::string, std::string> parameter = absl::StrSplit(pair, '=');
      query[parameter.first] = base::PercentDecode(parameter.second).value_or("");
    }
  }

  std::string Query(const std::string& name) const {
    return query.contains(name) ? query.at(name) : "";
  }

  bool Selects(const Id& other, const std::string& text) const {
    if (other.first != id.first || !absl::StartsWith(other.second, prefix)) return false;
    const Json object = base::ParseJson(text);
    const auto field = [&](const std::string& path) {
      return base::Find(object, ("/" + absl::StrReplaceAll(path, {{".", "/"}})).c_str());
    };
    const auto label = [&](const std::string& key) {
      return base::Find(object,
                        ("/metadata/labels/" + absl::StrReplaceAll(key, {{"/", "~1"}})).c_str());
    };
    return Satisfies(Query("fieldSelector"), field) && Satisfies(Query("labelSelector"), label);
  }

  std::string prefix;  // "NAMESPACE/", or empty for every namespace.
  Id id;
  std::map<std::string, std::string> query;
};

class MemoryCluster::Watch {
 public:
  Watch(MemoryCluster& cluster, Target target, std::function<void(absl::string_view)> data,
        std::function<void(absl::Status)> done)
      : cluster_(cluster),
        target_(std::move(target)),
        next_(std::max<uint64_t>(kube::VersionNumber(target_.Query("resourceVersion")), 1) - 1),
        waker_(cluster.loop_,
               [this, data = std::move(data), done = std::move(done)] {
                 // Either callback may destroy this object.
                 if (!cluster_.online_) return std::function(done)(Offline());
                 return std::function(data)(TakeEvents());
               }),
        changed_(cluster.Subscribe([this] { waker_.Soon(); })) {
    for (const auto& [id, object] : cluster.objects_) {
      if (target_.Selects(id, object)) selected_.insert(id);
    }
    waker_.Soon();
  }

 private:
  std::string TakeEvents() {
    std::string events;
    for (; next_ < cluster_.history_.size(); ++next_) {
      const Change& change = cluster_.history_[next_];
      const bool selected = target_.Selects(change.id, change.json);
      if (selected_.erase(change.id) == 0 && !selected) continue;
      const bool present = selected && !change.deleted;
      if (present) selected_.insert(change.id);
      absl::StrAppend(&events, R"({"type":")", present ? "MODIFIED" : "DELETED", R"(","object":)",
                      change.json, "}\n");
    }
    return events;
  }

  MemoryCluster& cluster_;
  const Target target_;
  size_t next_;  // The index of the first change that has not been sent.
  std::set<Id> selected_;
  base::Waker waker_;
  base::Handle changed_;
};

absl::Status MemoryCluster::Apply(const std::string& text) {
  json::error_code error;
  Json object = base::ParseJson(text, error);
  if (error) return absl::InvalidArgumentError("the object is not JSON: " + error.message());
  const std::string kind = base::TextAt(object, "/kind");
  const std::string name = base::TextAt(object, "/metadata/name");
  if (kind.empty() || !IsObjectName(name)) {
    return absl::InvalidArgumentError("the object needs a kind, and a valid metadata.name");
  }
  object.get_object().emplace("apiVersion", "v1");
  Member(object, "metadata").emplace("namespace", "default");
  const std::string key = base::TextAt(object, "/metadata/namespace") + "/" + name;
  const Json old = base::ParseJson(Get(kind, key));
  for (const std::string field : {"uid", "deletionTimestamp", "deletionGracePeriodSeconds"}) {
    if (const Json* kept = base::Find(old, ("/metadata/" + field).c_str())) {
      Member(object, "metadata")[field] = *kept;
    }
  }
  Member(object, "metadata").emplace("uid", absl::StrCat("uid-", history_.size() + 1));
  if (kind == "Pod") SetPodDefaults(object, old, node_name_);
  if (kind == "Secret") EncodeStringData(object);
  Write({ResourceOf(kind), key}, json::serialize(object));
  return absl::OkStatus();
}

absl::Status MemoryCluster::Delete(const std::string& kind, const std::string& key,
                                   absl::Duration grace) {
  Json object = base::ParseJson(Get(kind, key));
  if (object.is_null()) {
    return absl::NotFoundError(
        base::Printable(absl::StrCat("there is no ", kind, " whose NAMESPACE/NAME is ", key)));
  }
  const bool graceful = kind == "Pod" && grace > absl::ZeroDuration();
  if (graceful) {
    json::object& metadata = Member(object, "metadata");
    metadata["deletionTimestamp"] = base::Rfc3339(loop_.Now() + grace);
    metadata["deletionGracePeriodSeconds"] =
        absl::ToInt64Seconds(absl::Ceil(grace, absl::Seconds(1)));
  }
  Write({ResourceOf(kind), key}, json::serialize(object), /*deleted=*/!graceful);
  return absl::OkStatus();
}

void MemoryCluster::SetOnline(bool online) {
  online_ = online;
  (online ? recovered_ : changed_).Emit();
}

std::string MemoryCluster::Get(const std::string& kind, const std::string& key) const {
  const auto found = objects_.find({ResourceOf(kind), key});
  return found == objects_.end() ? "" : found->second;
}

std::string MemoryCluster::Write(const Id& id, const std::string& text, bool deleted) {
  Json object = base::ParseJson(text);
  Member(object, "metadata")["resourceVersion"] = absl::StrCat(history_.size() + 2);
  std::string written = objects_[id] = json::serialize(object);
  history_.push_back({id, written, deleted});
  if (deleted) objects_.erase(id);
  changed_.Emit();
  return written;
}

std::string MemoryCluster::List(const Target& target) const {
  std::vector<absl::string_view> items;
  for (const auto& [id, object] : objects_) {
    if (target.Selects(id, object)) items.emplace_back(object);
  }
  return absl::StrCat(R"({"kind":"List","metadata":{"resourceVersion":")", history_.size() + 1,
                      R"("},"items":[)", absl::StrJoin(items, ","), "]}");
}

absl::StatusOr<std::string> MemoryCluster::ServePod(const kube::Request& request, const Id& id) {
  const auto found = objects_.find(id);
  if (found == objects_.end()) return Refusal(404, "NotFound");
  if (request.method == "GET") return found->second;
  Json pod = base::ParseJson(found->second);
  const Json body = base::ParseJson(request.body);
  if (request.method == "DELETE") {
    const bool same =
        base::TextAt(body, "/preconditions/uid") == base::TextAt(pod, "/metadata/uid");
    if (!same) return Refusal(409, "Conflict");
    return Write(id, found->second, /*deleted=*/true);
  }
  const char* version = "/metadata/resourceVersion";
  if (base::TextAt(body, version) != base::TextAt(pod, version)) return Refusal(409, "Conflict");
  Merge(pod, body);
  return Write(id, json::serialize(pod));
}

absl::StatusOr<std::string> MemoryCluster::Serve(const kube::Request& request) {
  if (!online_) return Offline();
  if (intercept_) MOORING_TRY(intercept_(request));
  const Target target(request.target);
  if (target.id.second == target.prefix && request.method == "GET") return List(target);
  if (target.id.first == "pods") return ServePod(request, target.id);
  if (target.id.first == "serviceaccounts") {
    const int64_t seconds =
        base::IntegerAt(base::ParseJson(request.body), "/spec/expirationSeconds", 0);
    return json::serialize(json::object{
        {"status", json::object{{"token", absl::StrCat("fake-token-", ++tokens_)},
                                {"expirationTimestamp",
                                 base::Rfc3339(loop_.Now() + absl::Seconds(seconds))}}}});
  }
  api::Event event;
  MOORING_TRY(kube::Decode(request.body, event));
  const std::vector<std::string> field =
      absl::StrSplit(event.involved_object().field_path(), absl::ByAnyChar("{}"));
  events_.push_back({target.prefix + event.involved_object().name(),
                     {event.reason(), event.message(), event.type() == "Warning",
                      field.size() > 1 ? field[1] : ""}});
  changed_.Emit();
  return request.body;
}

base::Handle MemoryCluster::Call(kube::Request request,
                                 std::function<void(absl::StatusOr<std::string>)> done) {
  return loop_.After(absl::ZeroDuration(), [this, request = std::move(request),
                                            done = std::move(done)] { done(Serve(request)); });
}

base::Handle MemoryCluster::Stream(kube::Request request,
                                   std::function<void(absl::string_view)> data,
                                   std::function<void(absl::Status)> done) {
  Target target(request.target);
  if (target.Query("watch") == "true") {
    return base::Handle::Own(
        std::make_unique<Watch>(*this, std::move(target), std::move(data), std::move(done)));
  }
  const auto call = std::make_shared<base::Handle>();
  *call =
      Call(std::move(request), [weak = std::weak_ptr(call), data = std::move(data),
                                done = std::move(done)](const absl::StatusOr<std::string>& list) {
        if (list.ok()) data(*list);
        if (!weak.expired()) done(list.status());
      });
  return base::Handle([call] { call->Reset(); });
}

}  // namespace mooring::kubelet
