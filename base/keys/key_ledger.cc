#include "base/keys/key_ledger.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/pki/key_reference.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

constexpr absl::string_view kPrefix = "mooring-key-";

std::string RecordPath(const std::string& directory, const std::string& name) {
  return JoinPath(directory, absl::StrCat(kPrefix, name));
}

absl::StatusOr<std::vector<std::string>> ListIfPresent(Files& files, const std::string& directory) {
  absl::StatusOr<std::vector<std::string>> names = files.List(directory);
  if (absl::IsNotFound(names.status())) return std::vector<std::string>();
  return names;
}

}  // namespace

absl::Status RecordKey(Files& files, const std::string& directory, const std::string& name,
                       const std::string& location) {
  MOORING_TRY(files.MakeDirectories(directory, 0755));
  return ReplaceFile(files, RecordPath(directory, name), location, 0600);
}

absl::Status ForgetKey(Files& files, const std::string& directory, const std::string& name) {
  return files.Remove(RecordPath(directory, name));
}

absl::StatusOr<KeyLocations> RecordedKeys(Files& files, const std::string& directory) {
  MOORING_ASSIGN(const std::vector<std::string> entries, ListIfPresent(files, directory));
  KeyLocations keys;
  for (const std::string& entry : entries) {
    absl::string_view name = entry;
    if (!absl::ConsumePrefix(&name, kPrefix) || !IsKeyName(name)) continue;
    MOORING_ASSIGN(keys[std::string(name)], files.Read(JoinPath(directory, entry)));
  }
  return keys;
}

// A file that was set aside still counts, since its owner may yet repair it. A temporary file,
// whose name begins with a dot, does not.
absl::Status DropMentionedKeys(Files& files, const std::string& directory, KeyLocations& keys) {
  MOORING_ASSIGN(const std::vector<std::string> entries, ListIfPresent(files, directory));
  for (const std::string& entry : entries) {
    if (entry.front() == '.' ||
        !(absl::StrContains(entry, ".pem") || absl::StrContains(entry, ".key")))
      continue;
    const absl::StatusOr<std::string> text = files.Read(JoinPath(directory, entry));
    if (absl::IsNotFound(text.status())) continue;
    MOORING_TRY(text.status());
    std::erase_if(keys, [&](const auto& key) { return absl::StrContains(*text, key.first); });
  }
  // A power cut must not bring back a file whose key has been destroyed.
  return keys.empty() || entries.empty() ? absl::OkStatus() : files.Sync(directory);
}

}  // namespace mooring::base
