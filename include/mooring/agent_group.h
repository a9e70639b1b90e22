#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "mooring/log.h"

namespace mooring::kubelet {

// What many Agents in one process can share: their event loop, worker threads, inotify instance
// and the thread that serves their ports. An Agent joins a group through Options::group, and keeps
// it alive. Each still has its own identity, connection, files and hooks, and a hook that blocks
// delays no other hook and no heartbeat. The hooks of these Agents have threads only while they
// run, so one hook may be called on a different thread each time.
class AgentGroup {
 public:
  // `log` receives the records of every Agent in the group that has no log hook of its own, until
  // the group is destroyed. If it is null, they go to stderr in klog's format, with the node's
  // name. It must not destroy an Agent. ResourceExhausted means that the process has no thread or
  // descriptor to spare.
  static absl::StatusOr<std::shared_ptr<AgentGroup>> Create(LogSink log = nullptr);

  AgentGroup(const AgentGroup&) = delete;
  AgentGroup& operator=(const AgentGroup&) = delete;
  virtual ~AgentGroup() = default;

 private:
  friend class Group;
  AgentGroup() = default;
};

}  // namespace mooring::kubelet
