#include "nodestatus/machine/testing/fake_host.h"

#include "absl/strings/str_cat.h"

namespace mooring::sim {

absl::StatusOr<std::vector<base::IpAddress>> FakeHost::LookUp(const std::string& name) {
  if (resolver_down) return absl::UnavailableError(name + ": the resolver did not answer");
  const auto found = dns.find(name);
  if (found == dns.end()) return absl::NotFoundError(absl::StrCat(name, ": no such host"));
  return found->second;
}

std::vector<nodestatus::InterfaceAddress> FakeHost::WithLoopback(
    const std::vector<std::string>& ips) {
  std::vector<nodestatus::InterfaceAddress> all;
  const auto add = [&all](const char* interface, const std::string& text) {
    if (const auto ip = base::IpAddress::Parse(text)) all.push_back({interface, *ip});
  };
  add("lo", "127.0.0.1");
  for (const std::string& ip : ips) add("eth0", ip);
  return all;
}

void PutHostFiles(SimDisk& disk) {
  disk.Put("/proc/meminfo",
           "MemTotal: 8388608 kB\nMemFree: 4194304 kB\nMemAvailable: 6291456 kB\n"
           "Inactive(file): 1048576 kB\nSwapTotal: 0 kB\n");
  disk.Put("/proc/loadavg", "0.10 0.10 0.10 1/200 4000\n");
  disk.Put("/proc/sys/kernel/pid_max", "32768\n");
  disk.Put("/proc/sys/kernel/threads-max", "65536\n");
  disk.Put("/proc/sys/kernel/osrelease", "6.1.0\n");
  disk.Put("/proc/sys/kernel/random/boot_id", "00000000-0000-4000-8000-000000000001\n");
  disk.Put("/sys/class/dmi/id/product_uuid", "00000000-0000-4000-8000-000000000002\n");
  disk.Put("/etc/machine-id", "00000000000000000000000000000003\n");
  disk.Put("/etc/os-release", "PRETTY_NAME=\"Simulated Linux\"\n");
}

}  // namespace mooring::sim
