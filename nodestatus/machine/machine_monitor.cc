#include "nodestatus/machine/machine_monitor.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/env/wait_reasons.h"
#include "nodestatus/machine/addresses.h"
#include "nodestatus/machine/machine.h"

namespace mooring::nodestatus {
namespace {

constexpr char kMachine[] = "machine";
constexpr char kAddresses[] = "addresses";
// Pressure ends only after this long without a shortage, so that its taint does not flap.
constexpr absl::Duration kPressureLingers = absl::Minutes(5);
constexpr absl::Duration kRetry = absl::Seconds(2);

class Monitor {
 public:
  Monitor(base::Env& env, std::shared_ptr<Host> host, const Config& config, Publish publish)
      : env_(env),
        host_(std::move(host)),
        config_(config),
        publish_(std::move(publish)),
        reservations_(config.reservations),
        query_{.node_name = config.node_name,
               .node_ips = config.node_ips,
               .external_cloud_provider = config.external_cloud_provider} {
    publish_(kMachine, {.pending = true});
    publish_(kAddresses, {.pending = true});
    // Apart, since a name server and a disk each hang in their own time.
    Read();
    Find();
  }

 private:
  void Read() {
    reading_ = base::Compute(
        env_.loop,
        [files = env_.files, host = host_, reservations = reservations_, root = config_.root_dir,
         system = system_] {
          return std::pair(system ? *system : ReadSystemInfo(*files),
                           ReadMachine(*files, *host, reservations, root));
        },
        [this](const std::pair<SystemInfo, absl::StatusOr<MachineReading>>& result) {
          if (result.second.ok()) system_ = result.first;
          OnRead(result.first, result.second);
          reading_ = env_.loop.After(Period(result.second.ok()), [this] { Read(); });
        });
  }

  void OnRead(const SystemInfo& system, const absl::StatusOr<MachineReading>& reading) {
    if (!reading.ok()) {
      return env_.waits.Set(
          kMachine, {.reason = base::Reason("MachineNotRead"),
                     .message = std::string(reading.status().message()),
                     .remedy = "check that /proc is mounted and that --root-dir can be reached"});
    }
    env_.waits.Clear(kMachine);
    Facts facts{.capacity = reading->capacity, .system = system};
    facts.system.swap_bytes = reading->swap_bytes;
    if (!config_.local_storage_capacity_isolation) facts.capacity.erase("ephemeral-storage");
    facts.conditions = {Pressed(reading->short_of_memory, memory_until_)
                            ? Condition{"MemoryPressure", "True", "KubeletHasInsufficientMemory",
                                        "available memory is below the eviction threshold"}
                            : Condition{"MemoryPressure", "False", "KubeletHasSufficientMemory",
                                        "there is enough memory"},
                        Pressed(reading->short_of_disk, disk_until_)
                            ? Condition{"DiskPressure", "True", "KubeletHasDiskPressure",
                                        "free space or inodes are below the eviction threshold"}
                            : Condition{"DiskPressure", "False", "KubeletHasNoDiskPressure",
                                        "there is enough disk space"},
                        Pressed(reading->short_of_pids, pids_until_)
                            ? Condition{"PIDPressure", "True", "KubeletHasInsufficientPID",
                                        "free process IDs are below the eviction threshold"}
                            : Condition{"PIDPressure", "False", "KubeletHasSufficientPID",
                                        "there are enough process IDs"}};
    publish_(kMachine, std::move(facts));
  }

  bool Pressed(bool short_now, std::optional<base::MonoTime>& until) const {
    if (short_now) until = env_.loop.Mono() + kPressureLingers;
    return until && env_.loop.Mono() < *until;
  }

  void Find() {
    finding_ = base::Compute(
        env_.loop,
        [files = env_.files, host = host_, query = query_] {
          return FindAddresses(*files, *host, query);
        },
        [this](const absl::StatusOr<std::vector<Address>>& found) {
          if (found.ok()) {
            query_.previous = *found;
            env_.waits.Clear(kAddresses);
          } else {
            env_.waits.Set(
                kAddresses,
                {.reason = base::Reason("AddressNotFound"),
                 .message = std::string(found.status().message()),
                 .remedy =
                     "bring the network up, or give --node-ip an address that this machine has"});
          }
          publish_(kAddresses,
                   query_.previous.empty() ? Facts() : Facts{.addresses = query_.previous});
          finding_ = env_.loop.After(Period(found.ok()), [this] { Find(); });
        });
  }

  absl::Duration Period(bool succeeded) const {
    return succeeded ? config_.node_status_update_frequency
                     : std::min(kRetry, config_.node_status_update_frequency);
  }

  base::Env& env_;
  const std::shared_ptr<Host> host_;
  const Config& config_;
  const Publish publish_;
  const Reservations reservations_;
  AddressQuery query_;
  std::optional<SystemInfo> system_;
  std::optional<base::MonoTime> memory_until_;
  std::optional<base::MonoTime> disk_until_;
  std::optional<base::MonoTime> pids_until_;
  base::Handle reading_;
  base::Handle finding_;
};

}  // namespace

base::Handle MonitorMachine(base::Env& env, std::shared_ptr<Host> host, const Config& config,
                            Publish publish) {
  return base::Handle::Own(
      std::make_unique<Monitor>(env, std::move(host), config, std::move(publish)));
}

}  // namespace mooring::nodestatus
