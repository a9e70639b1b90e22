#include "base/keys/key_ring.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "base/keys/key_ledger.h"
#include "base/pki/key_reference.h"
#include "base/pki/p256.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

constexpr size_t kMaxReferenceSize = size_t{64} << 10;

// A throwaway key is a source of randomness that the simulation can replay.
absl::StatusOr<std::string> RandomName(KeyGenerator& software) {
  MOORING_ASSIGN(const auto key, software.Generate());
  return absl::BytesToHexString(Sha256(key->public_key()).substr(0, 16));
}

}  // namespace

class KeyRing::BoundKey final : public ReferencedKey, public Key {
 public:
  BoundKey(std::shared_ptr<KeyRing> ring, const KeyReference& key)
      : ReferencedKey(key), ring_(std::move(ring)) {
    const MutexLock lock(ring_->mutex_);
    Entry& entry = ring_->in_use_[key.public_key];
    if (entry.users++ > 0) return;
    entry.state.key = key;
    ring_->Notify();
  }

  ~BoundKey() override {
    Loaded loaded;  // An embedder's destructor must not run under the lock.
    const MutexLock lock(ring_->mutex_);
    const auto entry = ring_->in_use_.find(public_key());
    if (--entry->second.users > 0) return;
    loaded = std::move(entry->second.loaded);
    ring_->in_use_.erase(entry);
    ring_->released_ = true;
    ring_->Notify();
  }

  absl::StatusOr<std::string> Sign(int scheme, absl::string_view message) const override {
    if (scheme != kEcdsaP256Sha256)
      return absl::InvalidArgumentError("a key store signs only with ECDSA P-256 and SHA-256");
    return Sign(Sha256(message));
  }

  absl::StatusOr<std::string> Sign(absl::string_view digest) const override {
    if (digest.size() != Sha256("").size())
      return absl::InvalidArgumentError("the digest is not one of SHA-256");
    return ring_->SignDigest(*reference(), digest);
  }

 private:
  const std::shared_ptr<KeyRing> ring_;
};

KeyRing::KeyRing(std::shared_ptr<Files> files, std::shared_ptr<KeyGenerator> software,
                 KeyStoreConfig config)
    : files_(std::move(files)),
      software_(std::move(software)),
      location_(config.Location()),
      directory_(config.directory),
      stores_(files_, std::move(config), [this] {
        const MutexLock lock(mutex_);
        Notify();
      }) {}

std::string KeyRing::LocationOf(const Signer& key) {
  return key.reference() != nullptr ? key.reference()->store : kFileKeyStore;
}

std::shared_ptr<const Signer> KeyRing::Bind(std::shared_ptr<const Signer> key) {
  if (!key || key->reference() == nullptr) return key;
  return std::make_shared<BoundKey>(shared_from_this(), *key->reference());
}

std::shared_ptr<const KeyPair> KeyRing::Bind(std::shared_ptr<const KeyPair> pair) {
  if (!pair || !pair->key || pair->key->reference() == nullptr) return pair;
  return std::make_shared<const KeyPair>(KeyPair{pair->chain, Bind(pair->key)});
}

std::shared_ptr<const Key> KeyRing::Publish(const Signer& key) {
  if (key.reference() == nullptr) return nullptr;
  return std::make_shared<BoundKey>(shared_from_this(), *key.reference());
}

std::vector<KeyRing::KeyState> KeyRing::KeysInUse() const {
  const MutexLock lock(mutex_);
  std::vector<KeyState> states;
  states.reserve(in_use_.size());
  for (const auto& [public_key, entry] : in_use_) states.push_back(entry.state);
  return states;
}

bool KeyRing::TakeReleased() {
  const MutexLock lock(mutex_);
  return std::exchange(released_, false);
}

void KeyRing::SetListener(std::function<void()> changed) {
  const MutexLock lock(mutex_);
  listener_ = std::move(changed);
}

void KeyRing::Notify() {
  if (listener_) listener_();
}

// A name is used again after a failure, or a store that is away for days would fill the ledger.
std::pair<std::string, bool> KeyRing::ReserveName(const std::string& fresh,
                                                  const std::string& location,
                                                  const std::string& directory) {
  const MutexLock lock(mutex_);
  for (auto& [name, made] : made_) {
    if (made.stage != Made::Stage::kFailed || made.location != location ||
        made.directory != directory) {
      continue;
    }
    made.stage = Made::Stage::kMaking;
    return {name, true};
  }
  made_[fresh] = {location, directory};
  return {fresh, false};
}

absl::StatusOr<std::shared_ptr<const Signer>> KeyRing::Generate(const std::string& location,
                                                                const std::string& directory) {
  if (location == kFileKeyStore) return software_->Generate();
  MOORING_ASSIGN(const std::string fresh, RandomName(*software_));
  const auto [name, failed_before] = ReserveName(fresh, location, directory);
  // A TPM keeps nothing that could be left behind. A full disk must not stop a renewal.
  if (!failed_before && !IsTpm(location))
    RecordKey(*files_, directory, name, location).IgnoreError();
  KeyStore::NewKey key;
  const absl::Status status = stores_.Call(location, [&](KeyStore& store) -> absl::Status {
    if (failed_before) MOORING_TRY(store.Destroy(name));
    MOORING_ASSIGN(key, store.Generate(name));
    if (!IsP256Key(key.public_key)) return absl::InternalError("the new key is not on P-256");
    if (key.reference.empty() || key.reference.size() > kMaxReferenceSize)
      return absl::InternalError("the new key's reference is empty or over 64 KiB");
    return absl::OkStatus();
  });
  std::shared_ptr<const Signer> bound;
  if (status.ok()) {
    bound = std::make_shared<BoundKey>(shared_from_this(),
                                       KeyReference{location, name, key.reference, key.public_key});
  }
  const MutexLock lock(mutex_);
  made_.at(name).stage = status.ok() ? Made::Stage::kDone : Made::Stage::kFailed;
  if (!status.ok()) return absl::UnavailableError(status.message());
  return bound;
}

// The key is gone only if every store that could have it says so.
absl::StatusOr<KeyRing::Loaded> KeyRing::Load(const KeyReference& key) {
  absl::Status error;
  for (const std::string& location : stores_.LocationsFor(key.store)) {
    Loaded loaded{.location = location};
    const absl::Status status = stores_.Call(location, [&](KeyStore& store) -> absl::Status {
      MOORING_ASSIGN(loaded.key, store.Load(key.reference));
      return loaded.key ? absl::OkStatus() : absl::InternalError("Load returned no key");
    });
    if (status.ok()) return loaded;
    if (error.ok() || absl::IsNotFound(error)) error = status;
  }
  return error;
}

absl::StatusOr<std::string> KeyRing::SignDigest(const KeyReference& key, absl::string_view digest) {
  absl::StatusOr<Loaded> loaded = Loaded();
  {
    const MutexLock lock(mutex_);
    if (const auto entry = in_use_.find(key.public_key); entry != in_use_.end())
      loaded = entry->second.loaded;
  }
  if (!loaded->key) loaded = Load(key);
  std::string signature;
  const absl::Status status =
      !loaded.ok() ? loaded.status() : stores_.Call(loaded->location, [&](KeyStore&) {
        MOORING_ASSIGN(signature, loaded->key->Sign(digest));
        return VerifyP256(key.public_key, digest, signature)
                   ? absl::OkStatus()
                   : absl::InternalError("its signature does not match the public key");
      });
  NoteResult(key, status, status.ok() ? *loaded : Loaded());
  if (!status.ok()) return status;
  return signature;
}

void KeyRing::NoteResult(const KeyReference& key, const absl::Status& status, Loaded loaded) {
  const MutexLock lock(mutex_);
  const auto found = in_use_.find(key.public_key);
  if (found == in_use_.end()) return;
  Entry& entry = found->second;
  std::swap(entry.loaded, loaded);
  if (entry.state.status == status) return;
  // Whatever has happened to this key has probably happened to the others.
  for (auto& [public_key, other] : in_use_) {
    if (!status.ok() && other.state.status == absl::OkStatus()) other.state.status.reset();
  }
  entry.state.status = status;
  Notify();
}

// Signing is slow, so it is tried only to see whether a key that has failed works again.
void KeyRing::CheckKeys() {
  for (const auto& [key, status] : KeysInUse()) {
    if (!status) {
      const absl::StatusOr<Loaded> loaded = Load(key);
      NoteResult(key, loaded.status(), loaded.value_or(Loaded()));
    } else if (!status->ok()) {
      SignDigest(key, Sha256("mooring key check")).IgnoreError();
    }
  }
}

// A key is in use from before it is recorded until after its file is written, so looking at the
// ledger, the process and the files in this order misses no user.
absl::Status KeyRing::DestroyUnused(const std::string& directory) {
  MOORING_ASSIGN(KeyLocations unused, RecordedKeys(*files_, directory));
  {
    const MutexLock lock(mutex_);
    for (const auto& [name, made] : made_) {
      if (made.directory == directory) unused[name] = made.location;
      if (made.stage != Made::Stage::kDone) unused.erase(name);
    }
    for (const auto& [public_key, entry] : in_use_) unused.erase(entry.state.key.name);
  }
  if (unused.empty()) return absl::OkStatus();
  MOORING_TRY(DropMentionedKeys(*files_, directory, unused));
  absl::Status result;
  for (const auto& [name, recorded] : unused) {
    absl::Status status;
    for (const std::string& location : stores_.LocationsFor(recorded))
      status.Update(stores_.Call(location, [&](KeyStore& store) { return store.Destroy(name); }));
    if (status.ok()) status = ForgetKey(*files_, directory, name);
    result.Update(status);
    const MutexLock lock(mutex_);
    if (status.ok()) made_.erase(name);
  }
  return result;
}

}  // namespace mooring::base
