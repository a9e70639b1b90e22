#include "e2e/sim/scenario.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "certmgr/store/pair_store.h"
#include "e2e/sim/invariants.h"
#include "e2e/sim/observer.h"
#include "e2e/sim/world.h"
#include "proto/lease.pb.h"

namespace mooring::sim {
namespace {

constexpr int kStorms = 4;
// A step of the wall clock may take a minute to notice, and recovery 15 s.
constexpr absl::Duration kHealingTime = absl::Seconds(75);
// The longest that the node may hold back on purpose, and the waits that say so.
constexpr absl::Duration kLongestBackOff = absl::Minutes(32);
constexpr const char* kBackOffs[] = {
    "CsrDenied",         "CsrFailed",   "IssuedCertificateUnusable", "NodeDeletedRepeatedly",
    "AddressesFlapping", "WritesUndone"};
constexpr absl::Duration kHungOperation = absl::Minutes(2);
// Nobody restores etcd sooner than this after taking the backup.
constexpr absl::Duration kShortestRestore = absl::Seconds(30);
// Report periods are spread up to this.
constexpr absl::Duration kLongestReportPeriod = absl::Seconds(460);

class Scenario {
 public:
  Scenario(uint64_t seed, bool trace) : world_(seed, trace) {
    world_.options.external_cloud_provider = loop_.OneIn(2);
    world_.controllers.lifetime =
        Pick({absl::Minutes(2), absl::Minutes(20), absl::Hours(1), absl::Hours(8760)});
    world_.SetAddress("192.0.2.10");
    if (loop_.OneIn(3)) {
      world_.options.key_store.clear();
      AddKeyStoreFaults();
    }
    AddProcessFaults();
    AddNetworkFaults();
    AddClusterFaults();
  }

  Outcome Run() {
    try {
      world_.Start();
      for (int i = 0; i < kStorms && invariants_.violations().empty(); ++i) {
        Storm();
        Calm();
      }
    } catch (const std::runtime_error& error) {
      invariants_.Violate(error.what());
    }
    outcome_.simulated = loop_.Mono().since_origin;
    outcome_.violations = invariants_.violations();
    outcome_.digest = invariants_.digest();
    return outcome_;
  }

 private:
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[loop_.Below(choices.size())];
  }

  void Add(std::string name, std::function<void()> fault) {
    faults_.emplace_back(std::move(name), std::move(fault));
  }

  void Crash(bool power_cut) {
    world_.Crash();
    if (power_cut) world_.disk->PowerCut(Pick({SimDisk::Loss::kAll, SimDisk::Loss::kRandom}));
    world_.disk->Resume();
    invariants_.CheckDisk();
    if (loop_.OneIn(4)) ++world_.port;
    restart_ = loop_.After(Pick({absl::ZeroDuration(), absl::Seconds(1), absl::Seconds(70)}),
                           [this] { world_.Start(); });
  }

  void Rotate() {
    kubelet::Member* member = world_.member();
    if (member == nullptr) return;
    (loop_.OneIn(2) ? member->client_keeper() : *member->serving_keeper()).Rotate().IgnoreError();
  }

  void AddProcessFaults() {
    Add("crash", [this] { Crash(false); });
    Add("power cut", [this] { Crash(true); });
    Add("crash while storing", [this] {
      world_.disk->HaltAfter(static_cast<int>(loop_.Below(20)), [this] {
        restart_ = loop_.After(absl::ZeroDuration(), [this] { Crash(!loop_.OneIn(3)); });
      });
      Rotate();
    });
    Add("forced rotation", [this] { Rotate(); });
    Add("full or failing disk", [this] {
      invariants_.ExcuseLostKeys();
      if (loop_.OneIn(3)) return world_.disk->set_failing(true);
      world_.disk->set_full(true);
    });
    Add("damaged pair", [this] {
      const std::string link =
          world_.CurrentFile(Pick({certmgr::kClientPrefix, certmgr::kServingPrefix}));
      const auto target = world_.disk->contents().ReadLink(link);
      if (!target.ok()) return;
      invariants_.ExcuseLostPairs();
      const std::string text = world_.disk->contents().Read(link).value_or("");
      world_.disk->Put(base::JoinPath(world_.options.cert_dir, *target),
                       text.substr(0, loop_.Below(400)));
      Crash(false);
    });
    Add("hung disk", [this] {
      invariants_.ExcuseLostKeys();
      disk_hung_ = true;
      loop_.set_offload_time(kHungOperation);
    });
    Add("certificate directory emptied", [this] {
      invariants_.ExcuseLostKeys();
      invariants_.ExcuseLostPairs();
      const std::string& directory = world_.options.cert_dir;
      for (const std::string& name :
           world_.disk->contents().List(directory).value_or(std::vector<std::string>())) {
        world_.disk->Erase(base::JoinPath(directory, name));
      }
    });
    Add("damaged kubeconfig", [this] {
      const auto text = world_.disk->contents().Read(world_.options.kubeconfig);
      if (!text.ok() || good_kubeconfig_) return;
      good_kubeconfig_ = *text;
      world_.disk->Put(world_.options.kubeconfig, "clusters: [");
    });
    Add("clock step", [this] {
      loop_.StepWall(Pick({absl::Seconds(30), absl::Hours(1), absl::Hours(20000)}) * Pick({-1, 1}));
    });
    Add("suspend", [this] {
      loop_.Suspend(world_.controllers.lifetime * Pick({0.5, 0.9, 3.0}));
      world_.network.Stall();
    });
  }

  void AddKeyStoreFaults() {
    // Each is added three times, since only a third of the nodes have a token.
    for (int i = 0; i < 3; ++i) {
      Add("token unplugged", [this] {
        invariants_.ExcuseLostKeys();
        world_.token->absent = true;
        if (loop_.OneIn(2)) world_.network.Cut();
      });
      Add("token cleared", [this] {
        invariants_.ExcuseLostKeys();
        world_.token->Clear();
        world_.network.Cut();
      });
      Add("key store changed", [this] {
        invariants_.ExcuseLostKeys();
        world_.options.key_store = world_.options.key_store.empty() ? "file" : "";
        Crash(false);
      });
    }
  }

  void AddNetworkFaults() {
    SimNetwork& network = world_.network;
    Add("outage", [&network] {
      network.faults.refusing = true;
      network.Cut();
    });
    Add("partition", [&network] {
      network.faults.silent = true;
      network.Stall();
    });
    Add("stalled connection", [&network] { network.Stall(); });
    Add("lost replies",
        [this, &network] { network.faults.lost_reply_percent = Pick({20, 50, 100}); });
    for (const int status : {401, 403, 409, 429, 500}) {
      Add(absl::StrCat("HTTP ", status), [this, &network, status] {
        network.faults.error = status;
        network.faults.error_percent = Pick({10, 50, 100});
      });
    }
    Add("HTTP 410", [this, &network] {
      world_.server.Compact();
      network.Cut();
    });
    Add("stale watches", [this, &network] {
      network.faults.watch_lag = Pick({absl::Seconds(2), absl::Seconds(30)});
    });
    Add("CA replaced", [this] { world_.ReplaceCa(); });
    Add("slow link", [this, &network] {
      network.faults.round_trip = Pick({absl::Milliseconds(300), absl::Seconds(3)});
      network.faults.bytes_per_second = Pick({2'000, 20'000});
    });
    Add("hung requests", [this, &network] {
      network.faults.hung_path = Pick({"/leases", "/status", "/nodes", "/csinodes",
                                       "/certificatesigningrequests", "watch=true", "/version"});
    });
    Add("hung look-ups", [&network] {
      network.faults.hung_lookups = true;
      network.Cut();
    });
    Add("nonsense replies",
        [this, &network] { network.faults.nonsense_percent = Pick({20, 100}); });
    Add("two streams, or HTTP/1.1", [this, &network] {
      network.faults.max_streams = 2;
      network.faults.http1 = loop_.OneIn(2);
      network.Cut();
    });
    Add("bootstrap token revoked", [&network] { network.token_valid = false; });
  }

  void AddClusterFaults() {
    using enum Controllers::Approver;
    Add("slow approver", [this] {
      world_.controllers.approver = kAbsent;
      Rotate();
    });
    Add("denying approver", [this] { world_.controllers.approver = Pick({kDenying, kGarbling}); });
    Add("slow cloud provider", [this] { world_.controllers.cloud_running = false; });
    Add("address change",
        [this] { world_.SetAddress(absl::StrCat("192.0.2.", 10 + loop_.Below(3))); });
    Add("Node deleted", [this] {
      invariants_.ExcuseLateNews();
      world_.server.Erase(kube::kNodes, kNodeName);
    });
    Add("Lease or CSINode deleted",
        [this] { world_.server.Erase(Pick({kube::kLeases, kube::kCsiNodes}), kNodeName); });
    Add("Lease edited", [this] {
      world_.server.Edit<api::Lease>(kube::kLeases, kNodeName, [](api::Lease& lease) {
        lease.mutable_metadata()->clear_owner_references();
      });
    });
    Add("etcd restored", [this] {
      if (loop_.Mono() < snapshot_time_ + kShortestRestore) return;
      invariants_.ExcuseLateNews();
      invariants_.ExcuseLostKeys();
      world_.server.Restore(snapshot_);
      invariants_.NoteRestore();
      world_.controllers.NoteRestore();
    });
    Add("label stripped", [this] { world_.controllers.stripped_label = "kubernetes.io/os"; });
    Add("second machine with the same name", [this] { world_.controllers.twin_running = true; });
    Add("CSRs deleted", [this] {
      for (const std::string& name : world_.server.Names(kube::kCsrs))
        world_.server.Erase(kube::kCsrs, name);
    });
    Add("taint or foreign field changed", [this] {
      world_.server.Edit<api::Node>(kube::kNodes, kNodeName, [this](api::Node& node) {
        const std::string key = absl::StrCat(kForeign, "k", loop_.Below(1000));
        (*node.mutable_metadata()->mutable_labels())[key] = "label";
        (*node.mutable_metadata()->mutable_annotations())[key] = "annotation";
        (*node.mutable_status()->mutable_capacity())[key].set_text("1");
        node.mutable_spec()->add_taints()->set_key(key);
        node.mutable_status()->add_conditions()->set_type(key);
      });
    });
  }

  // A storm lasts at most five minutes, which the excuses outlast.
  void Storm() {
    observer_.Resume();
    for (uint64_t left = 1 + loop_.Below(6); left > 0; --left) {
      const auto& [name, fault] = faults_[loop_.Below(faults_.size())];
      world_.Trace("FAULT " + name);
      ++outcome_.faults[name];
      fault();
      loop_.RunFor(
          loop_.Between({}, Pick({absl::Milliseconds(200), absl::Seconds(3), absl::Seconds(30)})));
    }
    // Half of the storms last long enough for a failure to need a wait.
    if (loop_.OneIn(2)) loop_.RunFor(loop_.Between(Observer::kSilenceLimit, absl::Minutes(2)));
  }

  void Calm() {
    world_.Trace("CALM");
    if (!std::exchange(world_.controllers.twin_running, false) &&
        world_.Waiting("DuplicateNodeName"))
      invariants_.Violate("it reports a second machine that does not exist");
    if (good_kubeconfig_) world_.disk->Put(world_.options.kubeconfig, *good_kubeconfig_);
    good_kubeconfig_.reset();
    world_.network.faults = {};
    world_.network.token_valid = true;
    world_.token->absent = false;
    world_.controllers.approver = Controllers::Approver::kPrompt;
    world_.controllers.cloud_running = true;
    world_.disk->set_full(false);
    world_.disk->set_failing(false);
    world_.controllers.stripped_label.clear();
    // A wrong clock is no obstacle to health, so it sometimes stays wrong.
    if (!loop_.OneIn(3)) loop_.StepWall(loop_.TrueNow() - loop_.Now());
    // Operations that have begun to hang end in their own time.
    const bool disk_was_hung = std::exchange(disk_hung_, false);
    loop_.set_offload_time(World::kOffloadTime);
    if (disk_was_hung) loop_.RunFor(kHungOperation);
    if (world_.disk->halted()) Crash(false);
    world_.disk->Resume();
    restart_.Reset();
    world_.Start();

    // A fault may take a while to show, so an early look proves nothing.
    loop_.RunFor(kHealingTime - absl::Seconds(15));
    const base::MonoTime deadline = loop_.Mono() + kLongestBackOff;
    std::string left;
    // The end of one back-off may bring another into view.
    do {
      while (BackingOff() && loop_.Mono() < deadline) loop_.RunFor(absl::Seconds(1));
      left = world_.Heal(absl::Seconds(15));
    } while (BackingOff() && loop_.Mono() < deadline);
    if (!left.empty()) return invariants_.Violate("it has not healed: " + left);
    loop_.RunFor(absl::Seconds(1));
    invariants_.CheckSettled();
    observer_.Pause();
    if (loop_.OneIn(2)) {
      snapshot_ = world_.server.TakeSnapshot();
      snapshot_time_ = loop_.Mono();
    }

    const absl::Duration rest = Pick({absl::ZeroDuration(), absl::Minutes(10), absl::Minutes(50)});
    for (const base::MonoTime end = loop_.Mono() + rest; loop_.Mono() < end;) {
      loop_.RunFor(absl::Seconds(20));
      if (const std::string failure = world_.FirstFailure(); !failure.empty())
        return invariants_.Violate("with no fault, " + failure);
    }
    if (rest > kLongestReportPeriod &&
        !world_.server.Find<api::AnyObject>(kube::kCsiNodes, kNodeName))
      invariants_.Violate("the CSINode stays gone");
  }

  bool BackingOff() const {
    return std::ranges::any_of(kBackOffs,
                               [this](const char* reason) { return world_.Waiting(reason); });
  }

  World world_;
  SimLoop& loop_ = world_.loop;
  Invariants invariants_{world_};
  Observer observer_{world_, [this](const std::string& what) { invariants_.Violate(what); }};
  ModelServer::Snapshot snapshot_ = world_.server.TakeSnapshot();
  base::MonoTime snapshot_time_;
  std::vector<std::pair<std::string, std::function<void()>>> faults_;
  bool disk_hung_ = false;
  std::optional<std::string> good_kubeconfig_;  // Set while the one on the disk is damaged.
  Outcome outcome_;
  base::Handle restart_;
};

}  // namespace

Outcome RunScenario(uint64_t seed, bool trace) { return Scenario(seed, trace).Run(); }

}  // namespace mooring::sim
