#include "kubelet/csi/plugin_watcher.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/env/wait_reasons.h"
#include "base/env/watchdog.h"
#include "base/event/waker.h"
#include "base/util/try.h"
#include "kubelet/csi/plugin_sockets.h"
#include "kubelet/csi/registration.h"

namespace mooring::kubelet {
namespace {

constexpr char kPart[] = "csi-registry";
constexpr absl::Duration kRetryPeriod = absl::Seconds(5);

class PluginWatcher {
 public:
  PluginWatcher(base::Env& env, base::RealLoop& loop, nodestatus::Presence& presence,
                const std::string& root_dir)
      : env_(env),
        loop_(loop),
        presence_(presence),
        registry_(base::JoinPath(root_dir, "plugins_registry")),
        waker_(env_.loop, [this] { Scan(); }),
        registry_watch_(Watch(registry_)) {
    Scan();
  }

 private:
  struct Plugin {
    SocketIdentity identity;
    // This stays while a new socket at the same path registers, so that a restart shows no gap.
    std::optional<nodestatus::CsiDriver> driver;
    bool settled = false;  // Its first registration has succeeded or failed.
    std::unique_ptr<Registration> registration;
  };

  base::Handle Watch(const std::string& directory) {
    return env_.loop.WatchDirectory(directory, [this] { waker_.Soon(); });
  }

  void Scan() {
    scan_again_ = static_cast<bool>(scan_);
    if (scan_again_) return;
    scan_ = base::Compute(
        env_, base::FileOperation("scanning", registry_),
        [registry = registry_] { return FindPluginSockets(registry); },
        [this](const absl::StatusOr<PluginSockets>& found) { OnScanned(found); });
  }

  void OnScanned(const absl::StatusOr<PluginSockets>& found) {
    scan_.Reset();
    if (scan_again_) waker_.Soon();
    if (!found.ok()) {
      env_.waits.Set(
          kPart,
          {.reason = base::Reason("PluginRegistryUnusable"),
           .message = std::string(found.status().message()),
           .remedy = "make " + registry_ +
                     " a directory that this user can read, or pass --enable-csi-plugins=false"});
      return waker_.After(kRetryPeriod);
    }
    env_.waits.Clear(kPart);
    WatchDirectories(found->directories);
    for (auto it = plugins_.begin(); it != plugins_.end();) {
      const bool gone = !found->sockets.contains(it->first);
      if (gone) Withdraw(it->second);
      it = gone ? plugins_.erase(it) : std::next(it);
    }
    for (const auto& [path, identity] : found->sockets) {
      Plugin& plugin = plugins_[path];
      if (!plugin.registration || plugin.identity != identity) Register(path, identity, plugin);
    }
    FinishStartIfAllSettled();
  }

  void WatchDirectories(const std::set<std::string>& directories) {
    std::erase_if(watches_, [&](const auto& watch) { return !directories.contains(watch.first); });
    for (const std::string& directory : directories) {
      if (watches_.contains(directory)) continue;
      watches_[directory] = Watch(directory);
      // A socket may have appeared between the scan and the watch.
      waker_.Soon();
    }
  }

  void Register(const std::string& path, SocketIdentity identity, Plugin& plugin) {
    plugin.identity = identity;
    plugin.registration = std::make_unique<Registration>(
        env_, loop_, path,
        Registration::Callbacks{
            .publish = [this, &plugin](const auto& driver) { return Publish(plugin, driver); },
            .failed =
                [this, &plugin] {
                  Withdraw(plugin);
                  plugin.settled = true;
                  FinishStartIfAllSettled();
                }});
  }

  absl::Status Publish(Plugin& plugin, const nodestatus::CsiDriver& driver) {
    if (plugin.driver && plugin.driver->name != driver.name) Withdraw(plugin);
    MOORING_TRY(presence_.AddCsiDriver(driver));
    if (plugin.driver != driver)
      env_.log.Info("Registered a CSI driver", {{"driver", driver.name}});
    plugin.driver = driver;
    plugin.settled = true;
    FinishStartIfAllSettled();
    return absl::OkStatus();
  }

  void Withdraw(Plugin& plugin) {
    const std::optional<nodestatus::CsiDriver> driver = std::exchange(plugin.driver, std::nullopt);
    if (!driver) return;
    // During an upgrade, two sockets can serve one driver.
    for (const auto& [path, other] : plugins_) {
      const bool same_driver = other.driver && other.driver->name == driver->name;
      if (same_driver && presence_.AddCsiDriver(*other.driver).ok()) return;
    }
    env_.log.Info("Withdrawing a CSI driver", {{"driver", driver->name}});
    presence_.RemoveCsiDriver(driver->name);
  }

  // Drivers from before the start stay published until every socket has had its first answer.
  void FinishStartIfAllSettled() {
    const auto settled = [](const auto& entry) { return entry.second.settled; };
    if (all_settled_ || !std::all_of(plugins_.begin(), plugins_.end(), settled)) return;
    all_settled_ = true;
    presence_.CsiDriversKnown();
  }

  base::Env& env_;
  base::RealLoop& loop_;
  nodestatus::Presence& presence_;
  const std::string registry_;
  std::map<std::string, Plugin> plugins_;  // By the path of the socket.
  bool all_settled_ = false;
  bool scan_again_ = false;
  base::Waker waker_;
  base::Handle registry_watch_;
  std::map<std::string, base::Handle> watches_;
  base::Handle scan_;
};

}  // namespace

base::Handle WatchCsiPlugins(base::Env& env, base::RealLoop& loop, nodestatus::Presence& presence,
                             const std::string& root_dir) {
  return base::Handle::Own(std::make_unique<PluginWatcher>(env, loop, presence, root_dir));
}

}  // namespace mooring::kubelet
