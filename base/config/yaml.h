#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mooring::base {

struct YamlNode;

// A place in a YAML or JSON document, which knows its file, line and field. Cheap to copy, and
// keeps the document alive. Errors read "FILE:LINE: FIELD: what is wrong".
class Yaml {
 public:
  // Refuses more than 1 MiB, nesting over 64, aliases that expand beyond those limits, and a second
  // document. A repeated key is an error, unless there are `warnings` to add it to: then the last
  // wins. `file` is only for messages.
  static absl::StatusOr<Yaml> Parse(absl::string_view text, absl::string_view file,
                                    std::vector<std::string>* warnings = nullptr);

  // Whether it is null, missing, or an empty document.
  bool is_null() const;
  bool is_scalar() const;
  bool is_map() const;

  // Null if this is no map or lacks the key.
  Yaml operator[](absl::string_view key) const;
  // The key under which this was found.
  const std::string& key() const { return key_; }
  // As in "users[0].user.token".
  const std::string& field() const { return field_; }

  // Null gives "", false, 0 or nothing. Any scalar is a string, and String's errors quote no value.
  absl::StatusOr<std::string> String() const;
  absl::StatusOr<bool> Bool() const;
  absl::StatusOr<double> Number() const;
  absl::StatusOr<int> Int() const;
  absl::StatusOr<std::vector<std::string>> Strings() const;
  absl::StatusOr<std::vector<Yaml>> Items() const;
  // In the file's order.
  absl::StatusOr<std::vector<Yaml>> Entries() const;

  // "FILE:LINE".
  std::string Where() const;
  // InvalidArgument, about this place.
  absl::Status Error(absl::string_view problem) const;

 private:
  Yaml Entry(absl::string_view key, std::shared_ptr<const YamlNode> node, int line) const;
  absl::Status Expected(absl::string_view wanted) const;
  absl::StatusOr<std::string> Unquoted(absl::string_view wanted) const;

  std::shared_ptr<const YamlNode> node_;
  std::shared_ptr<const std::string> file_;
  std::string key_;
  std::string field_;
  int line_ = 1;
};

// `text` as a double-quoted scalar.
std::string QuoteYaml(absl::string_view text);

}  // namespace mooring::base
