#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/fs/testing/sim_disk.h"
#include "nodestatus/machine/host.h"

namespace mooring::sim {

// A Host that answers from its public fields.
struct FakeHost final : nodestatus::Host {
  int CpuCount() override { return cpus; }
  absl::StatusOr<std::vector<nodestatus::InterfaceAddress>> Interfaces() override {
    return interfaces;
  }
  absl::StatusOr<std::vector<nodestatus::DefaultRoute>> DefaultRoutes() override { return routes; }
  absl::StatusOr<std::vector<base::IpAddress>> LookUp(const std::string& name) override;
  absl::StatusOr<nodestatus::DiskUsage> Disk(const std::string& /*path*/) override { return disk; }

  // Gives the machine a loopback address, and `ips` on eth0.
  void SetAddresses(const std::vector<std::string>& ips) { interfaces = WithLoopback(ips); }
  static std::vector<nodestatus::InterfaceAddress> WithLoopback(
      const std::vector<std::string>& ips);

  int cpus = 4;
  absl::StatusOr<std::vector<nodestatus::InterfaceAddress>> interfaces =
      WithLoopback({"192.0.2.10"});
  absl::StatusOr<std::vector<nodestatus::DefaultRoute>> routes =
      std::vector<nodestatus::DefaultRoute>{{.interface = "eth0"}};
  std::map<std::string, std::vector<base::IpAddress>> dns;
  bool resolver_down = false;
  absl::StatusOr<nodestatus::DiskUsage> disk = nodestatus::DiskUsage{
      .bytes = int64_t{100} << 30,
      .bytes_available = int64_t{60} << 30,
      .inodes = 1'000'000,
      .inodes_free = 900'000,
  };
};

// Writes the files of /proc, /sys and /etc for a healthy machine with 8 GiB of memory.
void PutHostFiles(SimDisk& disk);

}  // namespace mooring::sim
