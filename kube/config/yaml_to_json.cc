#include "kube/config/yaml_to_json.h"

#include <cstdint>
#include <vector>

#include "absl/strings/numbers.h"
#include "base/util/json.h"
#include "boost/json/serialize.hpp"

namespace mooring::kube {
namespace {

base::Json ConvertScalar(const base::Yaml& yaml) {
  if (const absl::StatusOr<bool> flag = yaml.Bool(); flag.ok()) return *flag;
  const std::string text = yaml.String().value_or("");
  const absl::StatusOr<double> number = yaml.Number();
  if (!number.ok()) return boost::json::string(text);
  int64_t integer = 0;
  if (absl::SimpleAtoi(text, &integer)) return integer;
  return *number;
}

// NOLINTNEXTLINE(misc-no-recursion): Yaml::Parse limits the depth.
base::Json Convert(const base::Yaml& yaml) {
  if (yaml.is_null()) return nullptr;
  if (yaml.is_scalar()) return ConvertScalar(yaml);
  const std::vector<base::Yaml> children =
      (yaml.is_map() ? yaml.Entries() : yaml.Items()).value_or(std::vector<base::Yaml>());
  if (yaml.is_map()) {
    boost::json::object object;
    for (const base::Yaml& child : children) object[child.key()] = Convert(child);
    return object;
  }
  boost::json::array array;
  for (const base::Yaml& child : children) array.push_back(Convert(child));
  return array;
}

}  // namespace

std::string YamlToJson(const base::Yaml& yaml) { return boost::json::serialize(Convert(yaml)); }

}  // namespace mooring::kube
