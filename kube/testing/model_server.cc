#include "kube/testing/model_server.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "kube/testing/model_patch.h"
#include "kube/wire/wire.h"
#include "proto/csr.pb.h"
#include "proto/node.pb.h"

namespace mooring::sim {
namespace {

constexpr size_t kMaxHistory = 1000;

std::string Frame(const char* type, const std::string& body) {
  api::WatchEvent event;
  event.set_type(type);
  event.mutable_object()->set_raw(body);
  const std::string encoded = event.SerializeAsString();
  std::string frame;
  for (int shift = 24; shift >= 0; shift -= 8) frame += static_cast<char>(encoded.size() >> shift);
  return frame + encoded;
}

std::string Frame(const ModelServer::Change& change) {
  auto object =
      ModelServer::Parse<api::AnyObject>(change.after.empty() ? change.before : change.after);
  object.mutable_metadata()->set_resource_version(absl::StrCat(change.version));
  const char* type = change.after.empty()    ? "DELETED"
                     : change.before.empty() ? "ADDED"
                                             : "MODIFIED";
  return Frame(type, kube::Wrap("v1", change.kind, object.SerializeAsString()));
}

// NodeRestriction keeps these for administrators.
bool HasReservedLabel(const api::ObjectMeta& metadata) {
  return std::ranges::any_of(metadata.labels(), [](const auto& label) {
    return absl::StartsWith(label.first, "node-role.kubernetes.io/");
  });
}

}  // namespace

struct ModelServer::Target {
  explicit Target(const kube::WireRequest& request) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(request.target, '?');
    for (const absl::string_view pair : absl::StrSplit(parts.second, '&'))
      query.insert(absl::StrSplit(pair, '='));
    for (const kube::Resource* known :
         {&kube::kNodes, &kube::kLeases, &kube::kCsiNodes, &kube::kCsrs, &kube::kEvents}) {
      absl::string_view rest = parts.first;
      if (!absl::ConsumePrefix(&rest, known->path)) continue;
      resource = known;
      collection = !absl::ConsumePrefix(&rest, "/");
      status = absl::ConsumeSuffix(&rest, "/status");
      name = std::string(collection ? absl::StripPrefix(query["fieldSelector"], "metadata.name%3D")
                                    : rest);
    }
  }

  bool Is(const kube::Resource& other) const { return resource->kind == other.kind; }
  bool Selects(const Change& change) const {
    return change.kind == resource->kind && change.name == name;
  }

  const kube::Resource* resource = nullptr;
  std::string name;  // From the path or the field selector.
  bool collection = false;
  bool status = false;
  std::map<std::string, std::string> query;
};

ModelServer::Reply ModelServer::Error(int status, const std::string& reason,
                                      const std::string& message) {
  api::Status body;
  body.set_code(status);
  body.set_reason(reason);
  body.set_message(message.empty() ? reason : message);
  return {status, kube::Wrap("v1", "Status", body.SerializeAsString())};
}

ModelServer::Reply ModelServer::Serve(const std::string& user, const kube::WireRequest& request) {
  if (request.target == "/version") return {200, "{}"};
  Target target(request);
  if (target.resource == nullptr) return Error(404, "NotFound");
  std::string body = request.body;
  if (request.method == "POST" || request.method == "PUT") {
    body = kube::Unwrap(body).value_or("");
    target.name = Parse<api::AnyObject>(body).metadata().name();
  }

  const bool is_node = absl::StartsWith(user, "system:node:");
  const bool own = user == "system:node:" + target.name;
  const bool allowed = target.Is(kube::kCsrs) ? request.method == "GET" || request.method == "POST"
                       : target.Is(kube::kEvents) ? is_node
                                                  : own;
  if (!allowed || request.method == "DELETE") return Error(403, "Forbidden");
  if (request.method == "POST") return Create(user, target, body);
  if (request.method == "PUT") return Update(user, target, body);
  if (request.method == "PATCH") return Patch(user, target, body);
  return Read(target);
}

ModelServer::Reply ModelServer::Read(const Target& target) const {
  const kube::Resource& resource = *target.resource;
  if (target.query.contains("watch")) {
    uint64_t from = 0;
    if (!absl::SimpleAtoi(target.query.at("resourceVersion"), &from))
      return Error(400, "BadRequest");
    if (from == 0) {
      const auto found = objects_.find({resource.kind, target.name});
      if (found == objects_.end()) return {};
      return {200, Frame("ADDED", kube::Wrap("v1", resource.kind, found->second))};
    }
    if (from < compacted_) return {200, Frame("ERROR", Error(410, "Expired").body)};
    Reply backlog;
    for (const Change& change : history_) {
      if (change.version > from && target.Selects(change)) backlog.body += Frame(change);
    }
    return backlog;
  }
  const auto found = objects_.find({resource.kind, target.name});
  if (!target.collection) {
    if (found == objects_.end()) return Error(404, "NotFound");
    return {200, kube::Wrap(resource.api_version, resource.kind, found->second)};
  }
  api::AnyList list;
  list.mutable_metadata()->set_resource_version(absl::StrCat(version_));
  // The only label selector that a node sends is one that matches nothing.
  if (found != objects_.end() && !target.query.contains("labelSelector"))
    list.add_items(found->second);
  return {200, kube::Encode(resource, list)};
}

ModelServer::Reply ModelServer::Create(const std::string& user, const Target& target,
                                       const std::string& body) {
  auto object = Parse<api::AnyObject>(body);
  if (target.Is(kube::kNodes) && HasReservedLabel(object.metadata()))
    return Error(403, "Forbidden");
  if (objects_.contains({target.resource->kind, target.name})) return Error(409, "AlreadyExists");
  object.mutable_metadata()->set_uid(absl::StrCat("uid-", ++objects_created_));
  *object.mutable_metadata()->mutable_creation_timestamp() = kube::ToTime(loop_.TrueNow());
  std::string encoded = object.SerializeAsString();
  if (target.Is(kube::kCsrs)) {
    auto csr = Parse<api::Csr>(encoded);
    csr.mutable_spec()->set_username(user);
    csr.clear_status();
    encoded = csr.SerializeAsString();
  }
  return {201, Store(*target.resource, target.name, user, encoded).body};
}

ModelServer::Reply ModelServer::Update(const std::string& user, const Target& target,
                                       const std::string& body) {
  const api::ObjectMeta sent = Parse<api::AnyObject>(body).metadata();
  const auto stored = Find<api::AnyObject>(*target.resource, target.name);
  if (!stored && !target.Is(kube::kLeases)) return Error(404, "NotFound");
  if (!stored && sent.uid().empty()) return Create(user, target, body);
  if (!stored || stored->metadata().resource_version() != sent.resource_version())
    return Error(409, "Conflict");
  return Store(*target.resource, target.name, user, body);
}

ModelServer::Reply ModelServer::Patch(const std::string& user, const Target& target,
                                      const std::string& body) {
  if (target.Is(kube::kLeases)) {
    auto lease = Find<api::Lease>(kube::kLeases, target.name);
    if (!lease) return Error(404, "NotFound");
    if (!ApplyRenewal(body, *lease)) return Error(409, "Conflict");
    return Store(kube::kLeases, target.name, user, lease->SerializeAsString());
  }
  if (!target.Is(kube::kNodes)) return Error(415, "UnsupportedMediaType");
  auto node = Find<api::Node>(kube::kNodes, target.name);
  if (!node) return Error(404, "NotFound");
  const bool had_reserved = HasReservedLabel(node->metadata());
  const absl::Status applied = ApplyPatch(body, target.status, *node);
  if (absl::IsAborted(applied)) return Error(409, "Conflict");
  if (!applied.ok()) return Error(422, "Invalid", std::string(applied.message()));
  if (HasReservedLabel(node->metadata()) != had_reserved) return Error(403, "Forbidden");
  return Store(kube::kNodes, target.name, user, node->SerializeAsString());
}

ModelServer::Reply ModelServer::Store(const kube::Resource& resource, const std::string& name,
                                      const std::string& user, const std::string& encoded) {
  auto object = Parse<api::AnyObject>(encoded);
  object.mutable_metadata()->set_resource_version(absl::StrCat(++version_));
  const std::string after = object.SerializeAsString();
  Publish({resource.kind, name, user, std::exchange(objects_[{resource.kind, name}], after), after,
           version_});
  return {200, kube::Wrap(resource.api_version, resource.kind, after)};
}

void ModelServer::Erase(const kube::Resource& resource, const std::string& name) {
  const auto entry = objects_.extract({resource.kind, name});
  if (entry) Publish({resource.kind, name, "", entry.mapped(), "", ++version_});
}

void ModelServer::Publish(Change change) {
  // Nothing watches the busiest kinds.
  if (change.kind != kube::kLeases.kind && change.kind != kube::kEvents.kind)
    history_.push_back(change);
  if (history_.size() > kMaxHistory) {
    compacted_ = history_.front().version;
    history_.pop_front();
  }
  changed_.Emit(change);
}

void ModelServer::Compact() {
  compacted_ = version_;
  history_.clear();
}

void ModelServer::Restore(Snapshot snapshot) {
  restored_from_.push_back(version_);
  version_ = snapshot.version;
  objects_ = std::move(snapshot.objects);
  Compact();
}

std::vector<std::string> ModelServer::Names(const kube::Resource& resource) const {
  std::vector<std::string> names;
  for (auto it = objects_.lower_bound({resource.kind, ""});
       it != objects_.end() && it->first.first == resource.kind; ++it)
    names.push_back(it->first.second);
  return names;
}

std::optional<absl::Duration> ModelServer::WatchTime(const kube::WireRequest& request) {
  if (!absl::StrContains(request.target, "watch=true")) return std::nullopt;
  return absl::Seconds(std::stoi(Target(request).query.at("timeoutSeconds")));
}

base::Handle ModelServer::Follow(const kube::WireRequest& request,
                                 std::function<void(std::string frame)> send) {
  const Target target(request);
  const uint64_t from = std::stoull(target.query.at("resourceVersion"));
  return Subscribe([this, target, from, restores = restored_from_.size(),
                    send = std::move(send)](const Change& change) {
    const bool deaf =
        restores < restored_from_.size() && change.version <= restored_from_[restores];
    if (change.version > from && !deaf && target.Selects(change)) send(Frame(change));
  });
}

}  // namespace mooring::sim
