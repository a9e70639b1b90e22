#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace mooring {

// What one running container uses now.
struct ContainerStats {
  std::string name;
  absl::Time started;                    // When this run of the container began.
  absl::Duration cpu_time;               // The processor time that it has used since then.
  int64_t memory_working_set_bytes = 0;  // The memory that the kernel could not take back.
};

// What one pod uses, for `kubectl top pod`. The pod's figures are the sums of its containers'.
struct PodStats {
  std::string namespace_name;
  std::string name;
  std::string uid;
  std::vector<ContainerStats> containers;
};

}  // namespace mooring
