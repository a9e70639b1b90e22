#include "nodestatus/machine/machine.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kube/api/quantity.h"

namespace mooring::nodestatus {
namespace {

std::string ReadLine(base::Files& files, const std::string& path) {
  return std::string(absl::StripAsciiWhitespace(files.Read(path).value_or("")));
}

// The number that `text` begins with, or 0.
int64_t LeadingNumber(absl::string_view text) {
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

// The trimmed content of the first file that can be read, even if that is empty. The device tree
// ends its strings with a null.
std::string ReadFirst(base::Files& files, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    const absl::StatusOr<std::string> text = files.Read(path);
    if (!text.ok()) continue;
    return base::Printable(
        absl::StripAsciiWhitespace(text->substr(0, text->find_last_not_of('\0') + 1)));
  }
  return "";
}

// Like cAdvisor, this removes double quotes around the name, and interprets nothing else.
std::string OsImage(base::Files& files) {
  absl::StatusOr<std::string> release = files.Read("/etc/os-release");
  if (absl::IsNotFound(release.status())) release = files.Read("/usr/lib/os-release");
  if (!release.ok()) return "Unknown";
  constexpr absl::string_view kKey = "PRETTY_NAME=";
  const size_t start = absl::string_view(*release).find(kKey);
  if (start == std::string::npos) return "Linux";
  absl::string_view name = absl::string_view(*release).substr(start + kKey.size());
  name = name.substr(0, name.find('\n'));
  while (absl::StartsWith(name, "\"")) name.remove_prefix(1);
  while (absl::EndsWith(name, "\"")) name.remove_suffix(1);
  return base::Printable(name);
}

void AddHugePages(base::Files& files, std::map<std::string, std::string>& capacity) {
  const std::string directory = "/sys/kernel/mm/hugepages";
  for (const std::string& name : files.List(directory).value_or(std::vector<std::string>())) {
    const int64_t size = LeadingNumber(absl::StripPrefix(name, "hugepages-")) * 1024;
    const int64_t count =
        LeadingNumber(ReadLine(files, absl::StrCat(directory, "/", name, "/nr_hugepages")));
    if (size > 0) capacity["hugepages-" + Bytes(size)] = Bytes(size * count);
  }
}

bool ShortOfPids(base::Files& files, const Reservations& reservations) {
  constexpr int64_t kMostPids = 1 << 22;
  if (reservations.Threshold("pid.available", kMostPids) == 0) return false;
  const int64_t limit = std::min(LeadingNumber(ReadLine(files, "/proc/sys/kernel/pid_max")),
                                 LeadingNumber(ReadLine(files, "/proc/sys/kernel/threads-max")));
  const std::string load = ReadLine(files, "/proc/loadavg");
  const int64_t tasks = LeadingNumber(load.substr(load.find('/') + 1));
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

SystemInfo ReadSystemInfo(base::Files& files, const std::vector<std::string>& machine_id_files,
                          const std::vector<std::string>& boot_id_files) {
  const std::string kernel = ReadFirst(files, {"/proc/sys/kernel/osrelease"});
  return {.machine_id = ReadFirst(files, machine_id_files),
          // Only root may read the first, and many arm64 and POWER machines have no DMI at all.
          .system_uuid =
              ReadFirst(files, {"/sys/class/dmi/id/product_uuid", "/proc/device-tree/system-id",
                                "/proc/device-tree/vm,uuid", "/etc/machine-id"}),
          .boot_id = ReadFirst(files, boot_id_files),
          .kernel_version = kernel.empty() ? "Unknown" : kernel,
          .os_image = OsImage(files)};
}

absl::StatusOr<MachineReading> ReadMachine(base::Files& files, Host& host,
                                           const Reservations& reservations) {
  MOORING_ASSIGN(const std::string meminfo, files.Read("/proc/meminfo"));
  const auto bytes = [&meminfo](absl::string_view field) {
    return LeadingNumber(Field(meminfo, field)) * 1024;
  };
  const int64_t memory = bytes("MemTotal:");
  if (memory == 0) return absl::DataLossError("/proc/meminfo has no MemTotal");
  MachineReading reading{
      .capacity = {{"cpu", absl::StrCat(host.CpuCount())}, {"memory", Bytes(memory)}},
      .swap_bytes = bytes("SwapTotal:"),
      .short_of_memory =
          !Field(meminfo, "MemAvailable:").empty() &&
          bytes("MemAvailable:") < reservations.Threshold("memory.available", memory),
      .short_of_pids = ShortOfPids(files, reservations)};
  AddHugePages(files, reading.capacity);
  return reading;
}

absl::StatusOr<DiskReading> ReadDisk(Host& host, const Reservations& reservations,
                                     const std::string& root_dir) {
  MOORING_ASSIGN(const DiskUsage disk, host.Disk(root_dir));
  return DiskReading{
      .capacity = Bytes(disk.bytes),
      .short_of_space =
          disk.bytes_available < reservations.Threshold("nodefs.available", disk.bytes) ||
          (disk.inodes > 0 &&
           disk.inodes_free < reservations.Threshold("nodefs.inodesFree", disk.inodes))};
}

}  // namespace mooring::nodestatus
