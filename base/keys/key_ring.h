#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/fs/files.h"
#include "base/keys/key_stores.h"
#include "base/pki/keys.h"
#include "base/pki/x509.h"
#include "base/thread/mutex.h"
#include "mooring/key_store.h"

namespace mooring::base {

// Makes one node's keys, wherever they are to live, and connects the references in its files to
// their key stores. It remembers how each key in use last fared, and destroys those that are no
// longer needed. Safe on any thread, and always owned by a shared_ptr.
class KeyRing : public std::enable_shared_from_this<KeyRing> {
 public:
  // A key in a store that something in this process is using.
  struct KeyState {
    KeyReference key;
    // The result of the last attempt to use it. NotFound means that the key is gone.
    std::optional<absl::Status> status;
  };

  // `software` makes the keys of the "file" store.
  KeyRing(std::shared_ptr<Files> files, std::shared_ptr<KeyGenerator> software,
          KeyStoreConfig config);

  // These never block.

  // Where new keys are made, and where `key` was.
  const std::string& location() const { return location_; }
  static std::string LocationOf(const Signer& key);
  const std::string& directory() const { return directory_; }
  const KeyStores& stores() const { return stores_; }

  // Returns the same key, able to sign. It is not destroyed while the result lives. Null stays so.
  std::shared_ptr<const Signer> Bind(std::shared_ptr<const Signer> key);
  std::shared_ptr<const KeyPair> Bind(std::shared_ptr<const KeyPair> pair);
  // The same for an embedder. It is null unless the key is in a store.
  std::shared_ptr<const Key> Publish(const Signer& key);

  std::vector<KeyState> KeysInUse() const;
  // Returns whether a key in a store has gone out of use since the last call.
  bool TakeReleased();
  // `changed` is called on any thread, with a lock held, when one of those two or
  // stores().OldestCall() may have changed. It may be null.
  void SetListener(std::function<void()> changed);

  // These block.

  absl::StatusOr<std::shared_ptr<const Signer>> Generate() {
    return Generate(location_, directory_);
  }
  // `directory` is where the file that refers to the key will be.
  absl::StatusOr<std::shared_ptr<const Signer>> Generate(const std::string& location,
                                                         const std::string& directory);
  // Tries each key in use that is not known to work.
  void CheckKeys();
  // Destroys the keys that were made for the directory, and that neither a file there nor this
  // process uses.
  absl::Status DestroyUnused(const std::string& directory);

 private:
  class BoundKey;
  struct Loaded {
    std::string location;
    std::shared_ptr<const Key> key;
  };
  struct Entry {
    KeyState state;
    int users = 0;
    Loaded loaded;
  };
  // A key that this process has made, or has tried to make.
  struct Made {
    enum class Stage { kMaking, kFailed, kDone };
    std::string location;
    std::string directory;
    Stage stage = Stage::kMaking;
  };

  // Returns the name for a new key, and whether an attempt under that name has failed before.
  std::pair<std::string, bool> ReserveName(const std::string& fresh, const std::string& location,
                                           const std::string& directory);
  absl::StatusOr<Loaded> Load(const KeyReference& key);
  absl::StatusOr<std::string> SignDigest(const KeyReference& key, absl::string_view digest);
  void NoteResult(const KeyReference& key, const absl::Status& status, Loaded loaded);
  void Notify() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<Files> files_;
  const std::shared_ptr<KeyGenerator> software_;
  const std::string location_;
  const std::string directory_;
  KeyStores stores_;

  mutable Mutex mutex_;
  std::map<std::string, Entry> in_use_ ABSL_GUARDED_BY(mutex_);  // By public key.
  // By name. The ledger has them too, unless the disk has refused it or lost it.
  std::map<std::string, Made> made_ ABSL_GUARDED_BY(mutex_);
  bool released_ ABSL_GUARDED_BY(mutex_) = false;
  std::function<void()> listener_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mooring::base
