#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "kube/client/client.h"
#include "kube/informer/reflector.h"

namespace mooring::kube {

// An object as JSON text, with every field that the server sent.
struct JsonObject {
  std::string text;
};

// Both return the object's key, which is its name or NAMESPACE/NAME, unless it cannot be decoded.
std::optional<std::string> DecodeObject(absl::string_view encoded, JsonObject& object);
template <typename Message>
std::optional<std::string> DecodeObject(absl::string_view encoded, Message& object) {
  if (!object.ParseFromArray(encoded.data(), static_cast<int>(encoded.size()))) return std::nullopt;
  const std::string& space = object.metadata().namespace_();
  return (space.empty() ? "" : space + "/") + object.metadata().name();
}

// Tells its owner of every change to a collection, including the deletions that happen while no
// watch is open. It remembers only keys, and the owner keeps what it needs of each object. `T` is a
// protobuf message or JsonObject. Used on the loop. No callback may destroy the informer.
template <typename T>
class Informer {
 public:
  // All but `changed` may be null.
  struct Callbacks {
    // The object exists. It may be unchanged, or a new one in place of another with the same key.
    std::function<void(const std::string& key, T object)> changed;
    // The object is gone. `last` is its final state, or null if only a list showed its absence.
    std::function<void(const std::string& key, const T* last)> deleted;
    // A list is complete, so the owner has now heard of everything that exists.
    std::function<void()> listed;
    // Gives an error when a list or watch fails, and OK when one works after that.
    std::function<void(const absl::Status&)> health;
  };

  Informer(base::Env& env, Client& client, ReflectOptions options, Callbacks callbacks)
      : log_(env.log), kind_(options.resource.kind), callbacks_(std::move(callbacks)) {
    options.json = std::is_same_v<T, JsonObject>;
    reflector_ = Reflector::Start(
        env, client, options,
        {.listing = [this] { BeginList(); },
         .listed = [this] { EndList(); },
         .changed = [this](absl::string_view object) { Apply(object, Source::kWatchChange); },
         .deleted = [this](absl::string_view object) { Apply(object, Source::kWatchDeletion); },
         .health = [this](const absl::Status& status) { SetHealth(status); },
         .list_item = [this](absl::string_view object) { Apply(object, Source::kList); }});
  }
  Informer(const Informer&) = delete;
  Informer& operator=(const Informer&) = delete;

  // Whether the owner has heard of everything: a list has ended, and no other is in progress.
  bool synced() const { return synced_; }
  // Whether an object with this key exists, as far as is known.
  bool Contains(const std::string& key) const {
    return keys_.contains(key) || unlisted_.contains(key);
  }
  // Why the last list or watch failed, or OK.
  const absl::Status& health() const { return health_; }

  // These are for an informer of one object; see Reflector::Pause. `reply` is null if the write
  // failed. Resume returns whether it has given the reply to `changed`.
  void Pause() { reflector_->Pause(); }
  bool Resume(const std::string& key, const T* reply) {
    // Controllers edit a new object several times in a row.
    const bool is_new = !Contains(key);
    const std::string version = reply == nullptr ? "" : reply->metadata().resource_version();
    if (!reflector_->Resume(version, /*list=*/is_new) || reply == nullptr) return false;
    keys_.insert(key);
    callbacks_.changed(key, *reply);
    return true;
  }

 private:
  enum class Source { kList, kWatchChange, kWatchDeletion };

  void BeginList() {
    synced_ = false;
    listing_ = true;
    newer_than_list_.clear();
    unlisted_.merge(keys_);
  }

  void EndList() {
    for (const std::string& key : std::exchange(unlisted_, {})) {
      if (callbacks_.deleted) callbacks_.deleted(key, nullptr);
    }
    newer_than_list_.clear();
    listing_ = false;
    synced_ = true;
    if (callbacks_.listed) callbacks_.listed();
  }

  void Apply(absl::string_view encoded, Source source) {
    T object;
    const std::optional<std::string> key = DecodeObject(encoded, object);
    if (!key) {
      // It could be any of the objects that the list has not named yet, so none counts as deleted.
      keys_.merge(unlisted_);
      return log_.Error("Ignoring an object that cannot be decoded", {{"kind", kind_}});
    }
    if (source == Source::kList && newer_than_list_.contains(*key)) return;
    if (source != Source::kList && listing_) newer_than_list_.insert(*key);
    unlisted_.erase(*key);
    if (source == Source::kWatchDeletion) {
      keys_.erase(*key);
      if (callbacks_.deleted) callbacks_.deleted(*key, &object);
    } else {
      keys_.insert(*key);
      callbacks_.changed(*key, std::move(object));
    }
  }

  void SetHealth(const absl::Status& status) {
    health_ = status;
    if (callbacks_.health) callbacks_.health(status);
  }

  const base::Logger& log_;
  const absl::string_view kind_;
  const Callbacks callbacks_;
  std::set<std::string> keys_;
  std::set<std::string> unlisted_;  // Known keys that the list in progress has not named yet.
  std::set<std::string> newer_than_list_;  // Keys that the watch has named during that list.
  bool listing_ = false;
  bool synced_ = false;
  absl::Status health_;
  std::unique_ptr<Reflector> reflector_;
};

}  // namespace mooring::kube
