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
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace mooring::sim {
namespace {

constexpr size_t kHeaderSize = 200;
constexpr size_t kHandshakeSize = 3000;
// On a link with limited speed, a reply arrives in pieces of this size.
constexpr size_t kPieceSize = 4096;

}  // namespace

// One simulated connection.
class SimNetwork::SimConnection final : public kube::Connection {
 public:
  SimConnection(SimNetwork& network, std::shared_ptr<const base::KeyPair> pair)
      : network_(network),
        pair_(std::move(pair)),
        process_(network.process),
        http1_(network.faults.http1),
        max_streams_(http1_ ? 1 : network.faults.max_streams),
        cut_or_stalled_(
            network.cut_or_stalled_.Subscribe([this](bool stall) { CutOrStall(stall); })) {
    state_->last_received = network.loop_.Mono();
  }
  ~SimConnection() override { state_->streams.clear(); }

  bool open() const override { return state_->open; }
  bool has_room() const override { return state_->streams.size() < max_streams_; }
  bool multiplexed() const override { return !http1_; }
  base::MonoTime last_received() const override { return state_->last_received; }

  base::Handle Ping(std::function<void()> answered) override {
    return network_.loop_.After(2 * network_.Latency(), [&loop = network_.loop_, state = state_,
                                                         answered = std::move(answered)] {
      if (state->stalled) return;
      state->last_received = loop.Mono();
      answered();
    });
  }

  base::Handle Send(kube::WireRequest request, kube::WireReader reader) override {
    const Stream stream{network_, state_, state_->next_stream++};
    state_->streams[stream.id].reader = std::move(reader);
    if (!state_->open) {
      stream.End(absl::AbortedError("the connection is closed"));
    } else if (!state_->stalled && !network_.Hangs(request)) {
      const absl::Duration delay =
          network_.Latency() + network_.TransferTime(kHeaderSize + request.body.size());
      network_.Schedule(delay,
                        [stream, pair = pair_, process = process_, request = std::move(request)] {
                          SimNetwork& network = stream.network;
                          const int percent = network.faults.nonsense_percent;
                          if (percent > 0 && std::cmp_less(network.loop_.Below(100), percent)) {
                            // Answering an empty request keeps the reply from turning into a watch.
                            return stream.Answer({}, network.Nonsense());
                          }
                          stream.Answer(request, network.Serve(pair.get(), process, request));
                        });
    }
    return base::Handle([state = state_, id = stream.id, http1 = http1_] {
      if (state->streams.erase(id) > 0 && http1) state->open = false;
    });
  }

 private:
  struct OpenStream {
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
    std::map<int, OpenStream> streams;
  };

  // The server's end of one request. What it sends arrives in order, if anyone still listens.
  struct Stream {
    void Deliver(std::function<void(const kube::WireReader&)> step, size_t size = 0,
                 absl::Duration lag = {}) const {
      const auto found = state->streams.find(id);
      if (found == state->streams.end()) return;
      base::MonoTime& last = found->second.last_delivery;
      last = std::max(last, network.loop_.Mono() + network.Latency() + lag) +
             network.TransferTime(size);
      network.Schedule(last - network.loop_.Mono(), [*this, step = std::move(step)] {
        if (!state->stalled) state->last_received = network.loop_.Mono();
        const auto stream = state->streams.find(id);
        if (stream != state->streams.end() && !state->stalled)
          step(kube::WireReader(stream->second.reader));
      });
    }

    void End(const absl::Status& status) const {
      Deliver([*this, status](const kube::WireReader& reader) {
        state->streams.erase(id);
        reader.done(status);
      });
    }

    void Data(const std::string& bytes, absl::Duration lag = {}) const {
      const size_t step = network.faults.bytes_per_second == 0 ? bytes.size() : kPieceSize;
      for (size_t offset = 0; offset < bytes.size(); offset += step) {
        const std::string piece = bytes.substr(offset, step);
        Deliver([piece](const kube::WireReader& reader) { reader.data(piece); }, piece.size(), lag);
      }
    }

    void Answer(const kube::WireRequest& request, const ModelServer::Reply& reply) const {
      if (!state->streams.contains(id)) return;
      if (std::cmp_less(network.loop_.Below(100), network.faults.lost_reply_percent))
        return End(absl::UnavailableError("the stream was reset"));
      HttpFields headers = {
          {"date", absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", network.loop_.TrueNow(),
                                    absl::UTCTimeZone())}};
      if (reply.status == 429) headers.emplace_back("retry-after", "1");
      Deliver(
          [state = state, status = reply.status, headers](const kube::WireReader& reader) {
            if (status == 401) state->open = false;  // GOAWAY, as from kube-apiserver.
            reader.headers(status, headers);
          },
          kHeaderSize);
      const auto watch_time = reply.status == 200 ? ModelServer::WatchTime(request) : std::nullopt;
      Data(reply.body, absl::ZeroDuration());
      if (!watch_time) return End(absl::OkStatus());
      OpenStream& stream = state->streams.at(id);
      stream.watch = network.server_.Follow(
          request, [*this](const std::string& frame) { Data(frame, network.faults.watch_lag); });
      stream.watch_end = network.loop_.After(*watch_time, [*this] { End(absl::OkStatus()); });
    }

    SimNetwork& network;
    std::shared_ptr<State> state;
    int id;
  };

  void CutOrStall(bool stall) {
    if (stall) state_->stalled = true;
    if (state_->stalled) return;
    state_->open = false;
    for (auto& [id, stream] : state_->streams) {
      stream.watch.Reset();
      Stream{network_, state_, id}.End(absl::UnavailableError("the connection was reset"));
    }
  }

  SimNetwork& network_;
  const std::shared_ptr<const base::KeyPair> pair_;
  const int process_;
  const bool http1_;
  const size_t max_streams_;
  const std::shared_ptr<State> state_ = std::make_shared<State>();
  base::Handle cut_or_stalled_;
};

base::Handle SimNetwork::Resolve(
    const std::string& /*host*/,
    std::function<void(absl::StatusOr<std::vector<std::string>>)> done) {
  auto timer = std::make_unique<base::Handle>();
  FinishLookUp(*timer, Latency() + faults.round_trip / 2, std::move(done));
  return base::Handle::Own(std::move(timer));
}

void SimNetwork::FinishLookUp(base::Handle& timer, absl::Duration delay, Resolved done) {
  timer = loop_.After(delay, [this, &timer, done = std::move(done)] {
    if (faults.hung_lookups) return FinishLookUp(timer, absl::Seconds(1), done);
    done(std::vector<std::string>{"192.0.2.1"});
  });
}

base::Handle SimNetwork::Connect(
    kube::Dial dial, std::function<void(absl::StatusOr<std::unique_ptr<kube::Connection>>)> done) {
  auto timer = std::make_unique<base::Handle>();
  *timer = loop_.After(2 * Latency(), [this, &timer = *timer, dial = std::move(dial), done] {
    if (faults.refusing || dial.host == faults.gone_host)
      return done(absl::UnavailableError("connection refused"));
    if (faults.silent) return;
    if (dial.progress) dial.progress("the TLS handshake");
    const absl::Duration handshake =
        Latency() + faults.round_trip / 2 + TransferTime(kHandshakeSize);
    timer = loop_.After(handshake, [this, pair = dial.pair, done] {
      if (faults.refusing) return done(absl::UnavailableError("connection refused"));
      if (pair && pair->key && pair->key->reference() != nullptr) {
        const absl::Status signing = pair->key->Sign(base::kEcdsaP256Sha256, "handshake").status();
        if (!signing.ok()) return done(absl::FailedPreconditionError(signing.message()));
      }
      // Like a real connection, it does not keep the key.
      const auto presented =
          pair ? std::make_shared<const base::KeyPair>(base::KeyPair{pair->chain}) : nullptr;
      if (!faults.silent)
        done(std::unique_ptr<kube::Connection>(std::make_unique<SimConnection>(*this, presented)));
    });
  });
  return base::Handle::Own(std::move(timer));
}

absl::Duration SimNetwork::Latency() {
  return loop_.Between(absl::Milliseconds(1), absl::Milliseconds(20)) + faults.round_trip / 2;
}

absl::Duration SimNetwork::TransferTime(size_t size) const {
  if (faults.bytes_per_second == 0) return absl::ZeroDuration();
  return absl::Seconds(size) / faults.bytes_per_second;
}

bool SimNetwork::Hangs(const kube::WireRequest& request) const {
  return !faults.hung_path.empty() && absl::StrContains(request.target, faults.hung_path) &&
         (faults.hung_method.empty() || request.method == faults.hung_method);
}

ModelServer::Reply SimNetwork::Nonsense() {
  switch (loop_.Below(4)) {
    case 0:
      return {.status = 302};
    case 1:
      return {.status = 200};
    case 2:
      return {.status = 200, .body = "<html>Please sign in.\n\x1b[2J</html>"};
    default:
      return {.status = 200, .body = std::string("k8s\0\x12\x7f\x01", 7)};
  }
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
