#include "kubelet/inputs/input_cache.h"

#include <memory>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "base/fs/files.h"
#include "base/pki/keys.h"
#include "base/util/text.h"
#include "base/util/try.h"

namespace mooring::kubelet::inputs {
namespace {

// A node that is online should not start a container with a saved value that has since changed.
constexpr absl::Duration kLiveHeadStart = absl::Seconds(3);
constexpr absl::Duration kUnavailableLimit = absl::Seconds(30);

bool IsSecret(const std::string& key) {
  return absl::StartsWith(key, "Secret ") || absl::StartsWith(key, "token ");
}

// A key may be longer than the name of a file can be.
std::string FileName(const std::string& key) {
  return absl::BytesToHexString(base::Sha256(key).substr(0, 16)) + ".json";
}

}  // namespace

InputCache::InputCache(Wiring wiring)
    : wiring_(std::move(wiring)),
      unavailable_(wiring_.env, "pod-inputs",
                   {.reason = base::Reason("PodInputUnavailable"),
                    .message = "something that a pod needs cannot be read",
                    .remedy = "check that the pod's service account exists, and that the API "
                              "server has the Node authorizer (--authorization-mode=Node,RBAC)"}),
      show_trouble_(wiring_.env.loop, [this] { ShowTrouble(); }) {
  const auto open = [this](std::optional<RecordStore>& store, const char* folder) {
    ++loading_;
    store.emplace(wiring_.env, base::JoinPath(wiring_.directory, folder),
                  [this, &store](const RecordStore::Contents& found) { OnLoaded(*store, found); });
  };
  if (wiring_.persist) open(plain_store_, kPlainFolder);
  if (wiring_.persist && wiring_.persist_secrets) open(secret_store_, kSecretsFolder);
}

RecordStore* InputCache::StoreFor(const std::string& key) {
  std::optional<RecordStore>& store = IsSecret(key) ? secret_store_ : plain_store_;
  return store ? &*store : nullptr;
}

void InputCache::OnLoaded(RecordStore& store, const RecordStore::Contents& contents) {
  for (const auto& [name, text] : contents.records) {
    std::optional<std::pair<std::string, Value>> saved = ParseValue(text);
    if (saved && name == FileName(saved->first) && StoreFor(saved->first) == &store) {
      saved_.insert(*std::move(saved));
    } else {
      wiring_.env.log.Warning("Removing a saved input that cannot be read", {{"file", name}});
      store.Erase(name);
    }
  }
  if (--loading_ > 0) return;
  for (auto& [key, entry] : entries_) Fetch(key, entry);
  if (drop_unused_) DropUnused();
}

void InputCache::DropUnused() {
  drop_unused_ = true;
  if (loading_ > 0) return;
  std::erase_if(saved_, [this](const auto& saved) {
    if (entries_.contains(saved.first)) return false;
    StoreFor(saved.first)->Erase(FileName(saved.first));
    return true;
  });
}

base::Handle InputCache::Hold(const std::string& key, Fetcher start,
                              std::function<void()> changed) {
  Entry& entry = entries_[key];
  if (entry.readers++ == 0) {
    entry.start = std::move(start);
    SetTroubled(key, entry, true);
    if (loading_ == 0) Fetch(key, entry);
  }
  return base::Handle(
      [this, key,
       subscription = std::make_shared<base::Handle>(entry.changed.Subscribe(std::move(changed)))] {
        subscription->Reset();
        Release(key);
      });
}

void InputCache::Release(const std::string& key) {
  if (--entries_.at(key).readers > 0) return;
  SetTroubled(key, entries_.at(key), false);
  entries_.erase(key);
  saved_.erase(key);
  // A store writes on a later turn, so this removes nothing when the whole agent is stopping.
  if (RecordStore* store = StoreFor(key)) store->Erase(FileName(key));
}

void InputCache::Fetch(const std::string& key, Entry& entry) {
  const auto saved = saved_.find(key);
  if (saved != saved_.end()) {
    // An API server that has not answered since the start has had its chance.
    const base::MonoTime now = wiring_.env.loop.Mono();
    const base::MonoTime from = wiring_.env.cluster_clock.known() ? now : started_;
    entry.head_start = wiring_.env.loop.After(from + kLiveHeadStart - now,
                                              [this, key, &entry] { UseSaved(key, entry); });
  }
  entry.fetching = std::exchange(entry.start, nullptr)(
      saved != saved_.end() ? &saved->second : nullptr,
      {.value = [this, key, &entry](Value value) { OnValue(key, entry, std::move(value)); },
       .health = [this, key,
                  &entry](const absl::Status& status) { OnHealth(key, entry, status); }});
}

void InputCache::UseSaved(const std::string& key, Entry& entry) {
  entry.head_start.Reset();
  auto saved = saved_.extract(key);
  if (!saved) return;
  entry.value = std::move(saved.mapped());
  entry.changed.Emit();
}

void InputCache::OnValue(const std::string& key, Entry& entry, Value value) {
  entry.head_start.Reset();
  saved_.erase(key);
  SetTroubled(key, entry, !entry.error.ok());
  if (entry.value == value) return;
  if (RecordStore* store = StoreFor(key)) store->Put(FileName(key), FormatValue(key, value));
  entry.value = std::move(value);
  entry.changed.Emit();
}

void InputCache::OnHealth(const std::string& key, Entry& entry, const absl::Status& status) {
  entry.error = status;
  SetTroubled(key, entry, !status.ok() || !entry.value);
}

void InputCache::SetTroubled(const std::string& key, Entry& entry, bool troubled) {
  if (troubled && !entry.troubled_since) {
    entry.troubled_since = wiring_.env.loop.Mono();
    troubled_.emplace(entry.troubled_since->since_origin, key);
  } else if (!troubled && entry.troubled_since) {
    troubled_.erase({entry.troubled_since->since_origin, key});
    entry.troubled_since.reset();
  }
  show_trouble_.Soon();
}

void InputCache::ShowTrouble() {
  if (troubled_.empty()) return unavailable_.Satisfy();
  const auto& [since, key] = *troubled_.begin();
  const base::MonoTime due{since + wiring_.client.AllowForLink(kUnavailableLimit)};
  if (wiring_.env.loop.Mono() < due) {
    unavailable_.Satisfy();
    return show_trouble_.At(due);
  }
  const absl::Status& error = entries_.at(key).error;
  unavailable_.Fail(base::Within(key, error.ok() ? absl::UnavailableError("no answer") : error));
}

void InputCache::Reader::Run(const std::function<void()>& pass) {
  // The old holds last through the pass, so that what is still needed is not fetched again.
  const std::map<std::string, base::Handle> earlier = std::exchange(held_, {});
  pass();
}

template <typename T, typename Start>
absl::StatusOr<const T*> InputCache::Reader::Get(const std::string& key, Start start) {
  if (!held_.contains(key)) held_[key] = cache_.Hold(key, std::move(start), changed_);
  const Entry& entry = cache_.entries_.at(key);
  if (entry.value) return std::get_if<T>(&*entry.value);
  return absl::UnavailableError(absl::StrCat(base::Printable(key), " has not been read",
                                             entry.error.ok() ? "" : ": ", entry.error.message()));
}

absl::StatusOr<const Data*> InputCache::Reader::GetData(bool secret,
                                                        const std::string& namespace_name,
                                                        const std::string& name) {
  return Get<Data>(absl::StrCat(secret ? "Secret " : "ConfigMap ", namespace_name, "/", name),
                   [&wiring = cache_.wiring_, secret, namespace_name, name](const Value* /*saved*/,
                                                                            FetchCallbacks report) {
                     return WatchData(wiring.env, wiring.client, secret, namespace_name, name,
                                      std::move(report));
                   });
}

absl::StatusOr<const Data*> InputCache::Reader::GetConfigMap(const std::string& namespace_name,
                                                             const std::string& name) {
  return GetData(/*secret=*/false, namespace_name, name);
}

absl::StatusOr<const Data*> InputCache::Reader::GetSecret(const std::string& namespace_name,
                                                          const std::string& name) {
  return GetData(/*secret=*/true, namespace_name, name);
}

absl::StatusOr<Services> InputCache::Reader::ListServices(const std::string& namespace_name,
                                                          const std::string& name) {
  const std::string key = name.empty() ? "Services of " + namespace_name
                                       : absl::StrCat("Service ", namespace_name, "/", name);
  const auto start = [&wiring = cache_.wiring_, namespace_name, name](const Value* /*saved*/,
                                                                      FetchCallbacks report) {
    return WatchServices(wiring.env, wiring.client, namespace_name, name, std::move(report));
  };
  MOORING_ASSIGN(const Services* services, Get<Services>(key, start));
  return services != nullptr ? *services : Services();
}

absl::StatusOr<std::string> InputCache::Reader::GetToken(const Pod& pod, const TokenSpec& spec) {
  const std::string key = absl::StrCat("token of ", pod.namespace_name, "/", spec.service_account,
                                       " for pod ", pod.name, " (", pod.uid, ", ",
                                       spec.expiration_seconds, " s, \"", spec.audience, "\")");
  const auto start = [&wiring = cache_.wiring_, id = Pod{pod.namespace_name, pod.name, pod.uid},
                      spec](const Value* saved, FetchCallbacks report) {
    const Token* token = std::get_if<Token>(saved);
    return RefreshToken(wiring.env, wiring.client, id, spec,
                        token != nullptr ? std::optional(*token) : std::nullopt, std::move(report));
  };
  MOORING_ASSIGN(const Token* token, Get<Token>(key, start));
  return token != nullptr ? token->text : "";
}

absl::StatusOr<NodeFacts> InputCache::Reader::GetNode() {
  const auto start = [&wiring = cache_.wiring_](const Value* /*saved*/, FetchCallbacks report) {
    return WatchNode(wiring.env, wiring.node, std::move(report));
  };
  MOORING_ASSIGN(const NodeFacts* node, Get<NodeFacts>("the Node", start));
  return node != nullptr ? *node : NodeFacts();
}

}  // namespace mooring::kubelet::inputs
