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

// A simulated network to a ModelServer, with that server's authentication and with faults. A
// request that is on its way arrives even if its sender has died.
class SimNetwork final : public kube::Transport {
 public:
  struct Faults {
    bool refusing = false;  // New connections are refused.
    bool silent = false;    // New connections get no answer.
    std::string gone_host;  // New connections to this host alone are refused.
    int error = 0;  // The HTTP status with which `error_percent` of requests are turned away.
    int error_percent = 100;
    int lost_reply_percent = 0;  // The request is served, and then its stream breaks.
    absl::Duration watch_lag;    // How late the events are that follow the start of a watch.
    absl::Duration round_trip;   // This is added to the usual 2 to 40 ms.
    int bytes_per_second = 0;    // The speed of each request and reply. 0 means no limit.
    // If `hung_path` is set, a request whose target contains it is neither served nor answered, as
    // behind a webhook that hangs. If `hung_method` is set too, the method must match.
    std::string hung_path;
    std::string hung_method;
    bool hung_lookups = false;  // Name look-ups do not end until this is false again.
    // This share of requests is not served, and gets a redirect or a 200 with a meaningless body.
    int nonsense_percent = 0;
    // These two apply to new connections.
    int max_streams = 100;  // How many requests one connection carries at a time.
    bool http1 = false;     // One request at a time, no pings, and cancelling closes it.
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
  void Cut() { cut_or_stalled_.Emit(false); }
  void Stall() { cut_or_stalled_.Emit(true); }
  base::Handle Subscribe(std::function<void(const Arrival&)> arrived) {
    return arrived_.Subscribe(std::move(arrived));
  }
  // Whether the server accepts this certificate now.
  bool Trusts(const base::Certificate& certificate) const;

  Faults faults;
  std::string client_ca;  // The common name of the one issuer that the server trusts.
  bool token_valid = true;
  int process = 0;  // Marks the connections made from now on.

 private:
  class SimConnection;
  using Resolved = std::function<void(absl::StatusOr<std::vector<std::string>>)>;

  void FinishLookUp(base::Handle& timer, absl::Duration delay, Resolved done);
  // Runs `task` even if the caller is destroyed meanwhile.
  void Schedule(absl::Duration delay, std::function<void()> task);
  // How long a packet takes in one direction, and how long sending `size` bytes takes.
  absl::Duration Latency();
  absl::Duration TransferTime(size_t size) const;
  bool Hangs(const kube::WireRequest& request) const;
  ModelServer::Reply Nonsense();
  ModelServer::Reply Serve(const base::KeyPair* pair, int sender, const kube::WireRequest& request);

  SimLoop& loop_;
  ModelServer& server_;
  base::Signal<bool> cut_or_stalled_;
  base::Signal<const Arrival&> arrived_;
  uint64_t next_task_ = 0;
  std::map<uint64_t, base::Handle> tasks_;
};

}  // namespace mooring::sim
