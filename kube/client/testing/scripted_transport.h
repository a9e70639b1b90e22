#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/event/loop.h"
#include "kube/transport/transport.h"

namespace mooring::sim {

// A transport whose replies and timing a test sets directly. Unlike SimNetwork, it has no model of
// the API behind it and no randomness. The target /watch is a stream that never ends.
class ScriptedTransport final : public kube::Transport {
 public:
  struct Reply {
    int status = 200;
    HttpFields headers;
    absl::Duration delay;       // The server's time before the headers.
    int pieces = 0;             // The body is this many bytes, which arrive one by one.
    absl::Duration piece_time;  // The time before each piece.
    absl::Status failure;       // If this is an error, it comes instead of the reply.
    bool goaway = false;        // The connection takes no request after this one.
  };

  explicit ScriptedTransport(base::Loop& loop) : loop_(loop) {}

  base::Handle Resolve(
      const std::string& /*host*/,
      std::function<void(absl::StatusOr<std::vector<std::string>>)> done) override {
    return loop_.After(std::min(look_up_time, kForever), [this, done] { done(addresses); });
  }

  base::Handle Connect(
      kube::Dial dial,
      std::function<void(absl::StatusOr<std::unique_ptr<kube::Connection>>)> done) override {
    if (silent.contains(dial.address)) return {};
    auto timers = std::make_unique<std::vector<base::Handle>>();
    timers->push_back(loop_.After(round_trip, [dial] { dial.progress("the TLS handshake"); }));
    timers->push_back(loop_.After(2 * round_trip, [this, done] {
      if (refusing) return done(absl::UnavailableError("connection refused"));
      done(std::unique_ptr<kube::Connection>(std::make_unique<Connection>(*this)));
    }));
    return base::Handle::Own(std::move(timers));
  }

  int connections() const { return made_; }
  int open_connections() const { return open_; }
  void StallOpenConnections() { stalled_below_ = made_; }

  std::vector<std::string> addresses = {"192.0.2.1"};
  std::set<std::string> silent;  // Addresses that never answer.
  bool refusing = false;
  bool http1 = false;
  int max_streams = 100;
  absl::Duration look_up_time;
  absl::Duration round_trip = absl::Milliseconds(10);
  std::map<std::string, Reply> replies;  // By target. Any other target gets an empty 200.
  std::vector<kube::WireRequest> sent;

 private:
  static constexpr absl::Duration kForever = absl::Hours(1000);

  class Connection final : public kube::Connection {
   public:
    explicit Connection(ScriptedTransport& network)
        : network_(network), index_(network.made_++), last_received_(network.loop_.Mono()) {
      ++network_.open_;
    }
    ~Connection() override { --network_.open_; }

    bool open() const override { return !going_away_; }
    bool has_room() const override {
      return in_flight_ < (network_.http1 ? 1 : network_.max_streams);
    }
    bool multiplexed() const override { return !network_.http1; }
    base::MonoTime last_received() const override { return last_received_; }
    base::Handle Ping(std::function<void()> answered) override {
      return Deliver(network_.round_trip, std::move(answered));
    }

    base::Handle Send(kube::WireRequest request, kube::WireReader reader) override {
      const Reply reply = network_.replies[request.target];
      going_away_ = going_away_ || reply.goaway;
      auto timers = std::make_shared<std::vector<base::Handle>>();
      absl::Duration at = network_.round_trip + std::min(reply.delay, kForever);
      if (reply.failure.ok()) {
        timers->push_back(Deliver(at, [=] { reader.headers(reply.status, reply.headers); }));
      }
      for (int i = 0; i < reply.pieces; ++i) {
        at += reply.piece_time;
        timers->push_back(Deliver(at, [=] { reader.data("x"); }));
      }
      if (request.target != "/watch")
        timers->push_back(Deliver(at, [=] { reader.done(reply.failure); }));
      network_.sent.push_back(std::move(request));
      ++in_flight_;
      return base::Handle([this, timers] {
        timers->clear();
        --in_flight_;
      });
    }

   private:
    base::Handle Deliver(absl::Duration delay, std::function<void()> step) {
      return network_.loop_.After(delay, [this, step = std::move(step)] {
        if (index_ < network_.stalled_below_) return;
        last_received_ = network_.loop_.Mono();
        step();
      });
    }

    ScriptedTransport& network_;
    const int index_;
    base::MonoTime last_received_;
    int in_flight_ = 0;
    bool going_away_ = false;
  };

  base::Loop& loop_;
  int made_ = 0;
  int open_ = 0;
  int stalled_below_ = 0;
};

}  // namespace mooring::sim
