#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/event/waker.h"
#include "base/net/ip.h"
#include "base/thread/hook_runner.h"
#include "base/thread/no_throw.h"
#include "base/thread/watched.h"
#include "base/util/try.h"
#include "kube/informer/node_informer.h"
#include "kube/session/session.h"
#include "mooring/port_gate.h"
#include "nodestatus/gate/port_rule.h"

namespace mooring {
namespace {

// The trusted port, or why there is none.
using TrustedPort = base::Watched<absl::StatusOr<int>>;

// Watches the Node on the loop, and publishes its port to other threads.
class Follower {
 public:
  Follower(kube::Session& session, const PortGate::Options& options, TrustedPort& trusted_port)
      : env_(session.env()),
        trusted_port_(trusted_port),
        informer_(env_, session.client(), options.node_name),
        rule_(options.since),
        waker_(env_.loop, [this] { Reconcile(); }),
        node_changed_(informer_.Subscribe([this] { Reconcile(); })),
        waits_changed_(env_.waits.Subscribe([this] { waker_.Soon(); })) {
    Reconcile();
  }

 private:
  void Reconcile() {
    const absl::Time now = env_.loop.Now();
    if (now < rule_.ambiguous_until()) waker_.At(rule_.ambiguous_until());
    const absl::StatusOr<int> port = rule_.Update(informer_.node(), now);
    const std::vector<Wait> waits = env_.waits.List();
    trusted_port_.Set(port.ok() || waits.empty() ? port
                                                 : absl::UnavailableError(waits.front().message));
  }

  base::Env& env_;
  TrustedPort& trusted_port_;
  kube::NodeInformer informer_;
  nodestatus::PortRule rule_;
  base::Waker waker_;
  base::Handle node_changed_;
  base::Handle waits_changed_;
};

}  // namespace

struct PortGate::State {
  explicit State(Options given) : options(std::move(given)), hooks(options.log, 0) {}

  const Options options;
  base::HookRunner hooks;
  TrustedPort trusted_port;
  std::unique_ptr<kube::Session> session;
};

absl::StatusOr<std::unique_ptr<PortGate>> PortGate::Start(Options options) {
  return base::NoThrow([&]() -> absl::StatusOr<std::unique_ptr<PortGate>> {
    if (options.node_name.empty())
      return absl::InvalidArgumentError("a port gate needs the node's name");
    auto state = std::make_unique<State>(std::move(options));
    MOORING_ASSIGN(state->session,
                   kube::Session::Open(state->options.kubeconfig, state->hooks.log()));
    state->session->Keep([&] {
      return base::Handle::Own(
          std::make_unique<Follower>(*state->session, state->options, state->trusted_port));
    });
    return std::unique_ptr<PortGate>(new PortGate(std::move(state)));
  });
}

PortGate::PortGate(std::unique_ptr<State> state) : state_(std::move(state)) {}
PortGate::~PortGate() = default;

std::optional<int> PortGate::port() const {
  const absl::StatusOr<int> port = base::NoThrow([this] { return state_->trusted_port.Get(); });
  return port.ok() ? std::optional(*port) : std::nullopt;
}

absl::StatusOr<int> PortGate::WaitForPort(absl::Duration timeout) const {
  return base::NoThrow([&]() -> absl::StatusOr<int> {
    const absl::StatusOr<int> port = state_->trusted_port.Await(
        [](const auto& trusted_port) { return trusted_port.ok(); }, timeout);
    if (port.ok()) return port;
    return absl::DeadlineExceededError(absl::StrCat("no port for Node ", state_->options.node_name,
                                                    " after ", absl::FormatDuration(timeout), ": ",
                                                    port.status().message()));
  });
}

absl::Status PortGate::AuthorizeDial(const std::string& host, int port) const {
  return base::NoThrow([&]() -> absl::Status {
    const auto ip = base::IpAddress::Parse(host);
    if (ip != base::IpAddress::Parse("127.0.0.1") && ip != base::IpAddress::Parse("::1")) {
      return absl::PermissionDeniedError("a tunnel may dial only 127.0.0.1 and ::1");
    }
    if (std::ranges::count(state_->options.extra_ports, port) > 0) return absl::OkStatus();
    MOORING_ASSIGN(const int trusted, state_->trusted_port.Get());
    if (port == trusted) return absl::OkStatus();
    return absl::PermissionDeniedError(
        absl::StrCat("port ", port, " is not the node's, which is ", trusted));
  });
}

}  // namespace mooring
