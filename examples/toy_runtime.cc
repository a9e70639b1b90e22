// A toy runtime. It runs the first container of each pod as a local process, and serves kubectl's
// logs, exec, attach, cp, port-forward and top. A pod's working directory is ROOT-DIR/toy/UID. It
// holds a log for each run, the last exit code, and a folder for each volume, Secrets included.
//
// IT ISOLATES NOTHING. The image is ignored, and whoever can put a pod on this node runs any
// command as this program's user, with this node's keys within reach.
#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "boost/json/parse.hpp"
#include "boost/json/serialize.hpp"
#include "examples/toy_process.h"
#include "mooring/agent.h"

namespace {

namespace fs = std::filesystem;
namespace json = boost::json;
using mooring::Pod;
using mooring::Stream;

constexpr absl::Duration kPollPeriod = absl::Milliseconds(50);
constexpr int kKilled = 128 + SIGKILL;

void LogIfFailed(const absl::Status& status) {
  if (!status.ok() && !absl::IsCancelled(status)) std::cerr << status.message() << "\n";
}

template <typename T>
T Value(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(std::string(result.status().message()));
  return *std::move(result);
}

// Takes one pod through its life, on a thread of its own. Its methods are safe on any thread.
class Worker {
 public:
  Worker(mooring::PodServices& pods, const Pod& pod, fs::path directory)
      : pods_(pods), pod_(pod), directory_(std::move(directory)) {
    fs::create_directories(directory_);
    while (fs::exists(LogFile(runs_ + 1))) ++runs_;
    thread_ = std::thread([this] { Live(); });
  }
  ~Worker() {
    Stop(/*grace_seconds=*/0, /*deleted=*/false);
    thread_.join();
  }

  void Stop(int64_t grace_seconds, bool deleted) {
    grace_seconds_ = grace_seconds;
    if (deleted) deleted_ = true;
    stopping_ = true;
    stopping_.notify_all();
  }

  bool Is(const mooring::StreamTarget& target) const {
    return target.namespace_name == pod_.namespace_name && target.pod == pod_.name &&
           (target.uid.empty() || target.uid == pod_.uid) &&
           (target.container.empty() || target.container == name_);
  }

  absl::Status Logs(const mooring::LogRequest& request, Stream& stream) {
    if (request.timestamps || request.since)
      return absl::InvalidArgumentError("logs have no times");
    const int run = runs_ - (request.previous ? 1 : 0);
    std::ifstream file(LogFile(run));
    if (!file) return absl::FailedPreconditionError("the container has had no such run");
    std::vector<std::streamoff> lines = {0};
    for (std::string line; request.tail_lines && getline(file, line);) {
      lines.push_back(lines.back() + std::ssize(line) + (file.eof() ? 0 : 1));
    }
    file.clear();
    file.seekg(lines[std::max<int64_t>(0, std::ssize(lines) - 1 - request.tail_lines.value_or(0))]);
    for (bool more = true; more && !stream.Closed();) {
      more = request.follow && run == runs_ && Running();
      std::array<char, 32768> buffer{};
      while (const std::streamsize size = file.rdbuf()->sgetn(buffer.data(), buffer.size())) {
        if (!stream.Write({buffer.data(), static_cast<size_t>(size)})) return absl::OkStatus();
      }
      if (more) absl::SleepFor(kPollPeriod);
    }
    return absl::OkStatus();
  }

  absl::Status Attach(const mooring::ExecRequest& request, Stream& stream) {
    const auto process = Running();
    if (!process) return absl::FailedPreconditionError("the container is not running");
    const std::jthread input([&, end = process->Input()] { LogIfFailed(Relay(stream, {end})); });
    absl::Status status = Logs({.target = request.target, .follow = true, .tail_lines = 0}, stream);
    stream.CloseInput();
    return status;
  }

  absl::StatusOr<int> Exec(const mooring::ExecRequest& request, Stream& stream) {
    const auto main = Running();
    if (!main) return absl::FailedPreconditionError("the container is not running");
    const toy::Stdio stdio = request.tty ? toy::Terminal() : toy::Pipes();
    const toy::Process process({.env = main->env(), .command = request.command}, directory_,
                               stdio.child);
    absl::Status status = Relay(stream, stdio.parent);
    if (!status.ok()) return status;
    while (!process.ExitCode() && !stream.Closed()) absl::SleepFor(kPollPeriod / 10);
    return process.ExitCode().value_or(kKilled);
  }

  mooring::PodStats Stats() {
    mooring::PodStats stats{pod_.namespace_name, pod_.name, pod_.uid};
    if (const auto process = Running()) stats.containers = {process->Stats(name_)};
    return stats;
  }

 private:
  fs::path LogFile(int run) const { return directory_ / absl::StrCat(run, ".log"); }
  std::shared_ptr<toy::Process> Running() {
    const std::lock_guard lock(mutex_);
    return process_.lock();
  }

  void Live() {
    const json::value& phase = object_.at("status").at("phase");
    if (phase != "Succeeded" && phase != "Failed") RunUntilDone();
    stopping_.wait(false);  // The logs stay until the pod is deleted.
    volumes_.clear();
    if (!deleted_) return;
    std::error_code ignored;  // What is left is removed as an orphan at the next start.
    fs::remove_all(directory_, ignored);
    LogIfFailed(pods_.Finish(pod_));
  }

  void RunUntilDone() {
    // A run that left no exit code was lost when this program or the machine stopped.
    int code = kKilled;
    std::ifstream(directory_ / "exit-code") >> code;
    const json::value& policy = object_.at("spec").at("restartPolicy");
    const auto again = [&] { return policy == "Always" || (policy == "OnFailure" && code != 0); };
    while (!stopping_ && (runs_ == 0 || again())) {
      try {
        code = RunOnce();
        std::ofstream(directory_ / "exit-code") << code;
        if (!again()) break;
        Report("Running", "waiting", {{"reason", "CrashLoopBackOff"}});
      } catch (const std::exception& error) {
        Report(runs_ == 0 ? "Pending" : "Running", "waiting",
               {{"reason", "CreateContainerConfigError"}, {"message", error.what()}});
        LogIfFailed(pods_.RecordEvent(pod_, {"Failed", error.what(), /*warning=*/true, name_}));
      }
      for (int i = 0; i < 20 && !stopping_; ++i) absl::SleepFor(kPollPeriod);
    }
    Report(code == 0 ? "Succeeded" : "Failed", "terminated",
           {{"exitCode", code}, {"reason", code == 0 ? "Completed" : "Error"}});
  }

  int RunOnce() {
    const auto resolved = Value(pods_.ResolveContainer(pod_, name_, {.timeout = absl::Seconds(5)}));
    if (resolved.command.empty()) throw std::runtime_error("images are ignored, so give a command");
    if (const json::value* mounts = container_.if_contains("volumeMounts")) {
      for (const json::value& mount : mounts->as_array())
        Mount(mount.at("name").as_string().c_str());
    }
    if (stopping_) return kKilled;
    fs::remove(directory_ / "exit-code");
    const auto process = toy::Process::WithLog(resolved, directory_, LogFile(runs_ + 1));
    std::unique_lock lock(mutex_);
    process_ = process;
    ++runs_;
    lock.unlock();
    Report("Running", "running", {});
    LogIfFailed(pods_.RecordEvent(pod_, {"Started", "Started " + name_, /*warning=*/false, name_}));

    while (!process->ExitCode() && !stopping_) absl::SleepFor(kPollPeriod);
    process->Signal(SIGTERM);
    for (absl::Duration waited; !process->ExitCode(); waited += kPollPeriod) {
      if (waited >= absl::Seconds(grace_seconds_.load())) process->Signal(SIGKILL);
      absl::SleepFor(kPollPeriod);
    }
    lock.lock();
    process_.reset();
    return process->ExitCode().value_or(kKilled);
  }

  // Writes a volume's files, and keeps them current. Other kinds of volume stay empty folders.
  void Mount(const std::string& volume) {
    if (volumes_.contains(volume)) return;
    const fs::path folder = directory_ / volume;
    fs::create_directories(folder);
    const auto write = [folder](const absl::StatusOr<mooring::VolumeFiles>& files) {
      if (!files.ok()) return;
      std::set<fs::path> stale(fs::recursive_directory_iterator(folder), {});
      for (const auto& [path, content, mode] : *files) {
        stale.erase(folder / path);
        fs::create_directories((folder / path).parent_path());
        std::ofstream(folder / "..new") << content;
        fs::permissions(folder / "..new", static_cast<fs::perms>(mode));
        fs::rename(folder / "..new", folder / path);
      }
      for (const fs::path& path : stale) unlink(path.c_str());
    };
    const auto files = pods_.ReadVolume(pod_, volume, {.timeout = absl::Seconds(5)});
    if (absl::IsUnimplemented(files.status())) return;
    write(Value(files));
    volumes_[volume] = pods_.WatchVolume(pod_, volume, write).value();
  }

  void Report(const char* phase, const std::string& state, const json::object& details) {
    const bool ready = state == "running";
    const json::object condition{{"type", "Ready"}, {"status", ready ? "True" : "False"}};
    const json::object container{{"name", name_},
                                 {"image", container_.at("image")},
                                 {"ready", ready},
                                 {"restartCount", std::max(0, runs_ - 1)},
                                 {"state", json::object{{state, details}}}};
    const json::object status{{"phase", phase},
                              {"conditions", json::array(1, condition)},
                              {"containerStatuses", json::array(1, container)}};
    LogIfFailed(pods_.ReportStatus(pod_, json::serialize(status)));
  }

  mooring::PodServices& pods_;
  const Pod pod_;
  const fs::path directory_;
  const json::value object_ = json::parse(pod_.json);
  const json::object& container_ = object_.at("spec").at("containers").at(0).as_object();
  const std::string name_ = container_.at("name").as_string().c_str();
  std::map<std::string, std::unique_ptr<mooring::Subscription>> volumes_;
  std::atomic<int> runs_ = 0;
  std::atomic<int64_t> grace_seconds_ = 0;
  std::atomic<bool> stopping_ = false, deleted_ = false;
  std::mutex mutex_;
  std::weak_ptr<toy::Process> process_;  // Guarded by `mutex_`.
  std::thread thread_;
};

// Connects Mooring's hooks to one Worker for each pod.
class Runtime {
 public:
  explicit Runtime(fs::path directory) : directory_(std::move(directory)) {}

  mooring::kubelet::Hooks Hooks() {
    return {.on_pod = [this](const Pod& pod, bool deleted) { OnPod(pod, deleted); },
            .on_pods_listed = [this](const std::vector<Pod>&, auto) { RemoveOrphans(); },
            .streams = {.logs = Through(&Worker::Logs),
                        .exec = Through(&Worker::Exec),
                        .attach = Through(&Worker::Attach),
                        .port_forward =
                            [](const mooring::PortForwardRequest& request, Stream& stream) {
                              const int connection = toy::ConnectToLoopback(request.port);
                              return Relay(stream, {.input = connection, .output = connection});
                            }},
            .pod_stats =
                [this] {
                  std::vector<mooring::PodStats> stats;
                  for (const auto& [uid, worker] : Workers()) stats.push_back(worker->Stats());
                  return stats;
                }};
  }
  void Connect(mooring::PodServices& pods) { pods_ = &pods; }
  // Kills the processes. Call it after the Agent has stopped, and before that is destroyed.
  void Disconnect() { workers_.clear(); }

 private:
  void OnPod(const Pod& pod, bool deleted) {
    const json::object metadata = json::parse(pod.json).at("metadata").as_object();
    const json::value* grace = metadata.if_contains("deletionGracePeriodSeconds");
    std::shared_ptr<Worker> worker;  // If this is the last owner, it waits after the lock is gone.
    const std::lock_guard lock(mutex_);
    if (!workers_[pod.uid])
      workers_[pod.uid] = std::make_shared<Worker>(*pods_, pod, directory_ / pod.uid);
    worker = workers_[pod.uid];
    if (deleted || grace) worker->Stop(deleted ? 0 : grace->as_int64(), /*deleted=*/true);
    if (deleted) workers_.erase(pod.uid);
  }

  void RemoveOrphans() {
    const auto workers = Workers();
    fs::create_directories(directory_);
    for (const fs::path& folder : fs::directory_iterator(directory_)) {
      if (!workers.contains(folder.filename())) fs::remove_all(folder);
    }
  }

  // Makes a handler that calls `method` on the Worker of the pod that kubectl has named.
  template <typename Result, typename Request>
  std::function<Result(const Request&, Stream&)> Through(Result (Worker::*method)(const Request&,
                                                                                  Stream&)) {
    return [this, method](const Request& request, Stream& stream) -> Result {
      for (const auto& [uid, worker] : Workers()) {
        if (worker->Is(request.target)) return (*worker.*method)(request, stream);
      }
      return absl::NotFoundError("this node runs no such container");
    };
  }

  std::map<std::string, std::shared_ptr<Worker>> Workers() {
    const std::lock_guard lock(mutex_);
    return workers_;
  }

  const fs::path directory_;
  mooring::PodServices* pods_ = nullptr;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Worker>> workers_;  // By UID.
};

}  // namespace

int main(int argc, char** argv) {
  sigset_t signals{};
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::cerr << "This runtime isolates nothing: pods run as plain processes of this user.\n";

  auto options = mooring::kubelet::OptionsFromFlags({argv + 1, argv + argc});
  LogIfFailed(options.status());
  if (!options.ok()) return 1;
  options->persist_pods = true;
  Runtime runtime(fs::absolute(options->root_dir) / "toy");
  const auto agent = mooring::kubelet::Agent::Create(*options, runtime.Hooks());
  if (agent.ok()) runtime.Connect((*agent)->pods());
  const absl::Status started = agent.ok() ? (*agent)->Start() : agent.status();
  LogIfFailed(started);
  if (!started.ok()) return 1;

  int signal = 0;
  sigwait(&signals, &signal);
  LogIfFailed((*agent)->StopNotReady("the toy runtime was told to stop"));
  runtime.Disconnect();
  return 0;
}
