#pragma once

#include <string>

namespace mooring {

// A pod, with the fields that identify it already extracted.
struct Pod {
  std::string namespace_name;
  std::string name;
  std::string uid;
  std::string json;  // The whole v1 Pod, with every field that the server sent.
};

}  // namespace mooring
