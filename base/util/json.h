#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/strings/string_view.h"
#include "boost/json/parse.hpp"
#include "boost/json/value.hpp"

// Helpers for reading JSON that may have any shape. Include it from .cc files only: it is slow to
// compile.
namespace mooring::base {

using Json = boost::json::value;

// Both return null if the text is not JSON, and the first says why in `error`.
inline Json ParseJson(absl::string_view text, boost::json::error_code& error) {
  boost::json::parse_options options;
  options.max_depth = 128;
  return boost::json::parse({text.data(), text.size()}, error, {}, options);
}
inline Json ParseJson(absl::string_view text) {
  boost::json::error_code error;
  return ParseJson(text, error);
}

// What a JSON Pointer such as "/metadata/name" points at, or null.
inline const Json* Find(const Json& value, const char* pointer) {
  boost::json::error_code error;
  return value.find_pointer(pointer, error);
}

// The string at that pointer, or "" if there is anything else or nothing.
inline std::string TextAt(const Json& value, const char* pointer) {
  const Json* found = Find(value, pointer);
  return found != nullptr && found->is_string() ? std::string(found->get_string()) : "";
}

// The elements of the array at that pointer, or none if there is anything else.
inline std::span<const Json> ArrayAt(const Json& value, const char* pointer) {
  const Json* found = Find(value, pointer);
  if (found == nullptr || !found->is_array()) return {};
  return {found->get_array().data(), found->get_array().size()};
}

// The object at that pointer, or null if there is anything else.
inline const Json* ObjectAt(const Json& value, const char* pointer) {
  const Json* found = Find(value, pointer);
  return found != nullptr && found->is_object() ? found : nullptr;
}

inline bool BoolAt(const Json& value, const char* pointer, bool fallback = false) {
  const Json* found = Find(value, pointer);
  return found != nullptr && found->is_bool() ? found->get_bool() : fallback;
}

inline int64_t IntegerAt(const Json& value, const char* pointer, int64_t fallback) {
  const Json* found = Find(value, pointer);
  return found != nullptr && found->is_int64() ? found->get_int64() : fallback;
}

}  // namespace mooring::base
