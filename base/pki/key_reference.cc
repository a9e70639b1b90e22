#include "base/pki/key_reference.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/pki/p256.h"
#include "base/pki/pem.h"

namespace mooring::base {
namespace {

constexpr size_t kNameDigits = 32;

// The lines "key-FIELD: VALUE", by field.
std::map<absl::string_view, absl::string_view> Fields(absl::string_view text) {
  std::map<absl::string_view, absl::string_view> fields;
  for (absl::string_view line : absl::StrSplit(absl::StripPrefix(text, "\xef\xbb\xbf"), '\n')) {
    if (!absl::ConsumePrefix(&line, "key-")) continue;
    fields.insert(std::pair<absl::string_view, absl::string_view>(
        absl::StrSplit(absl::StripTrailingAsciiWhitespace(line), absl::MaxSplits(": ", 1))));
  }
  return fields;
}

// The first whole TSS2 PRIVATE KEY block in its canonical form, or "".
std::string TpmBlock(absl::string_view text) {
  for (const PemBlock& block : DecodePem(text)) {
    if (block.label == kTpmKeyLabel && block.der) return EncodePem(block.label, *block.der);
  }
  return "";
}

}  // namespace

bool IsKeyName(absl::string_view name) {
  return name.size() == kNameDigits &&
         name.find_first_not_of("0123456789abcdef") == absl::string_view::npos;
}

bool HasKeyReference(absl::string_view text) { return Fields(text).contains("store"); }

absl::StatusOr<KeyReference> ParseKeyReference(absl::string_view text) {
  auto fields = Fields(text);
  KeyReference key{.name = std::string(fields["name"]), .reference = TpmBlock(text)};
  if (!absl::CUnescape(fields["store"], &key.store) || key.store.empty() || !IsKeyName(key.name) ||
      (key.reference.empty() && !absl::Base64Unescape(fields["reference"], &key.reference)) ||
      key.reference.empty() || !absl::Base64Unescape(fields["public"], &key.public_key) ||
      !IsP256Key(key.public_key)) {
    return absl::InvalidArgumentError("the reference to the private key is damaged or cut short");
  }
  return key;
}

// The public key comes last, so that a file which is cut short never loads.
std::string ReferencedKey::StoredForm() const {
  const std::string& reference = reference_.reference;
  return absl::StrCat(reference == TpmBlock(reference)
                          ? reference
                          : absl::StrCat("key-reference: ", absl::Base64Escape(reference), "\n"),
                      "key-store: ", absl::CEscape(reference_.store),
                      "\nkey-name: ", reference_.name,
                      "\nkey-public: ", absl::Base64Escape(reference_.public_key), "\n");
}

absl::StatusOr<std::string> ReferencedKey::Sign(int /*scheme*/,
                                                absl::string_view /*message*/) const {
  return absl::FailedPreconditionError(
      "the private key is in a key store, which this command does not use");
}

}  // namespace mooring::base
