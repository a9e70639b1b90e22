#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "base/fs/files.h"
#include "mooring/facts.h"
#include "nodestatus/config/resources.h"
#include "nodestatus/machine/host.h"

namespace mooring::nodestatus {

// Reading this machine. All of it blocks.

// As Go names them.
inline constexpr char kOperatingSystem[] = "linux";
const char* Architecture();

// What cannot be read is left empty.
SystemInfo ReadSystemInfo(base::Files& files);

struct MachineReading {
  std::map<std::string, std::string> capacity;
  int64_t swap_bytes = 0;
  bool short_of_memory = false;
  bool short_of_disk = false;
  bool short_of_pids = false;
};

// `root_dir` names the disk.
absl::StatusOr<MachineReading> ReadMachine(base::Files& files, Host& host,
                                           const Reservations& reservations,
                                           const std::string& root_dir);

}  // namespace mooring::nodestatus
