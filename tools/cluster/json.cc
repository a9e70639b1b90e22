#include "tools/cluster/json.h"

#include <utility>

#include "boost/json/parse.hpp"
#include "boost/json/serialize.hpp"
#include "boost/json/value.hpp"

namespace mooring::cluster {

struct JsonAccess {
  static const boost::json::value& Value(const Json& json) {
    static const boost::json::value kNull;
    return json ? *static_cast<const boost::json::value*>(json.value_.get()) : kNull;
  }
  // A part keeps the whole document alive.
  static Json Part(const Json& whole, const boost::json::value* part) {
    Json json;
    if (part != nullptr && !part->is_null()) json.value_ = {whole.value_, part};
    return json;
  }
};

Json Json::Parse(absl::string_view text) {
  boost::json::error_code error;
  auto value = boost::json::parse({text.data(), text.size()}, error, {}, {.max_depth = 128});
  Json json;
  if (!value.is_null()) json.value_ = std::make_shared<boost::json::value>(std::move(value));
  return json;
}

std::string Json::Quote(absl::string_view text) {
  return boost::json::serialize(boost::json::string_view(text.data(), text.size()));
}

Json Json::operator[](absl::string_view key) const {
  const auto* object = JsonAccess::Value(*this).if_object();
  if (object == nullptr) return {};
  return JsonAccess::Part(*this, object->if_contains({key.data(), key.size()}));
}

std::vector<Json> Json::items() const {
  std::vector<Json> items;
  if (const auto* array = JsonAccess::Value(*this).if_array()) {
    for (const auto& item : *array) items.push_back(JsonAccess::Part(*this, &item));
  }
  return items;
}

std::vector<std::string> Json::keys() const {
  std::vector<std::string> keys;
  if (const auto* object = JsonAccess::Value(*this).if_object()) {
    for (const auto& field : *object) keys.emplace_back(field.key());
  }
  return keys;
}

Json Json::Find(absl::string_view key, absl::string_view value) const {
  for (const Json& item : items()) {
    if (item[key].str() == value) return item;
  }
  return {};
}

std::string Json::str() const {
  const auto* text = JsonAccess::Value(*this).if_string();
  return text != nullptr ? std::string(*text) : "";
}

int64_t Json::integer() const {
  const int64_t* number = JsonAccess::Value(*this).if_int64();
  return number != nullptr ? *number : 0;
}

bool Json::is_true() const { return JsonAccess::Value(*this) == true; }

std::string Json::Dump() const { return boost::json::serialize(JsonAccess::Value(*this)); }

bool Json::operator==(const Json& other) const {
  return JsonAccess::Value(*this) == JsonAccess::Value(other);
}

}  // namespace mooring::cluster
