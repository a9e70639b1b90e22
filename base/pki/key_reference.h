#pragma once

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/pki/keys.h"

// The text that stands in a file for a key in a key store. docs/key-stores.md gives its format.
namespace mooring::base {

inline constexpr absl::string_view kTpmKeyLabel = "TSS2 PRIVATE KEY";

// Whether `name` is one that Mooring gives to keys: 32 hex digits in lower case.
bool IsKeyName(absl::string_view name);

bool HasKeyReference(absl::string_view text);
absl::StatusOr<KeyReference> ParseKeyReference(absl::string_view text);

// A key as it was read from a file. It knows all about itself but cannot sign: KeyRing::Bind makes
// one that can. Reading files therefore never depends on a key store.
class ReferencedKey : public Signer {
 public:
  explicit ReferencedKey(KeyReference reference) : reference_(std::move(reference)) {}

  KeyType type() const final { return KeyType::kEcdsa; }
  const std::string& public_key() const final { return reference_.public_key; }
  const KeyReference* reference() const final { return &reference_; }
  std::string StoredForm() const final;
  absl::StatusOr<std::string> Sign(int scheme, absl::string_view message) const override;

 private:
  const KeyReference reference_;
};

}  // namespace mooring::base
