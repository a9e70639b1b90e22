#pragma once

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/pki/keys.h"

namespace mooring::sim {

// The P-256 key that `seed` always gives. It signs a message the same way each time, so that a
// simulation replays byte for byte. That gives the key away, so it is for tests alone.
std::shared_ptr<const base::Signer> KeyFromSeed(absl::string_view seed);

// Makes a different key each time, and the same series for the same seed. For one thread.
class SeededKeys final : public base::KeyGenerator {
 public:
  explicit SeededKeys(std::string seed = "key") : seed_(std::move(seed)) {}

  absl::StatusOr<std::shared_ptr<const base::Signer>> Generate() override {
    return KeyFromSeed(absl::StrCat(seed_, "/", made_++));
  }
  int made() const { return made_; }

 private:
  std::string seed_;
  int made_ = 0;
};

}  // namespace mooring::sim
