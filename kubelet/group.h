#pragma once

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "base/event/real_loop.h"
#include "base/fs/files.h"
#include "base/log/log.h"
#include "base/thread/hook_runner.h"
#include "kube/transport/transport.h"
#include "kubelet/core/member.h"
#include "mooring/agent_group.h"

namespace mooring::kubelet {

// The one implementation of AgentGroup. An Agent that is given no group makes one for itself alone.
// Destroy it off the loop.
class Group final : public AgentGroup {
 public:
  // What `mooring fleet` needs beyond the public API.
  struct FleetOptions {
    // If this is set, it is every Agent's file system, which they neither check nor lock.
    std::shared_ptr<base::Files> files;
    bool watch_directories = true;
    bool index_headers = true;  // As for kube::StartHttp2.
    // Called on the loop as each Agent starts. The handle is destroyed before the Member. It may be
    // null.
    std::function<base::Handle(Member&)> observe;
  };

  static absl::StatusOr<std::shared_ptr<Group>> ForOneAgent(base::Logger log);
  static absl::StatusOr<std::shared_ptr<Group>> ForManyAgents(LogSink log, FleetOptions fleet);
  ~Group() override;

  base::RealLoop& loop() const { return *loop_; }
  // It is used on the loop.
  kube::Transport& transport() const { return *transport_; }
  // These two are null in the group of one Agent, whose ports and log have threads of their own.
  base::RealLoop* ports_loop() const { return ports_loop_.get(); }
  LogSink log() const { return log_runner_ ? log_runner_->sink() : nullptr; }
  const FleetOptions& fleet() const { return fleet_; }

 private:
  Group() = default;
  absl::Status StartLoop(base::LoopOptions options);

  FleetOptions fleet_;
  std::unique_ptr<base::HookRunner> log_runner_;
  std::unique_ptr<base::RealLoop> loop_;
  std::unique_ptr<base::RealLoop> ports_loop_;
  std::unique_ptr<kube::Transport> transport_;
};

// Writes a record to stderr with the name of its node. May block.
void WriteToStderrWithNode(const LogRecord& record);

}  // namespace mooring::kubelet
