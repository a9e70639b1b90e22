#include "kube/informer/informer.h"

#include "base/util/json.h"

namespace mooring::kube {

std::optional<std::string> DecodeObject(absl::string_view encoded, JsonObject& object) {
  const base::Json value = base::ParseJson(encoded);
  const std::string name = base::TextAt(value, "/metadata/name");
  if (name.empty()) return std::nullopt;
  object.text = std::string(encoded);
  const std::string space = base::TextAt(value, "/metadata/namespace");
  return space.empty() ? name : space + "/" + name;
}

}  // namespace mooring::kube
