#pragma once

#include <string>

#include "base/config/yaml.h"

namespace mooring::kube {

// Converts a YAML value to JSON text. As in Kubernetes, an unquoted scalar is a number or a boolean
// if it can be read as one.
std::string YamlToJson(const base::Yaml& yaml);

}  // namespace mooring::kube
