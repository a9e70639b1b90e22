#include "kubelet/stats/machine_usage.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "base/util/text.h"
#include "base/util/try.h"

namespace mooring::kubelet {
namespace {

using Words = std::vector<absl::string_view>;

// cAdvisor leaves out the interfaces whose names begin with these.
constexpr auto kIgnoredInterfaces =
    std::to_array<absl::string_view>({"lo", "veth", "docker", "nerdctl"});

Words SplitWords(absl::string_view line) {
  return absl::StrSplit(line, absl::ByAnyChar(" \t\n:/"), absl::SkipEmpty());
}

// A file of /proc or /sys. It remembers the first error, so a caller can take several numbers and
// then check once.
class KernelFile {
 public:
  KernelFile(base::Files& files, std::string path) : path_(std::move(path)) {
    absl::StatusOr<std::string> text = files.Read(path_);
    status_ = text.status();
    // Any other error may pass, and a counter would jump if it came from another file meanwhile.
    present_ = !absl::IsNotFound(status_) && !absl::IsPermissionDenied(status_);
    if (text.ok()) text_ = *std::move(text);
  }

  bool present() const { return present_; }
  const absl::Status& status() const { return status_; }
  Words Lines() const { return absl::StrSplit(text_, '\n', absl::SkipEmpty()); }
  // The words of the line that begins with `key`, if there is one.
  Words Line(absl::string_view key) const {
    for (const absl::string_view line : Lines()) {
      if (!absl::StartsWith(line, key)) continue;
      if (Words words = SplitWords(line); words.front() == key) return words;
    }
    return {};
  }

  int64_t Parse(const Words& words, size_t index, absl::string_view what) {
    int64_t number = 0;
    const int64_t unit = !words.empty() && words.back() == "kB" ? 1024 : 1;
    if (index < words.size() && absl::SimpleAtoi(words[index], &number) && number >= 0 &&
        number <= INT64_MAX / unit) {
      return number * unit;
    }
    status_.Update(absl::DataLossError(absl::StrCat(path_, " has no number for ", what)));
    return 0;
  }
  // The number after `key`. One that is given in kB is returned in bytes.
  int64_t Value(absl::string_view key, size_t index = 1) { return Parse(Line(key), index, key); }
  // The number at this position in a file that has no keys.
  int64_t Number(size_t index = 0) {
    return Parse(SplitWords(text_), index, absl::StrCat("field ", index + 1));
  }

 private:
  const std::string path_;
  std::string text_;
  absl::Status status_;
  bool present_ = false;
};

template <typename T, typename... Files>
absl::StatusOr<T> Checked(T value, const Files&... files) {
  absl::Status status;
  (status.Update(files.status()), ...);
  if (!status.ok()) return status;
  return value;
}

absl::StatusOr<absl::Duration> ReadCpuTime(base::Files& files) {
  if (KernelFile v2(files, "/sys/fs/cgroup/cpu.stat"); v2.present()) {
    return Checked(absl::Microseconds(v2.Value("usage_usec")), v2);
  }
  if (KernelFile v1(files, "/sys/fs/cgroup/cpuacct/cpuacct.usage"); v1.present()) {
    return Checked(absl::Nanoseconds(v1.Number()), v1);
  }
  KernelFile stat(files, "/proc/stat");
  absl::Duration used;
  // These are user, nice, system, irq and softirq. The first two include the time of guests.
  for (const size_t column : {1, 2, 3, 6, 7}) used += absl::Seconds(stat.Value("cpu", column));
  return Checked(used / sysconf(_SC_CLK_TCK), stat);
}

// The kernel can take inactive file pages back at once, so they are not in the working set.
void SetUsage(MemoryUsage& memory, int64_t usage, int64_t inactive_file) {
  memory.usage = usage;
  memory.working_set = std::max<int64_t>(0, usage - inactive_file);
}

absl::StatusOr<MemoryUsage> ReadMemoryV2(base::Files& files, KernelFile& stat, MemoryUsage memory) {
  memory.rss = stat.Value("anon");
  memory.page_faults = stat.Value("pgfault");
  memory.major_page_faults = stat.Value("pgmajfault");
  // The real root has no memory.current, but the root of a container's cgroup namespace does.
  KernelFile current(files, "/sys/fs/cgroup/memory.current");
  if (!current.present()) {
    SetUsage(memory, memory.rss + stat.Value("file"), stat.Value("inactive_file"));
    return Checked(memory, stat);
  }
  SetUsage(memory, current.Number(), stat.Value("inactive_file"));
  KernelFile swap(files, "/sys/fs/cgroup/memory.swap.current");
  if (!swap.present()) return Checked(memory, stat, current);
  memory.swap_usage = swap.Number();
  return Checked(memory, stat, current, swap);
}

absl::StatusOr<MemoryUsage> ReadMemoryV1(base::Files& files, KernelFile& stat, MemoryUsage memory) {
  KernelFile usage(files, "/sys/fs/cgroup/memory/memory.usage_in_bytes");
  SetUsage(memory, usage.Number(), stat.Value("total_inactive_file"));
  memory.rss = stat.Value("total_rss");
  memory.page_faults = stat.Value("pgfault");
  memory.major_page_faults = stat.Value("pgmajfault");
  if (!stat.Line("total_swap").empty()) memory.swap_usage = stat.Value("total_swap");
  return Checked(memory, stat, usage);
}

absl::StatusOr<MemoryUsage> ReadMemory(base::Files& files) {
  KernelFile info(files, "/proc/meminfo");
  MemoryUsage memory{.total = info.Value("MemTotal"), .swap_total = info.Value("SwapTotal")};
  memory.swap_usage = std::max<int64_t>(0, memory.swap_total - info.Value("SwapFree"));
  MOORING_TRY(info.status());
  if (KernelFile v2(files, "/sys/fs/cgroup/memory.stat"); v2.present()) {
    return ReadMemoryV2(files, v2, memory);
  }
  if (KernelFile v1(files, "/sys/fs/cgroup/memory/memory.stat"); v1.present()) {
    return ReadMemoryV1(files, v1, memory);
  }
  // The root cgroup would count the same pages.
  memory.rss = info.Value("AnonPages");
  SetUsage(memory,
           memory.rss + info.Value("Cached") + info.Value("Buffers") + info.Value("SwapCached"),
           info.Value("Inactive(file)"));
  // A small kernel may be built without these counters, which must not cost the working set.
  KernelFile counters(files, "/proc/vmstat");
  memory.page_faults = counters.Value("pgfault");
  memory.major_page_faults = counters.Value("pgmajfault");
  return Checked(memory, info);
}

absl::StatusOr<absl::Time> ReadBootTime(base::Files& files) {
  KernelFile stat(files, "/proc/stat");
  return Checked(absl::FromUnixSeconds(stat.Value("btime")), stat);
}

absl::StatusOr<std::vector<InterfaceUsage>> ReadInterfaces(base::Files& files) {
  KernelFile table(files, "/proc/net/dev");
  std::vector<InterfaceUsage> interfaces;
  for (const absl::string_view line : table.Lines()) {
    const Words words = SplitWords(line);
    if (words.empty() || !absl::StrContains(line, ':')) continue;  // It is a heading.
    const std::string name = base::Printable(words.front());
    if (absl::c_any_of(kIgnoredInterfaces, [&name](absl::string_view prefix) {
          return absl::StartsWithIgnoreCase(name, prefix);
        })) {
      continue;
    }
    interfaces.push_back({.name = name,
                          .rx_bytes = table.Parse(words, 1, name),
                          .rx_errors = table.Parse(words, 3, name),
                          .tx_bytes = table.Parse(words, 9, name),
                          .tx_errors = table.Parse(words, 11, name)});
  }
  return Checked(std::move(interfaces), table);
}

absl::StatusOr<TaskUsage> ReadTasks(base::Files& files) {
  KernelFile pids(files, "/proc/sys/kernel/pid_max");
  KernelFile threads(files, "/proc/sys/kernel/threads-max");
  KernelFile load(files, "/proc/loadavg");  // Such as "0.10 0.20 0.30 RUNNABLE/ALL LAST_PID".
  return Checked(
      TaskUsage{.limit = std::min(pids.Number(), threads.Number()), .count = load.Number(4)}, pids,
      threads, load);
}

}  // namespace

MachineUsage ReadMachineUsage(base::Files& files, bool only_cpu_and_memory) {
  MachineUsage usage;
  const auto keep = [&usage](auto& figure, auto reading) {
    usage.error.Update(reading.status());
    if (reading.ok()) figure = *std::move(reading);
  };
  keep(usage.cpu_time, ReadCpuTime(files));
  keep(usage.memory, ReadMemory(files));
  keep(usage.booted, ReadBootTime(files));
  if (only_cpu_and_memory) return usage;
  keep(usage.interfaces, ReadInterfaces(files));
  keep(usage.tasks, ReadTasks(files));
  return usage;
}

absl::StatusOr<FilesystemUsage> ReadFilesystemUsage(const std::string& path) {
  struct statvfs disk{};
  if (statvfs(path.c_str(), &disk) != 0) {
    const int error = errno;
    const std::string parent = base::DirName(path);
    if (error == ENOENT && parent != path) return ReadFilesystemUsage(parent);
    return absl::ErrnoToStatus(error, path);
  }
  const auto bytes = [&disk](uint64_t blocks) {
    return static_cast<int64_t>(blocks * disk.f_frsize);
  };
  return FilesystemUsage{.capacity = bytes(disk.f_blocks),
                         .available = bytes(disk.f_bavail),
                         .used = bytes(disk.f_blocks - disk.f_bfree),
                         .inodes = static_cast<int64_t>(disk.f_files),
                         .inodes_free = static_cast<int64_t>(disk.f_ffree)};
}

}  // namespace mooring::kubelet
