#include "nodestatus/machine/machine.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "base/util/try.h"

namespace mooring::nodestatus {
namespace {

std::string ReadLine(base::Files& files, const std::string& path) {
  return std::string(absl::StripAsciiWhitespace(files.Read(path).value_or("")));
}

// The number that `text` begins with, or 0.
int64_t Leading(absl::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  int64_t number = 0;
  return absl::SimpleAtoi(text.substr(0, text.find_first_not_of("0123456789")), &number) ? number
                                                                                         : 0;
}

// The rest of the first line that begins with `prefix`.
absl::string_view Field(absl::string_view text, absl::string_view prefix) {
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::ConsumePrefix(&line, prefix)) return line;
  }
  return "";
}

std::string Bytes(int64_t count) {
  return kube::Quantity(count, kube::Quantity::Notation::kBinary).ToString();
}

std::string OsImage(base::Files& files) {
  std::string release = ReadLine(files, "/etc/os-release");
  if (release.empty()) release = ReadLine(files, "/usr/lib/os-release");
  return absl::StrReplaceAll(Field(release, "PRETTY_NAME="), {{"\"", ""}, {"'", ""}});
}

void AddHugePages(base::Files& files, std::map<std::string, std::string>& capacity) {
  const std::string directory = "/sys/kernel/mm/hugepages";
  for (const std::string& name : files.List(directory).value_or(std::vector<std::string>())) {
    const int64_t size = Leading(absl::StripPrefix(name, "hugepages-")) * 1024;
    const int64_t count =
        Leading(ReadLine(files, absl::StrCat(directory, "/", name, "/nr_hugepages")));
    if (size > 0) capacity["hugepages-" + Bytes(size)] = Bytes(size * count);
  }
}

bool ShortOfPids(base::Files& files, const Reservations& reservations) {
  constexpr int64_t kMostPids = 1 << 22;
  if (reservations.Threshold("pid.available", kMostPids) == 0) return false;
  const int64_t limit = std::min(Leading(ReadLine(files, "/proc/sys/kernel/pid_max")),
                                 Leading(ReadLine(files, "/proc/sys/kernel/threads-max")));
  const std::string load = ReadLine(files, "/proc/loadavg");
  const int64_t tasks = Leading(load.substr(load.find('/') + 1));
  return limit > 0 && limit - tasks < reservations.Threshold("pid.available", limit);
}

}  // namespace

const char* Architecture() {
#if defined(__x86_64__)
  return "amd64";
#elif defined(__aarch64__)
  return "arm64";
#elif defined(__arm__)
  return "arm";
#elif defined(__riscv)
  return "riscv64";
#elif defined(__s390x__)
  return "s390x";
#elif defined(__powerpc64__)
  return std::endian::native == std::endian::little ? "ppc64le" : "ppc64";
#else
#error "Add Go's name for this architecture."
#endif
}

SystemInfo ReadSystemInfo(base::Files& files) {
  SystemInfo info{.machine_id = ReadLine(files, "/etc/machine-id"),
                  .system_uuid = ReadLine(files, "/sys/class/dmi/id/product_uuid"),
                  .boot_id = ReadLine(files, "/proc/sys/kernel/random/boot_id"),
                  .kernel_version = ReadLine(files, "/proc/sys/kernel/osrelease"),
                  .os_image = OsImage(files)};
  // Only root may read the firmware's.
  if (info.system_uuid.empty()) info.system_uuid = info.machine_id;
  return info;
}

absl::StatusOr<MachineReading> ReadMachine(base::Files& files, Host& host,
                                           const Reservations& reservations,
                                           const std::string& root_dir) {
  MOORING_ASSIGN(const std::string meminfo, files.Read("/proc/meminfo"));
  MOORING_ASSIGN(const DiskUsage disk, host.Disk(root_dir));
  const auto bytes = [&meminfo](absl::string_view field) {
    return Leading(Field(meminfo, field)) * 1024;
  };
  const int64_t memory = bytes("MemTotal:");
  if (memory == 0) return absl::DataLossError("/proc/meminfo has no MemTotal");
  MachineReading reading{
      .capacity = {{"cpu", absl::StrCat(host.CpuCount())},
                   {"memory", Bytes(memory)},
                   {"ephemeral-storage", Bytes(disk.bytes)}},
      .swap_bytes = bytes("SwapTotal:"),
      .short_of_memory =
          bytes("MemAvailable:") < reservations.Threshold("memory.available", memory),
      .short_of_disk =
          disk.bytes_available < reservations.Threshold("nodefs.available", disk.bytes) ||
          (disk.inodes > 0 &&
           disk.inodes_free < reservations.Threshold("nodefs.inodesFree", disk.inodes)),
      .short_of_pids = ShortOfPids(files, reservations)};
  AddHugePages(files, reading.capacity);
  return reading;
}

}  // namespace mooring::nodestatus
