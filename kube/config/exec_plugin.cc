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

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/config/yaml.h"
#include "base/fs/files.h"
#include "base/util/descriptor.h"
#include "base/util/json.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "boost/json/serialize.hpp"
#include "kube/config/plugin_stderr.h"
#include "kube/config/yaml_to_json.h"

namespace mooring::kube {
namespace {

// How long a plugin that has exited can go unnoticed, if a child of its own keeps the pipe open.
constexpr int kPollMilliseconds = 20;
constexpr size_t kMaxStderrSize = size_t{64} << 10;

// What the plugin has printed.
struct Output {
  std::string out;
  std::string err;  // Only its last kMaxStderrSize bytes.
};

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
    set("certificate-authority-data", absl::Base64Escape(cluster.ca_pem.view()));
    set("proxy-url", cluster.proxy_url);
    if (cluster.insecure_skip_tls_verify) info["insecure-skip-tls-verify"] = true;
    if (cluster.disable_compression) info["disable-compression"] = true;
    info["config"] = base::ParseJson(cluster.exec_config);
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

// Starts the plugin in a process group of its own, with none of our signal settings.
absl::StatusOr<pid_t> Spawn(const ExecPlugin& plugin, const Cluster& cluster, int out, int err) {
  std::vector<std::string> arguments = plugin.args;
  arguments.insert(arguments.begin(), plugin.command);
  std::vector<std::string> environment = Environment(plugin, cluster);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, err, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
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

// Appends what can be read without waiting, until `text` is over kMaxFileSize. At the end of the
// pipe it takes the pipe out of the poll.
void Drain(pollfd& pipe, std::string& text) {
  std::array<char, 4096> buffer{};
  while (pipe.fd >= 0 && text.size() <= base::kMaxFileSize) {
    const ssize_t size = read(pipe.fd, buffer.data(), buffer.size());
    if (size < 0) return;
    if (size == 0) pipe.fd = -1;
    text.append(buffer.data(), size);
  }
}

// Reads what the process prints until it exits, and says whether it succeeded.
absl::Status Collect(pid_t pid, int out, int err, absl::Duration timeout, Output& output) {
  const auto deadline = std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(timeout);
  std::array<pollfd, 2> pipes = {{{.fd = out, .events = POLLIN}, {.fd = err, .events = POLLIN}}};
  for (const pollfd& pipe : pipes) fcntl(pipe.fd, F_SETFL, O_NONBLOCK);
  int status = 0;
  while (true) {
    const bool exited = waitpid(pid, &status, WNOHANG) != 0;
    Drain(pipes[0], output.out);
    Drain(pipes[1], output.err);
    if (output.err.size() > kMaxStderrSize) output.err.erase(0, output.err.size() - kMaxStderrSize);
    if (exited) break;
    const bool too_long = output.out.size() > base::kMaxFileSize;
    if (too_long || std::chrono::steady_clock::now() > deadline) {
      kill(-pid, SIGKILL);
      TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
      return absl::UnavailableError(too_long
                                        ? "it printed more than 1 MiB"
                                        : "it did not end in " + absl::FormatDuration(timeout));
    }
    poll(pipes.data(), pipes.size(), kPollMilliseconds);
  }
  if (WIFSIGNALED(status)) {
    return absl::UnavailableError(absl::StrCat("it was killed by signal ", WTERMSIG(status)));
  }
  if (WEXITSTATUS(status) != 0) {
    return absl::UnavailableError(absl::StrCat("it exited with status ", WEXITSTATUS(status)));
  }
  return absl::OkStatus();
}

// client-go accepts YAML as well as JSON. Returns null for anything else.
base::Json ParseStdout(const std::string& text) {
  base::Json value = base::ParseJson(text);
  if (!value.is_null()) return value;
  const absl::StatusOr<base::Yaml> yaml = base::Yaml::Parse(text, "stdout");
  return yaml.ok() ? base::ParseJson(YamlToJson(*yaml)) : value;
}

absl::StatusOr<Secrets> ReadSecrets(const ExecPlugin& plugin, const base::Json& value) {
  const auto text = [&value](const char* pointer) { return base::TextAt(value, pointer); };
  const std::string kind = text("/kind");
  if ((!kind.empty() && kind != "ExecCredential") || text("/apiVersion") != plugin.api_version) {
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

std::vector<std::string> KnownSecrets(const ExecPlugin& plugin, const base::Json& printed) {
  std::vector<std::string> secrets = {base::TextAt(printed, "/status/token")};
  for (const auto& [name, value] : plugin.env) {
    for (const char* word : {"TOKEN", "SECRET", "PASS", "KEY"}) {
      if (absl::StrContains(absl::AsciiStrToUpper(name), word)) secrets.push_back(value);
    }
  }
  return secrets;
}

struct Pipe {
  base::Descriptor read_end;
  base::Descriptor write_end;
};

absl::StatusOr<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe");
  return Pipe{base::Descriptor(ends[0]), base::Descriptor(ends[1])};
}

}  // namespace

absl::StatusOr<Secrets> RunExecPlugin(const ExecPlugin& plugin, const Cluster& cluster,
                                      absl::Duration timeout) {
  MOORING_ASSIGN(Pipe out, MakePipe());
  MOORING_ASSIGN(Pipe err, MakePipe());
  MOORING_ASSIGN(const pid_t pid, Spawn(plugin, cluster, out.write_end.get(), err.write_end.get()));
  out.write_end = {};
  err.write_end = {};
  Output output;
  const absl::Status ended = Collect(pid, out.read_end.get(), err.read_end.get(), timeout, output);
  const base::Json printed = ParseStdout(output.out);
  absl::StatusOr<Secrets> secrets = ended.ok() ? ReadSecrets(plugin, printed) : ended;
  if (secrets.ok()) return secrets;
  const std::string summary = SummarizeStderr(output.err, KnownSecrets(plugin, printed));
  if (summary.empty()) return secrets;
  return absl::Status(secrets.status().code(),
                      absl::StrCat(secrets.status().message(), "; its stderr: ", summary));
}

}  // namespace mooring::kube
