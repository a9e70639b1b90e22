#include <map>
#include <string>

#include "base/event/testing/sim_loop.h"
#include "base/fs/testing/sim_disk.h"
#include "gtest/gtest.h"
#include "nodestatus/config/config.h"
#include "nodestatus/machine/machine.h"
#include "nodestatus/machine/testing/fake_host.h"

namespace mooring::nodestatus {
namespace {

using Texts = std::map<std::string, std::string>;

TEST(SystemInfo, HasCadvisorsSourcesAndFallBacks) {
  constexpr char kDmi[] = "/sys/class/dmi/id/product_uuid";
  constexpr char kRelease[] = "/etc/os-release";
  constexpr char kVendorRelease[] = "/usr/lib/os-release";
  constexpr char kId[] = "/etc/machine-id";
  constexpr char kDbusId[] = "/var/lib/dbus/machine-id";
  const struct {
    const char* situation;
    Texts files;
    std::string SystemInfo::* field;
    const char* expected;
  } cases[] = {
      {"systemd's ID", {{kId, "a\n"}, {kDbusId, "b\n"}}, &SystemInfo::machine_id, "a"},
      {"D-Bus's ID", {{kDbusId, "b\n"}}, &SystemInfo::machine_id, "b"},
      {"an empty ID still wins", {{kId, ""}, {kDbusId, "b"}}, &SystemInfo::machine_id, ""},
      {"DMI", {{kDmi, "u\n"}, {kId, "a"}}, &SystemInfo::system_uuid, "u"},
      {"a device tree",
       {{"/proc/device-tree/system-id", std::string("s\0", 2)}, {kId, "a"}},
       &SystemInfo::system_uuid,
       "s"},
      {"a POWER guest", {{"/proc/device-tree/vm,uuid", "v"}}, &SystemInfo::system_uuid, "v"},
      {"a board without firmware IDs", {{kId, "a\n"}}, &SystemInfo::system_uuid, "a"},
      {"D-Bus's ID is not a UUID", {{kDbusId, "b"}}, &SystemInfo::system_uuid, ""},
      {"an apostrophe",
       {{kRelease, "ID=x\nPRETTY_NAME=\"Jo's OS\"\nA=b\n"}},
       &SystemInfo::os_image,
       "Jo's OS"},
      {"single quotes", {{kRelease, "PRETTY_NAME='OS'"}}, &SystemInfo::os_image, "'OS'"},
      {"no pretty name",
       {{kRelease, "ID=x\n"}, {kVendorRelease, "PRETTY_NAME=V"}},
       &SystemInfo::os_image,
       "Linux"},
      {"a stateless system", {{kVendorRelease, "PRETTY_NAME=V"}}, &SystemInfo::os_image, "V"},
      {"no release file", {}, &SystemInfo::os_image, "Unknown"},
  };
  const Config config;
  for (const auto& row : cases) {
    sim::SimLoop loop;
    sim::SimDisk disk(loop);
    for (const auto& [path, content] : row.files) disk.Put(path, content);
    EXPECT_EQ(ReadSystemInfo(disk, config.machine_id_files, config.boot_id_files).*row.field,
              row.expected)
        << row.situation;
  }
}

class Machine : public testing::Test {
 protected:
  Machine() { sim::PutHostFiles(disk_); }

  sim::SimLoop loop_;
  sim::SimDisk disk_{loop_};
  sim::FakeHost host_;
  const Reservations thresholds_ = Reservations::Parse({.eviction_hard =
                                                            {
                                                                {"memory.available", "100Mi"},
                                                                {"nodefs.inodesFree", "5%"},
                                                                {"pid.available", "10%"},
                                                            }})
                                       .value();
};

TEST_F(Machine, CapacityHasHugePagesAndSwap) {
  disk_.Put("/proc/meminfo", "MemTotal:  2048 kB\nSwapTotal: 4 kB\n");
  disk_.Put("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", "512\n");
  disk_.Put("/sys/kernel/mm/hugepages/hugepages-64kB/nr_hugepages", "0\n");
  const MachineReading reading = ReadMachine(disk_, host_, thresholds_).value();
  EXPECT_EQ(
      reading.capacity,
      (Texts{{"cpu", "4"}, {"memory", "2Mi"}, {"hugepages-2Mi", "1Gi"}, {"hugepages-64Ki", "0"}}));
  EXPECT_EQ(reading.swap_bytes, 4096);
  EXPECT_FALSE(reading.short_of_memory) << "a kernel without MemAvailable";
}

TEST_F(Machine, ShortagesFollowTheThresholds) {
  EXPECT_FALSE(ReadMachine(disk_, host_, thresholds_)->short_of_pids);
  EXPECT_FALSE(ReadDisk(host_, thresholds_, "/")->short_of_space);
  disk_.Put("/proc/loadavg", "0.10 0.10 0.10 1/32000 4000\n");
  disk_.Put("/proc/meminfo", "MemTotal: 8388608 kB\nMemAvailable: 102399 kB\n");
  host_.disk->inodes_free = 1;
  EXPECT_TRUE(ReadMachine(disk_, host_, thresholds_)->short_of_pids);
  EXPECT_TRUE(ReadMachine(disk_, host_, thresholds_)->short_of_memory);
  EXPECT_TRUE(ReadDisk(host_, thresholds_, "/")->short_of_space);
}

TEST_F(Machine, WithoutMemTotalThereIsNoReading) {
  disk_.Put("/proc/meminfo", "");
  EXPECT_FALSE(ReadMachine(disk_, host_, thresholds_).ok());
}

}  // namespace
}  // namespace mooring::nodestatus
