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
#include "base/thread/callback_thread.h"
#include "base/thread/watched.h"
#include "base/util/try.h"
#include "kube/informer/node_informer.h"
#include "kube/session/session.h"
#include "mooring/port_gate.h"
#include "nodestatus/gate/port_rule.h"

namespace mooring {
namespace {

using Verdict = base::Watched<absl::StatusOr<int>>;

class Follower {
 public:
  Follower(kube::Session& session, const PortGate::Options& options, Verdict& verdict)
      : env_(session.env()),
        verdict_(verdict),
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
    if (now < rule_.settles()) waker_.At(rule_.settles());
    const absl::StatusOr<int> port = rule_.Judge(informer_.node(), now);
    const std::vector<Wait> waits = env_.waits.List();
    verdict_.Set(port.ok() || waits.empty() ? port : absl::UnavailableError(waits.front().message));
  }

  base::Env& env_;
  Verdict& verdict_;
  kube::NodeInformer informer_;
  nodestatus::PortRule rule_;
  base::Waker waker_;
  base::Handle node_changed_;
  base::Handle waits_changed_;
};

}  // namespace

struct PortGate::State {
  Options options;
  Verdict verdict;
  std::unique_ptr<kube::Session> session;
};

absl::StatusOr<std::unique_ptr<PortGate>> PortGate::Start(Options options) {
  if (options.node_name.empty())
    return absl::InvalidArgumentError("a port gate needs the node's name");
  auto state = std::make_unique<State>();
  const base::Logger log(options.log ? base::NonBlockingSink(options.log) : nullptr, 0);
  MOORING_ASSIGN(state->session, kube::Session::Open(options.kubeconfig, log));
  state->session->Keep([&] {
    return base::Handle::Own(std::make_unique<Follower>(*state->session, options, state->verdict));
  });
  state->options = std::move(options);
  return std::unique_ptr<PortGate>(new PortGate(std::move(state)));
}

PortGate::PortGate(std::unique_ptr<State> state) : state_(std::move(state)) {}
PortGate::~PortGate() = default;

std::optional<int> PortGate::port() const {
  const absl::StatusOr<int> port = state_->verdict.Get();
  return port.ok() ? std::optional(*port) : std::nullopt;
}

absl::StatusOr<int> PortGate::WaitForPort(absl::Duration timeout) const {
  const absl::StatusOr<int> port =
      state_->verdict.Await([](const auto& verdict) { return verdict.ok(); }, timeout);
  if (port.ok()) return port;
  return absl::DeadlineExceededError(absl::StrCat("no port for Node ", state_->options.node_name,
                                                  " after ", absl::FormatDuration(timeout), ": ",
                                                  port.status().message()));
}

absl::Status PortGate::AuthorizeDial(const std::string& host, int port) const {
  const auto ip = base::IpAddress::Parse(host);
  if (ip != base::IpAddress::Parse("127.0.0.1") && ip != base::IpAddress::Parse("::1")) {
    return absl::PermissionDeniedError("a tunnel may dial only 127.0.0.1 and ::1");
  }
  if (std::ranges::count(state_->options.extra_ports, port) > 0) return absl::OkStatus();
  MOORING_ASSIGN(const int trusted, state_->verdict.Get());
  if (port == trusted) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("port ", port, " is not the node's, which is ", trusted));
}

}  // namespace mooring
