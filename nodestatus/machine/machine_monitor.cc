#include "nodestatus/machine/machine_monitor.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/env/wait_reasons.h"
#include "base/env/watchdog.h"
#include "base/event/waker.h"
#include "nodestatus/machine/addresses.h"
#include "nodestatus/machine/machine.h"

namespace mooring::nodestatus {
namespace {

constexpr char kMachine[] = "machine";
constexpr char kDisk[] = "disk";
constexpr char kAddresses[] = "addresses";
constexpr absl::Duration kRetry = absl::Seconds(2);
// Ready does not need the system's description, so the first report waits only briefly for it.
constexpr absl::Duration kSystemInfoLimit = absl::Seconds(2);
// How long the first choice of an address waits for the resolver. It outlasts the resolver's usual
// timeouts, and ends within the sources' grace period.
constexpr absl::Duration kLookUpLimit = absl::Seconds(25);

absl::Duration UntilNextPoll(const base::Loop& loop, const Config& config, bool succeeded) {
  return succeeded ? base::UntilNextTick(loop, config.node_status_update_frequency)
                   : std::min(kRetry, config.node_status_update_frequency);
}

// Pressure ends only after five minutes without a shortage, so that its taint does not flap.
class Pressure {
 public:
  void Update(bool shortage, base::MonoTime now) {
    if (shortage) until_ = now + absl::Minutes(5);
    active_ = now < until_;
  }
  bool active() const { return active_; }

 private:
  base::MonoTime until_{-absl::InfiniteDuration()};
  bool active_ = false;
};

class ResourceMonitor {
 public:
  ResourceMonitor(base::Env& env, std::shared_ptr<Host> host, const Config& config, Publish publish)
      : env_(env), host_(std::move(host)), config_(config), publish_(std::move(publish)) {
    PublishFacts();
    system_limit_ = env_.loop.After(kSystemInfoLimit, [this] { OnSystemInfo({}); });
    system_read_ = base::Compute(
        env_,
        {.what = "reading the machine ID, the system UUID and /etc/os-release",
         .remedy = "check that /etc, /sys and the files of --machine-id-file and --boot-id-file "
                   "can be read (cat /etc/machine-id /etc/os-release)"},
        [files = env_.files, machine = config_.machine_id_files, boot = config_.boot_id_files] {
          return ReadSystemInfo(*files, machine, boot);
        },
        [this](SystemInfo system) { OnSystemInfo(std::move(system)); });
    PollMachine();
    PollDisk();
  }

 private:
  void OnSystemInfo(SystemInfo system) {
    system_ = std::move(system);
    system_limit_.Reset();
    PublishFacts();
  }

  void PollMachine() {
    static constexpr char kRemedy[] = "check that /proc and /sys are mounted (cat /proc/meminfo)";
    machine_poll_ = base::Compute(
        env_, {.what = "reading the memory and the CPUs from /proc and /sys", .remedy = kRemedy},
        [files = env_.files, host = host_, reservations = config_.reservations] {
          return ReadMachine(*files, *host, reservations);
        },
        [this](const absl::StatusOr<MachineReading>& reading) {
          if (reading.ok()) {
            machine_ = *reading;
            memory_pressure_.Update(reading->short_of_memory, env_.loop.Mono());
            pid_pressure_.Update(reading->short_of_pids, env_.loop.Mono());
          }
          OnReading(kMachine, reading.status(), kRemedy);
          machine_poll_ = env_.loop.After(UntilNextPoll(env_.loop, config_, reading.ok()),
                                          [this] { PollMachine(); });
        });
  }

  void PollDisk() {
    const std::string remedy =
        "check that the file system of --root-dir answers (df " + config_.root_dir + ")";
    disk_poll_ = base::Compute(
        env_, {.what = "measuring the file system of " + config_.root_dir, .remedy = remedy},
        [host = host_, reservations = config_.reservations, root = config_.root_dir] {
          return ReadDisk(*host, reservations, root);
        },
        [this, remedy](const absl::StatusOr<DiskReading>& reading) {
          if (reading.ok()) {
            disk_ = *reading;
            disk_pressure_.Update(reading->short_of_space, env_.loop.Mono());
          }
          OnReading(kDisk, reading.status(), remedy);
          disk_poll_ = env_.loop.After(UntilNextPoll(env_.loop, config_, reading.ok()),
                                       [this] { PollDisk(); });
        });
  }

  void OnReading(const char* part, const absl::Status& status, const std::string& remedy) {
    if (status.ok()) {
      env_.waits.Clear(part);
      return PublishFacts();
    }
    env_.waits.Set(part, {.reason = base::Reason("MachineNotRead"),
                          .message = std::string(status.message()),
                          .remedy = remedy});
  }

  void PublishFacts() {
    Facts facts{.pending = !system_ || !machine_ || !disk_,
                .system = system_.value_or(SystemInfo())};
    if (machine_) {
      facts.capacity = machine_->capacity;
      facts.system.swap_bytes = machine_->swap_bytes;
      facts.conditions.push_back(
          memory_pressure_.active()
              ? Condition{"MemoryPressure", "True", "KubeletHasInsufficientMemory",
                          "available memory is below the eviction threshold"}
              : Condition{"MemoryPressure", "False", "KubeletHasSufficientMemory",
                          "there is enough memory"});
    }
    if (disk_) {
      if (config_.local_storage_capacity_isolation)
        facts.capacity["ephemeral-storage"] = disk_->capacity;
      facts.conditions.push_back(
          disk_pressure_.active()
              ? Condition{"DiskPressure", "True", "KubeletHasDiskPressure",
                          "free space or inodes are below the eviction threshold"}
              : Condition{"DiskPressure", "False", "KubeletHasNoDiskPressure",
                          "there is enough disk space"});
    }
    if (machine_) {
      facts.conditions.push_back(
          pid_pressure_.active() ? Condition{"PIDPressure", "True", "KubeletHasInsufficientPID",
                                             "free process IDs are below the eviction threshold"}
                                 : Condition{"PIDPressure", "False", "KubeletHasSufficientPID",
                                             "there are enough process IDs"});
    }
    publish_(kMachine, std::move(facts));
  }

  base::Env& env_;
  const std::shared_ptr<Host> host_;
  const Config& config_;
  const Publish publish_;
  std::optional<SystemInfo> system_;
  std::optional<MachineReading> machine_;
  std::optional<DiskReading> disk_;
  Pressure memory_pressure_;
  Pressure disk_pressure_;
  Pressure pid_pressure_;
  base::Handle system_limit_;
  base::Handle system_read_;
  base::Handle machine_poll_;
  base::Handle disk_poll_;
};

class AddressMonitor {
 public:
  AddressMonitor(base::Env& env, std::shared_ptr<Host> host, const Config& config, Publish publish)
      : env_(env),
        host_(std::move(host)),
        config_(config),
        publish_(std::move(publish)),
        query_{.node_name = config.node_name,
               .node_ips = config.node_ips,
               .external_cloud_provider = config.external_cloud_provider,
               .look_up_problem = "the resolver has not answered"} {
    publish_(kAddresses, {.pending = true});
    if (query_.needs_look_up()) {
      PollResolver();
      network_poll_ = env_.loop.After(kLookUpLimit, [this] { PollNetwork(); });
    } else {
      PollNetwork();
    }
  }

 private:
  void PollResolver() {
    resolver_poll_ = base::Compute(
        env_,
        {.what = "looking up the node's name " + config_.node_name,
         .remedy = "check the resolver (getent ahosts " + config_.node_name +
                   "), or set --node-ip so that no look-up is needed",
         .limit = kLookUpLimit},
        [files = env_.files, host = host_, name = config_.node_name] {
          return LookUpName(*files, *host, name);
        },
        [this](const absl::StatusOr<std::vector<base::IpAddress>>& answer) {
          resolved_.Update(answer);
          query_.resolved = resolved_.addresses();
          query_.look_up_problem = std::string(answer.status().message());
          // At most one reading of the network is ever in flight, in case it hangs.
          if (!reading_network_) PollNetwork();
          resolver_poll_ =
              env_.loop.After(UntilNextPoll(env_.loop, config_, true), [this] { PollResolver(); });
        });
  }

  void PollNetwork() {
    reading_network_ = true;
    network_poll_ = base::Compute(
        env_,
        {.what = "listing the network interfaces and routes",
         .remedy = "check that the kernel answers (ip address; ip route)"},
        [host = host_, query = query_] { return FindAddresses(*host, query); },
        [this](const absl::StatusOr<std::vector<Address>>& found) {
          reading_network_ = false;
          OnFound(found);
          // A look-up normally starts the next reading. This timer matters if that hangs.
          const absl::Duration delay = found.ok() && query_.needs_look_up()
                                           ? config_.node_status_update_frequency * 1.5
                                           : UntilNextPoll(env_.loop, config_, found.ok());
          network_poll_ = env_.loop.After(delay, [this] { PollNetwork(); });
        });
  }

  void OnFound(const absl::StatusOr<std::vector<Address>>& found) {
    if (found.ok()) {
      last_good_ = *found;
      env_.waits.Clear(kAddresses);
    } else {
      env_.waits.Set(kAddresses, {.reason = base::Reason("AddressNotFound"),
                                  .message = std::string(found.status().message()),
                                  .remedy = "bring the network up, or give --node-ip an address "
                                            "that `ip address` lists"});
    }
    publish_(kAddresses, {.addresses = last_good_});
  }

  base::Env& env_;
  const std::shared_ptr<Host> host_;
  const Config& config_;
  const Publish publish_;
  AddressQuery query_;
  ResolvedName resolved_;
  std::optional<std::vector<Address>> last_good_;
  bool reading_network_ = false;
  base::Handle resolver_poll_;
  base::Handle network_poll_;
};

struct Monitors {
  Monitors(base::Env& env, const std::shared_ptr<Host>& host, const Config& config,
           const Publish& publish)
      : resources(env, host, config, publish), addresses(env, host, config, publish) {}

  ResourceMonitor resources;
  AddressMonitor addresses;
};

}  // namespace

base::Handle MonitorMachine(base::Env& env, const std::shared_ptr<Host>& host, const Config& config,
                            const Publish& publish) {
  return base::Handle::Own(std::make_unique<Monitors>(env, host, config, publish));
}

}  // namespace mooring::nodestatus
