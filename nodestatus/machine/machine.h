#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fs/files.h"
#include "mooring/facts.h"
#include "nodestatus/config/resources.h"
#include "nodestatus/machine/host.h"

namespace mooring::nodestatus {

// Reads this machine, from the same sources and with the same fall-backs as the kubelet's cAdvisor.
// The Read functions block.

// These are Go's names, which Kubernetes uses.
inline constexpr char kOperatingSystem[] = "linux";
const char* Architecture();

// An ID is taken from the first of its files that can be read, and is empty if none can.
SystemInfo ReadSystemInfo(base::Files& files, const std::vector<std::string>& machine_id_files,
                          const std::vector<std::string>& boot_id_files);

struct MachineReading {
  std::map<std::string, std::string> capacity;  // CPUs, memory and huge pages.
  int64_t swap_bytes = 0;
  bool short_of_memory = false;
  bool short_of_pids = false;
};
absl::StatusOr<MachineReading> ReadMachine(base::Files& files, Host& host,
                                           const Reservations& reservations);

struct DiskReading {
  std::string capacity;
  bool short_of_space = false;  // Of bytes or of inodes.
};
absl::StatusOr<DiskReading> ReadDisk(Host& host, const Reservations& reservations,
                                     const std::string& root_dir);

}  // namespace mooring::nodestatus
