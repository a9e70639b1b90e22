#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mooring::base {

struct YamlNode;

// A value in a YAML or JSON document, with its file, line and field. It is cheap to copy, and keeps
// the document alive. Its errors have the form "FILE:LINE: FIELD: what is wrong".
class Yaml {
 public:
  // Refuses more than 1 MiB, nesting over 64, and aliases that expand beyond those limits. `file`
  // is used only in messages. A repeated key and a second document are errors unless `warnings` is
  // given. Then they are reported there and read as the kubelet reads them: the key's last value
  // and the first document count.
  static absl::StatusOr<Yaml> Parse(absl::string_view text, absl::string_view file,
                                    std::vector<std::string>* warnings = nullptr);

  // Whether it is null, missing, or an empty document.
  bool is_null() const;
  bool is_scalar() const;
  bool is_map() const;

  // The result is null if this is not a map or lacks the key.
  Yaml operator[](absl::string_view key) const;
  // The key under which this was found.
  const std::string& key() const { return key_; }
  // The path from the root, as in "users[0].user.token".
  const std::string& field() const { return field_; }

  // For null these return "", false, 0 or an empty list. String accepts any scalar, and its errors
  // never quote the value, which may be a secret. Booleans and numbers follow YAML 1.1.
  absl::StatusOr<std::string> String() const;
  absl::StatusOr<bool> Bool() const;
  absl::StatusOr<double> Number() const;
  absl::StatusOr<int> Int() const;
  absl::StatusOr<std::vector<std::string>> Strings() const;
  absl::StatusOr<std::vector<Yaml>> Items() const;
  // A map's values, in the file's order.
  absl::StatusOr<std::vector<Yaml>> Entries() const;

  // Returns "FILE:LINE".
  std::string Where() const;
  // Returns an InvalidArgument error that names this value's file, line and field.
  absl::Status Error(absl::string_view problem) const;

 private:
  Yaml Entry(absl::string_view key, std::shared_ptr<const YamlNode> node, int line) const;
  absl::Status TypeError(absl::string_view wanted) const;
  absl::StatusOr<std::string> Unquoted(absl::string_view wanted) const;

  std::shared_ptr<const YamlNode> node_;
  std::shared_ptr<const std::string> file_;
  std::string key_;
  std::string field_;
  int line_ = 1;
};

// Returns `text` as a double-quoted scalar.
std::string QuoteYaml(absl::string_view text);

}  // namespace mooring::base
