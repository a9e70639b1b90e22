#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/event/testing/sim_loop.h"
#include "base/fs/testing/sim_disk.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nodestatus/machine/machine_monitor.h"
#include "nodestatus/machine/testing/fake_host.h"

namespace mooring::nodestatus {
namespace {

using testing::HasSubstr;

// A loop and a host on which one kind of system call does not return until `hanging` is cleared.
class HangingMachine final : public base::Loop, public Host {
 public:
  absl::Time Now() const override { return loop.Now(); }
  base::MonoTime Mono() const override { return loop.Mono(); }
  void Post(std::function<void()> task) override { loop.Post(std::move(task)); }
  base::Handle After(absl::Duration delay, std::function<void()> task) override {
    return loop.After(delay, std::move(task));
  }
  base::Handle WatchDirectory(const std::string&, std::function<void()>) override { return {}; }
  uint64_t Random() override { return loop.Random(); }
  base::Handle Offload(std::function<void()> work, std::function<void()> done) override {
    auto timer = std::make_unique<base::Handle>();
    Attempt(*timer, absl::ZeroDuration(), std::move(work), std::move(done));
    return base::Handle::Own(std::move(timer));
  }

  int CpuCount() override { return Call("CpuCount").CpuCount(); }
  absl::StatusOr<std::vector<InterfaceAddress>> Interfaces() override {
    return Call("Interfaces").Interfaces();
  }
  absl::StatusOr<std::vector<DefaultRoute>> DefaultRoutes() override {
    return Call("DefaultRoutes").DefaultRoutes();
  }
  absl::StatusOr<std::vector<base::IpAddress>> LookUp(const std::string& name) override {
    return Call("LookUp").LookUp(name);
  }
  absl::StatusOr<DiskUsage> Disk(const std::string& path) override {
    return Call("Disk").Disk(path);
  }

  sim::SimLoop loop;
  sim::FakeHost host;
  std::string hanging;

 private:
  Host& Call(const std::string& name) {
    if (name == hanging) hung_ = true;
    return host;
  }
  // Work that made the hanging call is run again each second, and `done` is withheld meanwhile.
  void Attempt(base::Handle& timer, absl::Duration delay, std::function<void()> work,
               std::function<void()> done) {
    timer = loop.After(delay, [this, &timer, work = std::move(work), done = std::move(done)] {
      hung_ = false;
      work();
      if (hung_) return Attempt(timer, absl::Seconds(1), work, done);
      done();
    });
  }

  bool hung_ = false;
};

class MachineMonitor : public testing::Test {
 protected:
  void Start() {
    sim::PutHostFiles(*disk_);
    monitor_ = MonitorMachine(
        env_, machine_, config_,
        [this](const std::string& source, Facts facts) { facts_[source] = std::move(facts); });
  }
  void Run(int seconds) { machine_->loop.RunFor(absl::Seconds(seconds)); }
  std::string Waits() const {
    std::string text;
    for (const Wait& wait : env_.waits.List()) text += wait.reason + ": " + wait.message + "\n";
    return text;
  }
  std::string Ip() {
    const auto& addresses = facts_["addresses"].addresses;
    return addresses ? addresses->front().address : "";
  }

  const std::shared_ptr<HangingMachine> machine_ = std::make_shared<HangingMachine>();
  sim::FakeHost& host_ = machine_->host;
  const std::shared_ptr<sim::SimDisk> disk_ = std::make_shared<sim::SimDisk>(machine_->loop);
  base::Env env_{*machine_, disk_, nullptr, {}};
  const Config config_{.node_name = "n", .root_dir = "/var/lib/kubelet"};
  std::map<std::string, Facts> facts_;
  base::Handle monitor_;
};

TEST_F(MachineMonitor, AHungDiskIsNamedAndDelaysNothingElse) {
  machine_->hanging = "Disk";
  Start();
  Run(1);
  EXPECT_EQ(facts_["machine"].capacity["cpu"], "4");
  EXPECT_EQ(facts_["machine"].system.os_image, "Simulated Linux");
  EXPECT_EQ(Ip(), "192.0.2.10");
  host_.cpus = 8;
  Run(11);
  EXPECT_EQ(facts_["machine"].capacity["cpu"], "8");
  EXPECT_THAT(Waits(),
              HasSubstr("OperationOverdue: measuring the file system of /var/lib/kubelet"));
  machine_->hanging = "";
  Run(2);
  EXPECT_EQ(Waits(), "");
  EXPECT_FALSE(facts_["machine"].pending);
}

TEST_F(MachineMonitor, AHungResolverIsNamedAndTheDefaultRouteIsUsedMeanwhile) {
  machine_->hanging = "LookUp";
  Start();
  Run(1);
  EXPECT_FALSE(facts_["machine"].pending);
  Run(25);
  EXPECT_THAT(Waits(), HasSubstr("looking up the node's name n"));
  EXPECT_EQ(Ip(), "192.0.2.10");
  host_.SetAddresses({"192.0.2.11"});
  Run(16);
  EXPECT_EQ(Ip(), "192.0.2.11");
}

TEST_F(MachineMonitor, HungNetlinkIsNamedAndTheLastAddressStays) {
  Start();
  Run(1);
  machine_->hanging = "Interfaces";
  Run(21);
  EXPECT_THAT(Waits(), HasSubstr("listing the network interfaces"));
  EXPECT_EQ(Ip(), "192.0.2.10");
}

TEST_F(MachineMonitor, TheAddressSurvivesANewBridgeAndAResolverOutage) {
  host_.SetAddresses({"192.0.2.10", "10.99.0.2"});
  host_.dns["n"] = {*base::IpAddress::Parse("10.99.0.2"), *base::IpAddress::Parse("10.42.0.1")};
  Start();
  Run(1);
  EXPECT_EQ(Ip(), "10.99.0.2");
  host_.SetAddresses({"10.42.0.1", "192.0.2.10", "10.99.0.2"});
  Run(60);
  EXPECT_EQ(Ip(), "10.99.0.2");
  host_.resolver_down = true;
  Run(60);
  EXPECT_EQ(Ip(), "10.99.0.2");
  EXPECT_EQ(Waits(), "");
}

TEST_F(MachineMonitor, AFailingDiskIsNamedAndTheLastReadingStays) {
  Start();
  Run(1);
  host_.disk = absl::InternalError("/var/lib/kubelet: Stale file handle");
  Run(11);
  EXPECT_THAT(Waits(), HasSubstr("MachineNotRead: /var/lib/kubelet: Stale file handle"));
  EXPECT_EQ(facts_["machine"].capacity["ephemeral-storage"], "100Gi");
}

}  // namespace
}  // namespace mooring::nodestatus
