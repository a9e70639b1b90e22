#include "kube/config/exec_plugin.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <map>
#include <utility>
#include <vector>
#include "boost/json/parse.hpp"
#include "boost/json/serialize.hpp"
#include "boost/json/value.hpp"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/fs/files.h"
#include "base/net/url.h"
#include "base/util/descriptor.h"
#include "base/util/text.h"
#include "base/util/try.h"

namespace mooring::kube {
namespace {

// How long a plugin that has exited can go unnoticed, if a child of its own keeps the pipe open.
constexpr int kPollMilliseconds = 20;

std::string ExecInfo(const ExecPlugin& plugin, const Cluster& cluster) {
  boost::json::object spec;
  spec["interactive"] = false;
  if (plugin.provide_cluster_info) {
    boost::json::object& info = spec["cluster"].emplace_object();
    const auto set = [&info](const char* key, const std::string& value) {
      if (!value.empty()) info[key] = value;
    };
    if (!cluster.servers.empty()) set("server", cluster.servers.front());
    set("tls-server-name", cluster.tls_server_name);
    set("certificate-authority-data", absl::Base64Escape(cluster.ca_pem));
    set("proxy-url", cluster.proxy_url);
    if (cluster.insecure_skip_tls_verify) info["insecure-skip-tls-verify"] = true;
  }
  return boost::json::serialize(boost::json::object{
      {"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}, {"spec", spec}});
}

std::vector<std::string> Environment(const ExecPlugin& plugin, const Cluster& cluster) {
  std::map<std::string, std::string> values;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    values.insert(
        std::pair<std::string, std::string>(absl::StrSplit(*entry, absl::MaxSplits('=', 1))));
  }
  for (const auto& [name, value] : plugin.env) values[name] = value;
  values["KUBERNETES_EXEC_INFO"] = ExecInfo(plugin, cluster);
  std::vector<std::string> entries;
  entries.reserve(values.size());
  for (const auto& [name, value] : values) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

// Starts it in a process group of its own, with none of our signal settings.
absl::StatusOr<pid_t> Spawn(const ExecPlugin& plugin, const Cluster& cluster, int output) {
  std::vector<std::string> arguments = plugin.args;
  arguments.insert(arguments.begin(), plugin.command);
  std::vector<std::string> environment = Environment(plugin, cluster);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, plugin.command.c_str(), &files, &attributes,
                                 Pointers(arguments).data(), Pointers(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start it");
  return pid;
}

// Appends what can be read without waiting. False at the end of the pipe.
bool Drain(int pipe, std::string& output) {
  std::array<char, 4096> buffer{};
  while (output.size() <= base::kMaxFileSize) {
    const ssize_t size = read(pipe, buffer.data(), buffer.size());
    if (size <= 0) return size < 0;
    output.append(buffer.data(), size);
  }
  return true;
}

// What the process prints until it exits.
absl::StatusOr<std::string> Collect(pid_t pid, int pipe, absl::Duration timeout) {
  const auto deadline = std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(timeout);
  fcntl(pipe, F_SETFL, O_NONBLOCK);
  pollfd readable{.fd = pipe, .events = POLLIN};
  std::string output;
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    const bool too_long = output.size() > base::kMaxFileSize;
    if (too_long || std::chrono::steady_clock::now() > deadline) {
      kill(-pid, SIGKILL);
      TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
      return absl::UnavailableError(too_long
                                        ? "it printed more than 1 MiB"
                                        : "it did not end in " + absl::FormatDuration(timeout));
    }
    poll(&readable, 1, kPollMilliseconds);
    if (!Drain(pipe, output)) readable.fd = -1;
  }
  if (WIFSIGNALED(status)) {
    return absl::UnavailableError(absl::StrCat("it was killed by signal ", WTERMSIG(status)));
  }
  if (WEXITSTATUS(status) != 0) {
    return absl::UnavailableError(absl::StrCat("it exited with status ", WEXITSTATUS(status)));
  }
  Drain(pipe, output);
  return output;
}

absl::StatusOr<Secrets> ParseOutput(const ExecPlugin& plugin, const std::string& output) {
  boost::json::error_code error;
  const boost::json::value value = boost::json::parse(output, error);
  const auto text = [&](const char* pointer) {
    const boost::json::value* found = value.find_pointer(pointer, error);
    return found != nullptr && found->is_string() ? std::string(found->get_string()) : "";
  };
  if (text("/kind") != "ExecCredential" || text("/apiVersion") != plugin.api_version) {
    return absl::InvalidArgumentError("it did not print the JSON of an ExecCredential in " +
                                      plugin.api_version);
  }
  Secrets secrets{.token = text("/status/token")};
  if (!base::IsVisibleAscii(secrets.token)) {
    return absl::InvalidArgumentError("its token has a space or a control character");
  }
  const std::string certificate = text("/status/clientCertificateData");
  const std::string key = text("/status/clientKeyData");
  if (!certificate.empty() || !key.empty()) {
    MOORING_ASSIGN(secrets.pair, base::LoadKeyPair(certificate, key));
  } else if (secrets.token.empty()) {
    return absl::InvalidArgumentError("it gave neither a token nor a certificate and key");
  }
  const std::string expiry = text("/status/expirationTimestamp");
  if (!expiry.empty() && !absl::ParseTime(absl::RFC3339_full, expiry, &secrets.expiry, nullptr)) {
    return absl::InvalidArgumentError("its expirationTimestamp is not an RFC 3339 time");
  }
  return secrets;
}

}  // namespace

absl::StatusOr<Secrets> RunExecPlugin(const ExecPlugin& plugin, const Cluster& cluster,
                                      absl::Duration timeout) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe");
  const base::Descriptor ours(ends[0]);
  MOORING_ASSIGN(const pid_t pid, Spawn(plugin, cluster, base::Descriptor(ends[1]).get()));
  MOORING_ASSIGN(const std::string output, Collect(pid, ours.get(), timeout));
  return ParseOutput(plugin, output);
}

}  // namespace mooring::kube
