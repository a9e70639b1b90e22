#include "kubelet/control/runtime_messages.h"

#include <string>

#include "base/util/text.h"

namespace mooring::kubelet::control {
namespace {

v1::StreamRequest RequestFor(const StreamTarget& target) {
  v1::StreamRequest message;
  *message.mutable_pod() = ToMessage(Pod{base::Printable(target.namespace_name),
                                         base::Printable(target.pod), base::Printable(target.uid)});
  message.set_container(base::Printable(target.container));
  return message;
}

}  // namespace

v1::PodId ToMessage(const Pod& pod) {
  v1::PodId id;
  id.set_namespace_(pod.namespace_name);
  id.set_name(pod.name);
  id.set_uid(pod.uid);
  return id;
}

v1::ResolvedContainer ToMessage(const ResolvedContainer& container) {
  v1::ResolvedContainer message;
  message.mutable_env()->insert(container.env.begin(), container.env.end());
  message.mutable_command()->Add(container.command.begin(), container.command.end());
  message.mutable_args()->Add(container.args.begin(), container.args.end());
  return message;
}

v1::Volume ToMessage(const VolumeFiles& files) {
  v1::Volume message;
  for (const VolumeFile& file : files) {
    v1::Volume::File& entry = *message.add_files();
    entry.set_path(file.path);
    entry.set_content(file.content);
    entry.set_mode(file.mode);
  }
  return message;
}

v1::WatchEvent ToMessage(const WatchEvent& event) {
  using Type = WatchEvent::Type;
  v1::WatchEvent message;
  message.set_type(event.type == Type::kChanged   ? v1::WatchEvent::CHANGED
                   : event.type == Type::kDeleted ? v1::WatchEvent::DELETED
                   : event.type == Type::kListed  ? v1::WatchEvent::LISTED
                                                  : v1::WatchEvent::FAILED);
  message.set_key(event.key);
  message.set_json(event.json);
  message.set_error(base::Printable(event.error.message()));
  return message;
}

v1::StreamRequest ToMessage(const LogRequest& request) {
  using Logs = v1::StreamRequest::Logs;
  v1::StreamRequest message = RequestFor(request.target);
  Logs& logs = *message.mutable_logs();
  logs.set_follow(request.follow);
  logs.set_previous(request.previous);
  logs.set_timestamps(request.timestamps);
  if (request.tail_lines) logs.set_tail_lines(*request.tail_lines);
  if (request.since) logs.set_since_unix_nanos(absl::ToUnixNanos(*request.since));
  if (request.limit_bytes) logs.set_limit_bytes(*request.limit_bytes);
  if (request.output == LogRequest::Output::kStdout) logs.set_output(Logs::STDOUT);
  if (request.output == LogRequest::Output::kStderr) logs.set_output(Logs::STDERR);
  return message;
}

v1::StreamRequest ToMessage(const ExecRequest& request, bool attach) {
  v1::StreamRequest message = RequestFor(request.target);
  v1::StreamRequest::Exec& exec = attach ? *message.mutable_attach() : *message.mutable_exec();
  exec.mutable_command()->Add(request.command.begin(), request.command.end());
  exec.set_input(request.input);
  exec.set_output(request.output);
  exec.set_error(request.error);
  exec.set_tty(request.tty);
  return message;
}

v1::StreamRequest ToMessage(const PortForwardRequest& request) {
  v1::StreamRequest message = RequestFor(request.target);
  message.mutable_port_forward()->set_port(request.port);
  return message;
}

Pod FromMessage(const v1::PodId& id) { return {id.namespace_(), id.name(), id.uid()}; }

std::vector<PodStats> FromMessage(const v1::ReportPodStatsRequest& report) {
  std::vector<PodStats> pods;
  for (const auto& pod : report.pods()) {
    PodStats& stats =
        pods.emplace_back(PodStats{pod.id().namespace_(), pod.id().name(), pod.id().uid()});
    for (const auto& container : pod.containers()) {
      stats.containers.push_back(
          {container.name(), absl::FromUnixNanos(container.started_unix_nanos()),
           absl::Nanoseconds(container.cpu_nanos()), container.memory_working_set_bytes()});
    }
  }
  return pods;
}

absl::StatusOr<int> FromMessage(const v1::StreamOutput::Result& result) {
  if (result.not_found()) {
    return absl::NotFoundError(result.error().empty() ? "the runtime has no such container"
                                                      : result.error());
  }
  if (!result.error().empty()) return absl::FailedPreconditionError(result.error());
  return result.exit_code();
}

}  // namespace mooring::kubelet::control
