#include "kubelet/fleet/fleet.h"

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/fs/absolute_path.h"
#include "base/fs/locked_directory.h"
#include "base/fs/memory_files.h"
#include "base/net/ip.h"
#include "base/thread/watched.h"
#include "base/util/try.h"
#include "kube/api/api.h"
#include "kube/informer/list.h"
#include "kubelet/config/complete.h"
#include "kubelet/core/member.h"
#include "kubelet/group.h"
#include "mooring/agent.h"

namespace mooring::fleet {
namespace {

constexpr int kMaxNodes = 1'000'000;

int64_t ResidentBytes() {
  const std::string statm = base::RealFiles()->Read("/proc/self/statm").value_or("");
  const std::vector<absl::string_view> fields = absl::StrSplit(statm, ' ');
  int64_t pages = 0;
  return fields.size() > 1 && absl::SimpleAtoi(fields[1], &pages) ? pages * getpagesize() : 0;
}

absl::Duration CpuTime() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return absl::DurationFromTimespec(time);
}

absl::Status RaiseFileLimit(int nodes) {
  // A node has a second connection while it bootstraps or rotates.
  const rlim_t needed = rlim_t{2} * nodes + 64;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  if (limit.rlim_max >= needed && setrlimit(RLIMIT_NOFILE, &limit) == 0) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      nodes, " nodes need ", needed, " open files, and the hard limit is ", limit.rlim_max,
      "; raise it with `ulimit -Hn ", needed, "` as root, or LimitNOFILE in systemd"));
}

// Returns a file system in memory that has the kubeconfig and the files that it names.
absl::StatusOr<std::shared_ptr<base::Files>> CopyBootstrapFiles(const std::string& path) {
  const std::shared_ptr<base::Files> files = base::RealFiles();
  MOORING_ASSIGN(const kube::Kubeconfig config, kube::LoadKubeconfig(*files, path));
  auto memory = std::make_shared<base::MemoryFiles>();
  for (const std::string& file : {path, config.cluster.ca_file, config.user.certificate_file,
                                  config.user.key_file, config.user.token_file}) {
    if (file.empty()) continue;
    MOORING_ASSIGN(const std::string content, files->Read(file));
    MOORING_TRY(memory->Put(file, content));
  }
  return memory;
}

std::string AddressAfter(const base::IpAddress& first, uint32_t count) {
  std::string bytes = first.bytes();
  for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte, count >>= 8) {
    count += static_cast<uint8_t>(*byte);
    *byte = static_cast<char>(count);
  }
  return base::IpAddress::FromBytes(bytes).value_or(first).ToString();
}

kubelet::Options OptionsFor(const Settings& settings, int index) {
  const std::string name = absl::StrCat(settings.name_prefix, "-", index);
  return {.node_name = name,
          .bootstrap_kubeconfig = settings.bootstrap_kubeconfig,
          .root_dir =
              base::JoinPath(settings.state_dir.empty() ? "/in-memory" : settings.state_dir, name),
          .server_tls_bootstrap = settings.serving_certificates,
          .node_labels = {{kFleetKey, settings.name_prefix}},
          .register_with_taints = {{kFleetKey, settings.name_prefix, "NoSchedule"}},
          .inspect_host = false,
          .enable_server = false,
          .healthz_port = 0,
          .enable_csi_plugins = false,
          .enable_control_api = false,
          .verbosity = settings.verbosity};
}

class RunningFleet final : public Fleet {
 public:
  struct Inputs {
    base::IpAddress first_ip;
    std::shared_ptr<base::Files> files;
    std::unique_ptr<base::LockedDirectory> state_dir;  // Null if the nodes' files are in memory.
  };

  RunningFleet(Settings settings, Inputs inputs)
      : settings_(std::move(settings)), inputs_(std::move(inputs)) {}

  absl::Status Begin(LogSink log) {
    MOORING_ASSIGN(group_, kubelet::Group::ForManyAgents(
                               std::move(log), {.files = inputs_.files,
                                                .watch_directories = inputs_.state_dir != nullptr,
                                                .index_headers = false,
                                                .observe = [this](kubelet::Member& member) {
                                                  return Follow(member);
                                                }}));
    loop_ = &group_->loop();
    start_ = loop_->Mono();
    rss_at_start_ = ResidentBytes();
    loop_->Run([this] { StartNext(0); });
    return absl::OkStatus();
  }

  ~RunningFleet() override {
    if (loop_ != nullptr) loop_->Run([this] { next_start_.Reset(); });
    agents_.clear();
  }

  Tally Count() override {
    Tally tally;
    loop_->Run([&] {
      tally = tally_;
      for (const Node& node : nodes_) Count(node, tally);
      if (all_ready_) {
        tally.held = loop_->Mono() - all_ready_->first;
        tally.cpu_while_held = CpuTime() - all_ready_->second;
      }
    });
    tally.wanted = settings_.nodes;
    tally.elapsed = loop_->Mono() - start_;
    tally.added_rss_bytes = ResidentBytes() - rss_at_start_;
    tally.cpu = CpuTime();
    return tally;
  }

 private:
  struct Node {
    kubelet::Member& member;
    base::MonoTime start;
    std::array<bool, kPhases.size()> reached{};
    std::optional<absl::Time> heartbeat;
  };

  void StartNext(int index) {
    if (const absl::Status status = StartAgent(index); !status.ok())
      ++tally_.errors[absl::StrCat("start: ", status.message())];
    if (index + 1 == settings_.nodes) return;
    next_start_ = loop_->After(start_ + absl::Seconds((index + 1) / settings_.rate) - loop_->Mono(),
                               [this, index] { StartNext(index + 1); });
  }

  // These Agents have no ports and lock no directory, so starting one does not block the loop.
  absl::Status StartAgent(int index) {
    kubelet::Options options = OptionsFor(settings_, index);
    options.group = group_;
    lease_duration_ = options.node_lease_duration;
    const Facts facts{
        .capacity = {{"cpu", "8"}, {"memory", "32Gi"}, {"ephemeral-storage", "100Gi"}},
        .addresses = {{{"InternalIP", AddressAfter(inputs_.first_ip, index)},
                       {"Hostname", absl::AsciiStrToLower(options.node_name)}}}};
    MOORING_ASSIGN(std::unique_ptr<kubelet::Agent> created,
                   kubelet::Agent::Create(std::move(options)));
    kubelet::Agent& agent = *agents_.emplace_back(std::move(created));
    MOORING_TRY(agent.SetFacts("fleet", facts));
    return agent.Start();
  }

  base::Handle Follow(kubelet::Member& member) {
    Node& node = nodes_.emplace_back(Node{member, loop_->Mono()});
    return member.Subscribe([this, &node] { Observe(node); });
  }

  void Observe(Node& node) {
    const nodestatus::Presence::State state = node.member.presence().state();
    const certmgr::Keeper* serving = node.member.serving_keeper();
    const std::array<bool, kPhases.size()> reached = {
        node.member.client_keeper().slot().pair() != nullptr, state.last_report.has_value(),
        state.last_heartbeat.has_value(), state.ready,
        serving != nullptr && serving->slot().pair() != nullptr};
    for (size_t i = 0; i < reached.size(); ++i) {
      if (!reached[i] || node.reached[i]) continue;
      node.reached[i] = true;
      tally_.joins[i].Add(loop_->Mono() - node.start);
      if (kPhases[i] == absl::string_view("ready") && tally_.joins[i].count() == settings_.nodes)
        all_ready_ = {loop_->Mono(), CpuTime()};
    }
    const std::optional<absl::Time> last = std::exchange(node.heartbeat, state.last_heartbeat);
    if (!last || !node.heartbeat || last == node.heartbeat) return;
    tally_.heartbeat_gaps.Add(*node.heartbeat - *last);
    if (loop_->Now() - *last > lease_duration_) ++tally_.lapsed_leases;
  }

  void Count(const Node& node, Tally& tally) const {
    ++tally.started;
    if (node.member.presence().state().ready) ++tally.ready;
    if (node.heartbeat && loop_->Now() - *node.heartbeat > lease_duration_) ++tally.lapsed_leases;
    for (const Wait& wait : node.member.env().waits.List()) ++tally.waits[wait.reason];
    for (const auto& [request, count] : node.member.client().counts()) {
      const auto& [method, status] = request;
      if (status / 100 == 2 || (method == "GET" && status == 404)) continue;
      tally.errors[absl::StrCat(method, " ", status == 0 ? "unanswered" : absl::StrCat(status))] +=
          static_cast<int64_t>(count);
    }
  }

  const Settings settings_;
  const Inputs inputs_;
  std::shared_ptr<kubelet::Group> group_;
  base::RealLoop* loop_ = nullptr;
  base::MonoTime start_;
  int64_t rss_at_start_ = 0;
  // These are used on the loop.
  std::vector<std::unique_ptr<kubelet::Agent>> agents_;
  std::deque<Node> nodes_;
  absl::Duration lease_duration_;
  Tally tally_;
  // When all nodes were first Ready, and the CPU time that had been used by then.
  std::optional<std::pair<base::MonoTime, absl::Duration>> all_ready_;
  base::Handle next_start_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Fleet>> Fleet::Start(const Settings& settings, LogSink log) {
  if (settings.nodes < 1 || settings.nodes > kMaxNodes)
    return absl::InvalidArgumentError(absl::StrCat("--nodes must be from 1 to ", kMaxNodes));
  if (!(settings.rate > 0)) return absl::InvalidArgumentError("--rate must be above zero");
  if (settings.bootstrap_kubeconfig.empty())
    return absl::InvalidArgumentError("--bootstrap-kubeconfig is needed");
  const auto first_ip = base::IpAddress::Parse(settings.first_ip);
  if (!first_ip) return absl::InvalidArgumentError("--first-ip must be an IP address");
  const absl::StatusOr<kubelet::Options> last =
      kubelet::Complete(OptionsFor(settings, settings.nodes - 1));
  const absl::Status named = last.ok() ? kubelet::ParseNodeConfig(*last).status() : last.status();
  if (!named.ok()) return base::Within("--name-prefix", named);
  MOORING_TRY(RaiseFileLimit(settings.nodes));
  RunningFleet::Inputs inputs{.first_ip = *first_ip};
  MOORING_ASSIGN(inputs.files,
                 CopyBootstrapFiles(base::AbsolutePath(settings.bootstrap_kubeconfig)));
  if (!settings.state_dir.empty()) {
    inputs.state_dir =
        std::make_unique<base::LockedDirectory>(base::AbsolutePath(settings.state_dir), 0700);
    MOORING_TRY(inputs.state_dir->Lock());
    inputs.files = inputs.state_dir->files();
  }
  auto fleet = std::make_unique<RunningFleet>(settings, std::move(inputs));
  MOORING_TRY(fleet->Begin(std::move(log)));
  return fleet;
}

absl::StatusOr<int> RemoveNodes(kube::Session& admin, const std::string& name_prefix) {
  std::vector<std::string> names;
  const auto collect = [&names](absl::string_view object) {
    // A Node that existed before the fleet may have got the label, but never the taint.
    api::Node node;
    if (node.ParseFromArray(object.data(), static_cast<int>(object.size())) &&
        kube::HasTaint(node, kFleetKey)) {
      names.push_back(node.metadata().name());
    }
  };
  base::Watched<std::optional<absl::Status>> listed;
  admin.Keep([&] {
    return kube::List(
        admin.loop(), admin.client(),
        {.resource = kube::kNodes, .label_selector = absl::StrCat(kFleetKey, "=", name_prefix)},
        {.object = collect,
         .done = [&listed](absl::Status status) { listed.Set(std::move(status)); }});
  });
  const auto has_ended = [](const auto& status) { return status.has_value(); };
  MOORING_TRY(listed.Await(has_ended, absl::InfiniteDuration()).value_or(absl::OkStatus()));
  for (const std::string& name : names) {
    const absl::Status deleted = admin.Call(kube::Delete(kube::kNodes, name)).status();
    if (!absl::IsNotFound(deleted)) MOORING_TRY(deleted);
  }
  return static_cast<int>(names.size());
}

}  // namespace mooring::fleet
