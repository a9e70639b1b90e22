#include "kubelet/group.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/thread/no_throw.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kube/transport/real_transport.h"

namespace mooring::kubelet {

void WriteToStderrWithNode(const LogRecord& record) {
  LogRecord named = record;
  if (!record.node.empty()) absl::StrAppend(&named.text, " agent=", base::Quoted(record.node));
  base::WriteToStderr(named);
}

absl::StatusOr<std::shared_ptr<AgentGroup>> AgentGroup::Create(LogSink log) {
  return base::NoThrow([&]() -> absl::StatusOr<std::shared_ptr<AgentGroup>> {
    return Group::ForManyAgents(log ? std::move(log) : WriteToStderrWithNode, {});
  });
}

absl::StatusOr<std::shared_ptr<Group>> Group::ForOneAgent(base::Logger log) {
  std::shared_ptr<Group> group(new Group());
  MOORING_TRY(group->StartLoop({.log = std::move(log), .quick_threads = 1}));
  return group;
}

absl::StatusOr<std::shared_ptr<Group>> Group::ForManyAgents(LogSink log, FleetOptions fleet) {
  std::shared_ptr<Group> group(new Group());
  group->fleet_ = std::move(fleet);
  group->log_runner_ = std::make_unique<base::HookRunner>(std::move(log), 0);
  const base::Logger& logger = group->log_runner_->log();
  MOORING_TRY(
      group->StartLoop({.log = logger, .watch_directories = group->fleet_.watch_directories}));
  // Strangers' handshakes on the ports must not delay a heartbeat.
  MOORING_ASSIGN(group->ports_loop_,
                 base::RealLoop::Start({.log = logger, .watch_directories = false}));
  return group;
}

absl::Status Group::StartLoop(base::LoopOptions options) {
  MOORING_ASSIGN(loop_, base::RealLoop::Start(std::move(options)));
  transport_ = kube::NewRealTransport(*loop_, fleet_.index_headers);
  return absl::OkStatus();
}

Group::~Group() {
  if (loop_) loop_->Run([this] { transport_.reset(); });
}

}  // namespace mooring::kubelet
