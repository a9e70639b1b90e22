#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/fs/files.h"

// What the whole machine uses, as the kubelet and cAdvisor define it. docs/metrics.md lists the
// definitions. These functions may block, so call them off the loop.
namespace mooring::kubelet {

// Sizes are in bytes.
struct MemoryUsage {
  int64_t total = 0;
  int64_t usage = 0;
  int64_t working_set = 0;
  int64_t rss = 0;
  int64_t page_faults = 0;
  int64_t major_page_faults = 0;
  int64_t swap_total = 0;
  int64_t swap_usage = 0;
};

struct InterfaceUsage {
  std::string name;
  int64_t rx_bytes = 0;
  int64_t rx_errors = 0;
  int64_t tx_bytes = 0;
  int64_t tx_errors = 0;
};

struct TaskUsage {
  int64_t limit = 0;
  int64_t count = 0;
};

// A figure that could not be read is absent, and `error` says why for the first of them.
struct MachineUsage {
  std::optional<absl::Time> booted;
  std::optional<absl::Duration> cpu_time;
  std::optional<MemoryUsage> memory;
  std::optional<std::vector<InterfaceUsage>> interfaces;
  std::optional<TaskUsage> tasks;
  absl::Status error;
};

struct FilesystemUsage {
  int64_t capacity = 0;
  int64_t available = 0;  // This leaves out the blocks that are reserved for root.
  int64_t used = 0;
  int64_t inodes = 0;
  int64_t inodes_free = 0;
};

// Reads the root cgroup, of v2 or v1, or /proc where the kernel has no such controller. Unless
// `only_cpu_and_memory`, it reads the interfaces and the tasks too.
MachineUsage ReadMachineUsage(base::Files& files, bool only_cpu_and_memory);

// Describes the file system that holds `path`, or that will hold it once it is made.
absl::StatusOr<FilesystemUsage> ReadFilesystemUsage(const std::string& path);

}  // namespace mooring::kubelet
