#include "kubelet/control/server.h"

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "base/env/wait_reasons.h"
#include "base/env/watchdog.h"
#include "base/event/waker.h"
#include "kubelet/control/reporters.h"
#include "kubelet/control/runtime_service.h"
#include "kubelet/control/service.h"
#include "kubelet/control/socket.h"
#include "kubelet/grpc/grpc_server.h"

namespace mooring::kubelet::control {
namespace {

static_assert(Service::kMaxLongCalls < GrpcServer::kMaxConnections);

// A change to the directory is looked at after this long, so that an `rm -r` can finish.
constexpr absl::Duration kSettlingTime = absl::Milliseconds(500);

class Server {
 public:
  explicit Server(ControlledNode node)
      : node_(std::move(node)),
        reporters_(node_.env, Directory(node_.root_dir),
                   [this](const std::string& source, Facts facts) {
                     node_.presence.SetFacts(nodestatus::Rank::kSidecar, source, std::move(facts));
                   }),
        service_(node_, reporters_, methods_),
        runtime_service_(node_, reporters_, methods_),
        not_listening_(node_.env, "control-api",
                       {.reason = base::Reason("ControlSocketUnavailable"),
                        .message = "the control API has no socket",
                        .remedy = "give this agent a writable --root-dir of its own, or pass "
                                  "--enable-control-api=false"}),
        not_accepting_(node_.env, "control-api-accept",
                       {.reason = base::Reason("ControlSocketUnavailable"),
                        .message = "clients of the control API cannot connect",
                        .remedy = "raise the agent's limit on open files (LimitNOFILE in its "
                                  "systemd unit, or ulimit -n)"}),
        grpc_(GrpcServer::Start(node_.loop, std::bind_front(&Methods::Begin, &methods_),
                                std::bind_front(&Server::OnAccept, this))),
        waker_(node_.loop, [this] { Reconcile(); }),
        directory_watch_(node_.loop.WatchDirectory(Directory(node_.root_dir), [this] {
          // A failed attempt may change the directory too, and must not cut its back-off short.
          if (!last_attempt_failed_) waker_.After(kSettlingTime);
        })) {
    Reconcile();
  }

  StreamBroker& broker() { return runtime_service_.broker(); }

 private:
  void Reconcile() {
    if (attempt_) return waker_.After(kSettlingTime);
    attempt_ = base::Compute(
        node_.env, base::FileOperation("opening", SocketPath(node_.root_dir)),
        [root_dir = node_.root_dir, claim = claim_] { return Listen(root_dir, claim); },
        [this](absl::StatusOr<Listener> listener) { Finish(std::move(listener)); });
  }

  void Finish(absl::StatusOr<Listener> listener) {
    attempt_.Reset();
    absl::Status status = listener.status();
    if (status.ok() && listener->new_socket) {
      status = grpc_->Listen(std::move(listener->new_socket));
    }
    last_attempt_failed_ = !status.ok();
    claim_ = status.ok() ? listener->claim : Claim();
    reporters_.CheckFiles(claim_.directory_lock);
    if (status.ok()) {
      backoff_.Reset();
      not_listening_.Satisfy();
    } else {
      not_listening_.Fail(status);
      waker_.After(backoff_.Next(node_.loop));
    }
  }

  void OnAccept(const absl::Status& status) {
    if (status.ok()) return not_accepting_.Satisfy();
    not_accepting_.NoteError(status);
    not_accepting_.Expect(absl::Seconds(5));
  }

  const ControlledNode node_;
  Reporters reporters_;
  Methods methods_;
  Service service_;
  RuntimeService runtime_service_;
  base::Watchdog not_listening_;
  base::Watchdog not_accepting_;
  const std::unique_ptr<GrpcServer> grpc_;
  Claim claim_;
  bool last_attempt_failed_ = false;
  base::Backoff backoff_{absl::Seconds(1), absl::Seconds(10)};
  base::Waker waker_;
  base::Handle directory_watch_;
  base::Handle attempt_;
};

}  // namespace

base::Handle Serve(ControlledNode node, StreamHandlers& handlers) {
  auto server = std::make_unique<Server>(std::move(node));
  server->broker().FillIn(handlers);
  return base::Handle::Own(std::move(server));
}

}  // namespace mooring::kubelet::control
