#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/fs/files.h"
#include "base/thread/mutex.h"
#include "mooring/key_store.h"

namespace mooring::base {

// A store's location is a value of --key-store, or this for an embedder's own store.
inline constexpr char kCustomKeyStore[] = "custom";
inline constexpr char kFileKeyStore[] = "file";

// Checks a value of --key-store, which may be empty. Errors never quote a URI.
absl::Status CheckKeyStore(absl::string_view value);
bool IsTpm(absl::string_view location);

// Says where one node or certificate manager makes its keys.
struct KeyStoreConfig {
  std::string key_store;  // It has passed CheckKeyStore.
  std::shared_ptr<KeyStore> custom;
  std::string directory;  // Holds the files that refer to the keys. It may be empty.

  std::string Location() const;
};

// Opens key stores by location, and lets one call at a time into each, in the order of arrival.
// Safe on any thread.
class KeyStores {
 public:
  // A call that has waited this long for its turn fails, so a store that hangs holds one thread.
  static constexpr absl::Duration kTurnLimit = absl::Seconds(8);

  struct RunningCall {
    uint64_t id = 0;
    std::string location;
  };

  // `call_began` is called as each call enters a store.
  KeyStores(std::shared_ptr<Files> files, KeyStoreConfig config, std::function<void()> call_began);

  // The locations at which to look for a key that was made at `recorded`, the likeliest first.
  std::vector<std::string> LocationsFor(const std::string& recorded) const;
  // Blocks. The error names the store, and is NotFound or Unavailable.
  absl::Status Call(const std::string& location,
                    const std::function<absl::Status(KeyStore&)>& call);
  // The call that has been inside a store the longest, if any is.
  std::optional<RunningCall> OldestCall() const;

 private:
  struct Entry {
    std::shared_ptr<KeyStore> store;
    std::vector<uint64_t> line;  // The call at its front is inside the store.
  };

  absl::StatusOr<std::shared_ptr<KeyStore>> Open(const std::string& location) const;
  absl::Status CallInTurn(const std::string& location,
                          const std::function<absl::Status(KeyStore&)>& call);

  const std::shared_ptr<Files> files_;
  const KeyStoreConfig config_;
  const std::function<void()> call_began_;
  mutable Mutex mutex_;
  std::map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  uint64_t calls_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace mooring::base
