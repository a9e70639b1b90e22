#include "kube/testing/sim_network.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace mooring::sim {

class SimNetwork::Wire final : public kube::Connection {
 public:
  Wire(SimNetwork& network, std::shared_ptr<const base::KeyPair> pair)
      : network_(network),
        pair_(std::move(pair)),
        process_(network.process),
        disturbed_(network.disturbed_.Subscribe([this](bool stall) { Disturb(stall); })) {}
  ~Wire() override { state_->streams.clear(); }

  bool open() const override { return state_->open; }
  base::MonoTime last_received() const override { return state_->last_received; }

  base::Handle Ping(std::function<void()> answered) override {
    return network_.loop_.After(2 * network_.Latency(),
                                [state = state_, answered = std::move(answered)] {
                                  if (!state->stalled) answered();
                                });
  }

  base::Handle Send(kube::WireRequest request, kube::WireReader reader) override {
    const Stream stream{network_, state_, state_->next_stream++};
    state_->streams[stream.id].reader = std::move(reader);
    if (!state_->open) {
      stream.End(absl::AbortedError("the connection is closed"));
    } else if (!state_->stalled) {
      network_.Schedule(network_.Latency(), [stream, pair = pair_, process = process_,
                                             request = std::move(request)] {
        stream.Answer(request, stream.network.Serve(pair.get(), process, request));
      });
    }
    return base::Handle([state = state_, id = stream.id] { state->streams.erase(id); });
  }

 private:
  struct Reading {
    kube::WireReader reader;
    base::MonoTime last_delivery;
    base::Handle watch;
    base::Handle watch_end;
  };
  struct State {
    bool open = true;
    bool stalled = false;
    base::MonoTime last_received;
    int next_stream = 0;
    std::map<int, Reading> streams;
  };

  // The server's end of one request. What it sends arrives in order, if anyone still listens.
  struct Stream {
    void Deliver(std::function<void(const kube::WireReader&)> step, absl::Duration lag = {}) const {
      const auto found = state->streams.find(id);
      if (found == state->streams.end()) return;
      base::MonoTime& last = found->second.last_delivery;
      last = std::max(last, network.loop_.Mono() + network.Latency() + lag);
      network.Schedule(last - network.loop_.Mono(), [*this, step = std::move(step)] {
        if (!state->stalled) state->last_received = network.loop_.Mono();
        const auto reading = state->streams.find(id);
        if (reading != state->streams.end() && !state->stalled)
          step(kube::WireReader(reading->second.reader));
      });
    }

    void End(const absl::Status& status) const {
      Deliver([*this, status](const kube::WireReader& reader) {
        state->streams.erase(id);
        reader.done(status);
      });
    }

    void Data(std::string bytes, absl::Duration lag = {}) const {
      if (!bytes.empty())
        Deliver([bytes = std::move(bytes)](const kube::WireReader& reader) { reader.data(bytes); },
                lag);
    }

    void Answer(const kube::WireRequest& request, ModelServer::Reply reply) const {
      if (!state->streams.contains(id)) return;
      if (std::cmp_less(network.loop_.Below(100), network.faults.lost_reply_percent))
        return End(absl::UnavailableError("the stream was reset"));
      HttpFields headers = {
          {"date", absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", network.loop_.TrueNow(),
                                    absl::UTCTimeZone())}};
      if (reply.status == 429) headers.emplace_back("retry-after", "1");
      Deliver([state = state, status = reply.status, headers](const kube::WireReader& reader) {
        if (status == 401) state->open = false;  // GOAWAY, as from kube-apiserver.
        reader.headers(status, headers);
      });
      const auto watch_time = reply.status == 200 ? ModelServer::WatchTime(request) : std::nullopt;
      Data(std::move(reply.body), watch_time ? network.faults.watch_lag : absl::ZeroDuration());
      if (!watch_time) return End(absl::OkStatus());
      Reading& reading = state->streams.at(id);
      reading.watch = network.server_.Follow(request, [*this](std::string frame) {
        Data(std::move(frame), network.faults.watch_lag);
      });
      reading.watch_end = network.loop_.After(*watch_time, [*this] { End(absl::OkStatus()); });
    }

    SimNetwork& network;
    std::shared_ptr<State> state;
    int id;
  };

  void Disturb(bool stall) {
    if (stall) state_->stalled = true;
    if (state_->stalled) return;
    state_->open = false;
    for (auto& [id, reading] : state_->streams) {
      reading.watch.Reset();
      Stream{network_, state_, id}.End(absl::UnavailableError("the connection was reset"));
    }
  }

  SimNetwork& network_;
  const std::shared_ptr<const base::KeyPair> pair_;
  const int process_;
  const std::shared_ptr<State> state_ = std::make_shared<State>();
  base::Handle disturbed_;
};

base::Handle SimNetwork::Resolve(
    const std::string& /*host*/,
    std::function<void(absl::StatusOr<std::vector<std::string>>)> done) {
  return loop_.After(Latency(),
                     [done = std::move(done)] { done(std::vector<std::string>{"192.0.2.1"}); });
}

base::Handle SimNetwork::Connect(
    kube::Dial dial, std::function<void(absl::StatusOr<std::unique_ptr<kube::Connection>>)> done) {
  return loop_.After(3 * Latency(), [this, pair = dial.pair, done = std::move(done)] {
    if (faults.refusing) return done(absl::UnavailableError("connection refused"));
    if (!faults.silent)
      done(std::unique_ptr<kube::Connection>(std::make_unique<Wire>(*this, pair)));
  });
}

void SimNetwork::Schedule(absl::Duration delay, std::function<void()> task) {
  const uint64_t id = next_task_++;
  tasks_[id] = loop_.After(delay, [this, id, task = std::move(task)] {
    tasks_.erase(id);
    task();
  });
}

bool SimNetwork::Trusts(const base::Certificate& certificate) const {
  return certificate.issuer_common_name == client_ca && certificate.not_before <= loop_.TrueNow() &&
         loop_.TrueNow() <= certificate.not_after;
}

ModelServer::Reply SimNetwork::Serve(const base::KeyPair* pair, int sender,
                                     const kube::WireRequest& request) {
  const HttpFields::value_type bearer("authorization", absl::StrCat("Bearer ", kToken));
  std::string user;
  if (token_valid && std::ranges::count(request.headers, bearer) > 0) user = kBootstrapUser;
  if (pair != nullptr && Trusts(pair->leaf())) user = pair->leaf().names.common_name;

  ModelServer::Reply reply = ModelServer::Error(401, "Unauthorized");
  if (faults.error != 0 && std::cmp_less(loop_.Below(100), faults.error_percent)) {
    reply = ModelServer::Error(faults.error, "Injected");
  } else if (!user.empty()) {
    reply = server_.Serve(user, request);
  }
  arrived_.Emit({sender, request, reply.status});
  return reply;
}

}  // namespace mooring::sim
