#include "e2e/harness/relay.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "base/net/ip.h"
#include "base/thread/mutex.h"
#include "base/util/descriptor.h"
#include "e2e/harness/harness.h"
#include "tools/cluster/socket.h"

namespace mooring::e2e {
namespace {

constexpr size_t kPacketSize = 1460;
constexpr size_t kUnlimitedPacketSize = 16384;
// These stand for TCP's windows, and bound what the relay takes from a sender.
constexpr size_t kMaxPacketsInFlight = 256;
constexpr int kSlowReceiveBuffer = 32 << 10;

// One direction of the link, which all connections share.
class Wire {
 public:
  struct Schedule {
    absl::Time sent;  // When the packet's last byte has left.
    absl::Time arrives;
  };

  void Set(absl::Duration delay, int bytes_per_second) {
    const base::MutexLock lock(mutex_);
    delay_ = delay;
    bytes_per_second_ = bytes_per_second;
  }

  absl::Duration delay() {
    const base::MutexLock lock(mutex_);
    return delay_;
  }

  bool limited() {
    const base::MutexLock lock(mutex_);
    return bytes_per_second_ != 0;
  }

  size_t bytes() {
    const base::MutexLock lock(mutex_);
    return bytes_;
  }

  Schedule Transmit(size_t size) {
    const base::MutexLock lock(mutex_);
    bytes_ += size;
    free_at_ = std::max(free_at_, absl::Now());
    if (bytes_per_second_ != 0) free_at_ += absl::Seconds(size) / bytes_per_second_;
    return {free_at_, free_at_ + delay_};
  }

 private:
  base::Mutex mutex_;
  absl::Duration delay_ ABSL_GUARDED_BY(mutex_);
  int bytes_per_second_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time free_at_ ABSL_GUARDED_BY(mutex_);
};

// One relayed connection, with a thread for each direction.
class Link {
 public:
  Link(base::Descriptor client, base::Descriptor server, Wire& up, Wire& down, bool stalled)
      : client_(std::move(client)),
        server_(std::move(server)),
        stalled_(stalled),
        requests_([this, &up] { Pump(client_.get(), server_.get(), up, 2 * up.delay()); }),
        replies_([this, &down] { Pump(server_.get(), client_.get(), down, {}); }) {}

  ~Link() {
    shutdown(client_.get(), SHUT_RDWR);
    shutdown(server_.get(), SHUT_RDWR);
    {
      const base::MutexLock lock(mutex_);
      closing_ = true;
      mutex_.NotifyAll();
    }
    requests_.join();
    replies_.join();
  }

  void SetStalled(bool stalled) {
    const base::MutexLock lock(mutex_);
    stalled_ = stalled;
    mutex_.NotifyAll();
  }

  void LoseReplies() {
    const base::MutexLock lock(mutex_);
    loses_replies_ = true;
  }

  bool Ended() {
    const base::MutexLock lock(mutex_);
    return open_directions_ == 0;
  }

 private:
  struct Packet {
    absl::Time arrives;
    std::string bytes;  // Empty for the end of the stream.
  };

  void Pump(int from, int to, Wire& wire, absl::Duration handshake) {
    std::deque<Packet> in_flight;
    absl::Time next_read = absl::Now() + handshake;
    for (bool open = true; open;) {
      const absl::Time next_arrival =
          in_flight.empty() ? absl::InfiniteFuture() : in_flight.front().arrives;
      if (next_arrival <= absl::Now()) {
        open = Deliver(to, in_flight.front().bytes);
        in_flight.pop_front();
      } else if (in_flight.size() == kMaxPacketsInFlight) {
        open = SleepUntil(next_arrival);
      } else if (absl::Now() < next_read) {
        open = SleepUntil(std::min(next_read, next_arrival));
      } else if (Readable(from, next_arrival)) {
        std::string bytes = ReadPacket(from, wire.limited());
        const Wire::Schedule schedule = wire.Transmit(bytes.size());
        next_read = bytes.empty() ? absl::InfiniteFuture() : schedule.sent;
        in_flight.push_back({schedule.arrives, std::move(bytes)});
      }
    }
    shutdown(to, SHUT_RDWR);
    const base::MutexLock lock(mutex_);
    --open_directions_;
  }

  static bool Readable(int fd, absl::Time deadline) {
    pollfd readable{.fd = fd, .events = POLLIN};
    const timespec timeout =
        absl::ToTimespec(std::clamp(deadline - absl::Now(), absl::ZeroDuration(), absl::Hours(1)));
    return ppoll(&readable, 1, &timeout, nullptr) > 0;
  }

  static std::string ReadPacket(int fd, bool limited) {
    if (limited) setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &kSlowReceiveBuffer, sizeof(int));
    std::string bytes(limited ? kPacketSize : kUnlimitedPacketSize, '\0');
    bytes.resize(std::max<ssize_t>(read(fd, bytes.data(), bytes.size()), 0));
    return bytes;
  }

  // Both return whether this direction is still open.
  bool SleepUntil(absl::Time time) {
    const base::MutexLock lock(mutex_);
    return !mutex_.Await([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return closing_; },
                         time - absl::Now());
  }

  bool Deliver(int to, const std::string& bytes) {
    base::MutexLock lock(mutex_);
    mutex_.Await([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return closing_ || !stalled_; });
    const bool lost = loses_replies_ && to == client_.get();
    lock.Unlock();
    return !bytes.empty() && (lost || send(to, bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0);
  }

  const base::Descriptor client_;
  const base::Descriptor server_;
  base::Mutex mutex_;
  bool stalled_ ABSL_GUARDED_BY(mutex_);
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  bool loses_replies_ ABSL_GUARDED_BY(mutex_) = false;
  int open_directions_ ABSL_GUARDED_BY(mutex_) = 2;
  std::thread requests_;
  std::thread replies_;
};

}  // namespace

struct Relay::State {
  void Accept(int fd) {
    while (base::Descriptor client{accept4(fd, nullptr, nullptr, SOCK_CLOEXEC)}) {
      auto server = cluster::Connect("127.0.0.1", target_port);
      const base::MutexLock lock(mutex);
      ++accepted;
      std::erase_if(links, [](const auto& link) { return link->Ended(); });
      if (!server.ok()) continue;
      links.push_back(
          std::make_unique<Link>(std::move(client), *std::move(server), up, down, stall_new));
    }
  }

  void SetStalled(bool open_ones, bool new_ones) {
    const base::MutexLock lock(mutex);
    stall_new = new_ones;
    for (const auto& link : links) link->SetStalled(open_ones);
  }

  int target_port;
  std::string address;
  int port;

  Wire up;
  Wire down;

  base::Mutex listener_mutex ABSL_ACQUIRED_BEFORE(mutex);
  base::Descriptor listener ABSL_GUARDED_BY(listener_mutex);
  std::thread acceptor ABSL_GUARDED_BY(listener_mutex);

  base::Mutex mutex;
  std::vector<std::unique_ptr<Link>> links ABSL_GUARDED_BY(mutex);
  bool stall_new ABSL_GUARDED_BY(mutex) = false;
  int accepted ABSL_GUARDED_BY(mutex) = 0;
};

Relay::Relay() : Relay(TheCluster().port()) {}

Relay::Relay(int target_port, const std::string& address, int port)
    : state_(std::make_unique<State>(target_port, address, port != 0 ? port : cluster::NewPort())) {
  Up();
}

Relay::~Relay() { Down(); }

int Relay::port() const { return state_->port; }

std::string Relay::url() const { return "https://" + base::JoinHostPort(state_->address, port()); }

int Relay::connections() const {
  const base::MutexLock lock(state_->mutex);
  return state_->accepted;
}

size_t Relay::bytes() const { return state_->up.bytes() + state_->down.bytes(); }

void Relay::Up() {
  state_->SetStalled(false, false);
  const base::MutexLock lock(state_->listener_mutex);
  if (state_->listener) return;
  state_->listener = Must(cluster::Listen(state_->address, port()));
  state_->acceptor = std::thread([this, fd = state_->listener.get()] { state_->Accept(fd); });
}

void Relay::Down() {
  const base::MutexLock lock(state_->listener_mutex);
  if (!state_->listener) return;
  shutdown(state_->listener.get(), SHUT_RDWR);
  state_->acceptor.join();
  state_->listener = {};
  Cut();
}

void Relay::Cut() {
  const base::MutexLock lock(state_->mutex);
  state_->links.clear();
}

void Relay::Stall() { state_->SetStalled(true, false); }

void Relay::StallAll() { state_->SetStalled(true, true); }

void Relay::LoseReplies() {
  const base::MutexLock lock(state_->mutex);
  for (const auto& link : state_->links) link->LoseReplies();
}

void Relay::Slow(absl::Duration round_trip, int bytes_per_second) {
  state_->up.Set(round_trip / 2, bytes_per_second);
  state_->down.Set(round_trip / 2, bytes_per_second);
}

}  // namespace mooring::e2e
