#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/event/signal.h"
#include "base/event/testing/sim_loop.h"
#include "kube/testing/model_server.h"
#include "kube/transport/transport.h"

namespace mooring::sim {

inline constexpr char kToken[] = "simsim.0123456789abcdef";

// The wire to a ModelServer and that server's front door, with their faults. A request that is on
// its way arrives even if its sender has died.
class SimNetwork final : public kube::Transport {
 public:
  struct Faults {
    bool refusing = false;  // New connections are refused.
    bool silent = false;    // New connections get no answer.
    int error = 0;  // The HTTP status with which `error_percent` of requests are turned away.
    int error_percent = 100;
    int lost_reply_percent = 0;  // The request is served, and then its stream breaks.
    absl::Duration watch_lag;
  };
  // One request, as it reaches the server.
  struct Arrival {
    int process = 0;
    const kube::WireRequest& request;
    int status = 0;
  };

  SimNetwork(SimLoop& loop, ModelServer& server) : loop_(loop), server_(server) {}

  base::Handle Resolve(const std::string& host,
                       std::function<void(absl::StatusOr<std::vector<std::string>>)> done) override;
  base::Handle Connect(
      kube::Dial dial,
      std::function<void(absl::StatusOr<std::unique_ptr<kube::Connection>>)> done) override;

  // Every open connection closes, or goes silent for good.
  void Cut() { disturbed_.Emit(false); }
  void Stall() { disturbed_.Emit(true); }
  base::Handle Subscribe(std::function<void(const Arrival&)> arrived) {
    return arrived_.Subscribe(std::move(arrived));
  }
  // Whether the server takes this certificate now.
  bool Trusts(const base::Certificate& certificate) const;

  Faults faults;
  std::string client_ca;  // The common name of the one issuer that the server trusts.
  bool token_valid = true;
  int process = 0;  // Marks the connections made from now on.

 private:
  class Wire;

  // Runs `task` whatever becomes of the caller.
  void Schedule(absl::Duration delay, std::function<void()> task);
  absl::Duration Latency() { return loop_.Between(absl::Milliseconds(1), absl::Milliseconds(20)); }
  ModelServer::Reply Serve(const base::KeyPair* pair, int sender, const kube::WireRequest& request);

  SimLoop& loop_;
  ModelServer& server_;
  base::Signal<bool> disturbed_;
  base::Signal<const Arrival&> arrived_;
  uint64_t next_task_ = 0;
  std::map<uint64_t, base::Handle> tasks_;
};

}  // namespace mooring::sim
