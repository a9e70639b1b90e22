#include "kubelet/control/server.h"

#include <poll.h>
#include <sys/socket.h>

#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "base/env/wait_reasons.h"
#include "kubelet/control/service.h"

namespace mooring::kubelet::control {
namespace {

constexpr char kPart[] = "control-api";

struct Opened {
  absl::StatusOr<Listener> listener;
  std::vector<SavedReport> reports;
};

}  // namespace

base::Handle Server::Begin() {
  reporters_ = std::make_unique<Reporters>(node_.env, node_.presence, Directory(node_.root_dir));
  // The first report must know of the saved reporters.
  node_.presence.SetFacts(nodestatus::Rank::kBuiltIn, kPart, {.pending = true});
  Open();
  return base::Handle([this] {
    opening_.Reset();
    reporters_->Clear();
  });
}

void Server::Open() {
  base::Env& env = node_.env;
  const std::string& root_dir = node_.root_dir;
  const auto open = [files = env.files, root_dir] {
    return Opened{Listen(root_dir), LoadReports(*files, Directory(root_dir))};
  };
  opening_ = base::Compute(env.loop, open, [this, &env](Opened opened) {
    for (const SavedReport& saved : opened.reports) reporters_->Expect(saved);
    node_.presence.SetFacts(nodestatus::Rank::kBuiltIn, kPart, {});
    if (!opened.listener.ok()) {
      env.waits.Set(kPart, {.reason = base::Reason("ControlSocketUnavailable"),
                            .message = std::string(opened.listener.status().message()),
                            .remedy = "give this agent a writable --root-dir of its own, or pass "
                                      "--enable-control-api=false"});
      opening_ = env.loop.After(absl::Seconds(10), [this] { Open(); });
      return;
    }
    env.waits.Clear(kPart);

    listener_ = *std::move(opened.listener);
    acceptor_ = std::thread([this] { Accept(); });
  });
}

void Server::Accept() {
  std::unique_ptr<Service> service;
  while (!closing_) {
    pollfd ready{.fd = listener_.socket.get(), .events = POLLIN};
    poll(&ready, 1, -1);
    base::Descriptor connection(accept4(ready.fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (connection) {
      if (!service) service = Service::Start({node_, *reporters_, Directory(node_.root_dir)});
      service->Adopt(std::move(connection));
    } else if (!closing_) {
      absl::SleepFor(absl::Milliseconds(50));  // Out of descriptors, most likely.
    }
  }
}

Server::~Server() {
  if (!acceptor_.joinable()) return;
  closing_ = true;
  shutdown(listener_.socket.get(), SHUT_RDWR);
  acceptor_.join();
}

}  // namespace mooring::kubelet::control
