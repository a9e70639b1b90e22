#include "kubelet/pods/saved_pods.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/util/json.h"
#include "base/util/try.h"
#include "boost/json/serialize.hpp"
#include "kubelet/pods/pod_checks.h"
#include "kubelet/pods/pod_json.h"

namespace mooring::kubelet {
namespace {

namespace json = boost::json;

constexpr int kVersion = 1;
constexpr char kMark[] = "complete.json";
constexpr char kPodSuffix[] = ".pod.json";
constexpr char kStatusSuffix[] = ".status.json";

absl::StatusOr<Pod> ToPod(const base::Json& file) {
  const base::Json* object = base::ObjectAt(file, "/pod");
  MOORING_ASSIGN(Pod pod, ParsePod(object != nullptr ? json::serialize(*object) : ""));
  MOORING_TRY(CheckPodIdentity(pod));
  return pod;
}

absl::StatusOr<SavedPods::Declared> ToDeclared(const base::Json& file) {
  SavedPods::Declared saved{.id = {base::TextAt(file, "/namespace"), base::TextAt(file, "/name"),
                                   base::TextAt(file, "/uid")},
                            .declaration = {.finished = base::BoolAt(file, "/finished")}};
  MOORING_TRY(CheckPodIdentity(saved.id));
  if (const base::Json* status = base::ObjectAt(file, "/status")) {
    saved.declaration.status = json::serialize(*status);
  }
  for (const base::Json& type : base::ArrayAt(file, "/withdrawnConditions")) {
    saved.declaration.withdrawn.insert(base::TextAt(type, ""));
  }
  return saved;
}

}  // namespace

SavedPods::SavedPods(base::Env& env, std::string directory, std::string node_name,
                     std::function<void(Contents)> loaded)
    : env_(env),
      node_name_(std::move(node_name)),
      store_(env, std::move(directory),
             [this, loaded = std::move(loaded)](const RecordStore::Contents& found) {
               loaded(Parse(found));
             }),
      written_(store_.Subscribe([this] { UpdateMark(); })) {}

SavedPods::Contents SavedPods::Parse(const RecordStore::Contents& found) {
  Contents contents;
  bool whole = found.complete;
  for (const auto& [name, text] : found.records) {
    const base::Json file = base::ParseJson(text);
    const int64_t version = base::IntegerAt(file, "/version", 0);
    if (version > kVersion) {
      env_.log.Warning("Ignoring a pod's file that a later release saved", {{"file", name}});
      whole = false;
      continue;
    }
    const bool ours = version == kVersion && base::TextAt(file, "/node") == node_name_;
    const absl::StatusOr<Pod> pod = ToPod(file);
    const absl::StatusOr<Declared> declared = ToDeclared(file);
    if (ours && name == kMark) {
      marked_ = true;
    } else if (ours && pod.ok() && name == pod->uid + kPodSuffix) {
      contents.pods.push_back(*pod);
    } else if (ours && declared.ok() && name == declared->id.uid + kStatusSuffix) {
      contents.declared.push_back(*declared);
    } else if (name == kMark || absl::EndsWith(name, kPodSuffix) ||
               absl::EndsWith(name, kStatusSuffix)) {
      env_.log.Warning("Removing a pod's file that is damaged or another node's", {{"file", name}});
      if (absl::EndsWith(name, kPodSuffix)) whole = false;
      store_.Erase(name);
    }
  }
  contents.complete = marked_ && whole;
  if (!whole && std::exchange(marked_, false)) store_.Erase(kMark);
  return contents;
}

void SavedPods::PutPod(const Pod& pod) {
  if (!CheckPodIdentity(pod).ok()) return;
  store_.Put(pod.uid + kPodSuffix, absl::StrCat(R"({"version":)", kVersion, R"(,"node":)",
                                                json::serialize(json::string(node_name_)),
                                                R"(,"pod":)", pod.json, "}\n"));
}

void SavedPods::PutDeclaration(const Pod& id, const Declaration& declaration) {
  const json::object file{{"version", kVersion},
                          {"node", node_name_},
                          {"namespace", id.namespace_name},
                          {"name", id.name},
                          {"uid", id.uid},
                          {"status", base::ParseJson(declaration.status)},
                          {"withdrawnConditions",
                           json::array(declaration.withdrawn.begin(), declaration.withdrawn.end())},
                          {"finished", declaration.finished}};
  store_.Put(id.uid + kStatusSuffix, json::serialize(file) + "\n");
}

void SavedPods::Erase(const std::string& uid) {
  if (!IsObjectName(uid)) return;
  // The pod goes first, so that a crash never leaves one that has ended without its status.
  store_.Erase(uid + kPodSuffix);
  store_.Erase(uid + kStatusSuffix);
}

void SavedPods::NoteListed() {
  listed_ = true;
  UpdateMark();
}

base::Handle SavedPods::Flush(const std::string& uid, std::function<void()> done) {
  return store_.Flush({uid + kPodSuffix, uid + kStatusSuffix}, std::move(done));
}

void SavedPods::UpdateMark() {
  if (store_.overflowed()) {
    if (std::exchange(marked_, false)) store_.Erase(kMark);
  } else if (!marked_ && listed_ && store_.settled()) {
    marked_ = true;
    store_.Put(kMark,
               json::serialize(json::object{{"version", kVersion}, {"node", node_name_}}) + "\n");
  }
}

}  // namespace mooring::kubelet
