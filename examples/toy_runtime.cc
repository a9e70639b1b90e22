// A toy runtime: it runs the command of a pod's first container as a local process, once, and
// serves its output to `kubectl logs`.
//
// IT ISOLATES NOTHING. The image is ignored, and whoever can put a pod on this node runs any
// command as this program's user, with this node's keys within reach.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "boost/json/parse.hpp"
#include "boost/json/serialize.hpp"
#include "mooring/agent.h"

namespace {

namespace json = boost::json;
using mooring::Pod;
using mooring::kubelet::Agent;

// A child process, and the first mebibyte that it prints. Safe on any thread.
class Process {
 public:
  // Calls `report` with no exit code once it runs, and with one when it has ended.
  using Report = std::function<void(std::optional<int> exit_code)>;

  Process(std::vector<std::string> command, Report report)
      : thread_([this, command = std::move(command), report = std::move(report)]() mutable {
          report(Run(command, report));
          Append("", /*last=*/true);
        }) {}

  ~Process() {
    Kill();
    thread_.join();
  }

  void Kill() {
    const std::lock_guard lock(mutex_);
    killed_ = true;
    if (pid_ > 0) kill(-pid_, SIGKILL);
  }

  void SendOutput(mooring::HttpExchange& exchange, bool follow) {
    exchange.Stream("text/plain");
    size_t sent = 0;
    bool more = true;
    while (more && !exchange.Closed()) {
      std::unique_lock lock(mutex_);
      more = follow && !ended_;
      if (more && sent == output_.size()) changed_.wait_for(lock, std::chrono::milliseconds(200));
      const std::string piece = output_.substr(sent);
      lock.unlock();
      sent += piece.size();
      if (!piece.empty() && !exchange.Write(piece)) return;
    }
  }

 private:
  int Run(std::vector<std::string>& command, const Report& report) {
    int pipe[2];
    if (command.empty() || pipe2(pipe, O_CLOEXEC) != 0) return 127;
    const pid_t pid = Spawn(command, pipe[1]);
    close(pipe[1]);
    if (pid > 0) report(std::nullopt);
    char buffer[4096];
    for (ssize_t size = 0; (size = read(pipe[0], buffer, sizeof(buffer))) > 0;) {
      Append(std::string(buffer, size), /*last=*/false);
    }
    close(pipe[0]);
    if (pid <= 0) return 127;
    // The child is reaped only under the lock, so that Kill never signals a reused pid.
    siginfo_t exit{};
    waitid(P_PID, pid, &exit, WEXITED | WNOWAIT);
    const std::lock_guard lock(mutex_);
    waitpid(std::exchange(pid_, 0), nullptr, 0);
    return exit.si_code == CLD_EXITED ? exit.si_status : 128 + exit.si_status;
  }

  pid_t Spawn(std::vector<std::string>& command, int output) {
    std::vector<char*> argv(command.size() + 1);
    std::ranges::transform(command, argv.begin(), [](std::string& word) { return word.data(); });
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    const std::lock_guard lock(mutex_);
    if (killed_ || posix_spawnp(&pid_, argv[0], &files, &attributes, argv.data(), environ) != 0)
      pid_ = 0;
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return pid_;
  }

  void Append(const std::string& text, bool last) {
    const std::lock_guard lock(mutex_);
    if (output_.size() < size_t{1} << 20) output_ += text;
    ended_ = last;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string output_;
  pid_t pid_ = 0;
  bool killed_ = false;
  bool ended_ = false;
  std::thread thread_;
};

std::vector<std::string> CommandOf(const json::object& container) {
  std::vector<std::string> command;
  for (const char* field : {"command", "args"}) {
    if (!container.contains(field)) continue;
    for (const json::value& word : container.at(field).as_array())
      command.emplace_back(word.as_string());
  }
  return command;
}

std::string StatusOf(const json::object& container, std::optional<int> exit_code) {
  const bool running = !exit_code;
  const json::object state =
      running ? json::object{{"running", json::object()}}
              : json::object{{"terminated", json::object{{"exitCode", *exit_code}}}};
  const json::object ready{{"type", "Ready"}, {"status", running ? "True" : "False"}};
  const json::object status{{"name", container.at("name")},
                            {"image", container.at("image")},
                            {"imageID", ""},
                            {"ready", running},
                            {"restartCount", 0},
                            {"state", state}};
  const char* ended = exit_code == 0 ? "Succeeded" : "Failed";
  return json::serialize(json::object{{"phase", running ? "Running" : ended},
                                      {"conditions", json::array(1, ready)},
                                      {"containerStatuses", json::array(1, status)}});
}

void LogIfFailed(const absl::Status& status) {
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
}

class Runtime {
 public:
  void OnPod(Agent& agent, const Pod& pod, bool deleted) {
    const json::value object = json::parse(pod.json);
    const json::object container = object.at("spec").at("containers").at(0).as_object();
    const std::string logs = absl::StrCat("/containerLogs/", pod.namespace_name, "/", pod.name, "/",
                                          std::string(container.at("name").as_string()));
    if (deleted || object.at("metadata").as_object().contains("deletionTimestamp")) {
      if (const auto process = Find(logs)) process->Kill();
      Put(logs, nullptr);
      if (!deleted) FinishDeletion(agent, pod);
    } else if (object.at("status").at("phase") == "Pending" && !Find(logs)) {
      Put(logs, std::make_shared<Process>(
                    CommandOf(container), [&agent, pod, container](std::optional<int> exit_code) {
                      LogIfFailed(agent.SetPodStatus(pod, StatusOf(container, exit_code)));
                    }));
    }
  }

  void ServeLogs(mooring::HttpExchange& exchange) {
    const auto process = Find(exchange.request().path);
    if (!process) return exchange.Respond(404, "text/plain", "no such container\n");
    process->SendOutput(exchange, exchange.request().Query("follow") == "true");
  }

  // Call after the Agent has stopped, and before it is destroyed.
  void KillAll() { processes_.clear(); }

 private:
  // A deleted pod stays in the API server until its node confirms that it has stopped.
  static void FinishDeletion(Agent& agent, const Pod& pod) {
    const json::object options{{"gracePeriodSeconds", 0},
                               {"preconditions", json::object{{"uid", pod.uid}}}};
    const auto reply = agent.Call(
        {.method = "DELETE",
         .target = absl::StrCat("/api/v1/namespaces/", pod.namespace_name, "/pods/", pod.name),
         .body = json::serialize(options)});
    if (!absl::IsNotFound(reply.status())) LogIfFailed(reply.status());
  }

  std::shared_ptr<Process> Find(const std::string& logs) {
    const std::lock_guard lock(mutex_);
    const auto it = processes_.find(logs);
    return it == processes_.end() ? nullptr : it->second;
  }

  void Put(const std::string& logs, std::shared_ptr<Process> process) {
    const std::lock_guard lock(mutex_);
    processes_[logs].swap(process);
    if (!processes_[logs]) processes_.erase(logs);
  }

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Process>> processes_;  // By the path of their logs.
};

}  // namespace

int main(int argc, char** argv) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::fputs("This runtime isolates nothing: pods run as plain processes of this user.\n", stderr);

  Runtime runtime;
  absl::StatusOr<std::unique_ptr<Agent>> agent;
  agent = Agent::Create(
      argc, argv,
      {.on_pod = [&](const Pod& pod, bool deleted) { runtime.OnPod(**agent, pod, deleted); },
       .container_logs = [&](mooring::HttpExchange& exchange) { runtime.ServeLogs(exchange); }});
  const absl::Status started = agent.ok() ? (*agent)->Start() : agent.status();
  LogIfFailed(started);
  if (!started.ok()) return 1;

  int signal = 0;
  sigwait(&signals, &signal);
  LogIfFailed((*agent)->StopNotReady("the toy runtime was told to stop"));
  runtime.KillAll();
  return 0;
}
