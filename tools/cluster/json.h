#pragma once

#include <cstdint>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace mooring::cluster {

// A read-only JSON value for assertions. Whatever is missing is null, and null reads as empty, so
// node["status"]["addresses"].items() is always safe. It is cheap to copy, and any thread may use
// it.
class Json {
 public:
  Json() = default;
  // Returns null unless `text` is JSON.
  static Json Parse(absl::string_view text);
  // Returns `text` as a JSON string, for use in a request.
  static std::string Quote(absl::string_view text);

  Json operator[](absl::string_view key) const;
  std::vector<Json> items() const;
  std::vector<std::string> keys() const;
  // Returns the first item of this array whose `key` is the string `value`.
  Json Find(absl::string_view key, absl::string_view value) const;

  explicit operator bool() const { return value_ != nullptr; }
  std::string str() const;
  int64_t integer() const;
  bool is_true() const;
  std::string Dump() const;

  bool operator==(const Json& other) const;
  friend std::ostream& operator<<(std::ostream& out, const Json& json) {
    return out << json.Dump();
  }

 private:
  friend struct JsonAccess;
  std::shared_ptr<const void> value_;
};

}  // namespace mooring::cluster
