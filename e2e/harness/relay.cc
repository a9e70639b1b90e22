#include "e2e/harness/relay.h"

#include <sys/socket.h>

#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "base/net/ip.h"
#include "base/util/descriptor.h"
#include "e2e/harness/harness.h"
#include "tools/cluster/socket.h"

namespace mooring::e2e {
namespace {

// One relayed connection, with a thread for each direction.
class Link {
 public:
  Link(base::Descriptor client, base::Descriptor server, bool stalled)
      : client_(std::move(client)), server_(std::move(server)), stalled_(stalled) {}

  ~Link() {
    shutdown(client_.get(), SHUT_RDWR);
    shutdown(server_.get(), SHUT_RDWR);
    SetStalled(false);
    requests_.join();
    replies_.join();
  }

  void SetStalled(bool stalled) {
    const std::lock_guard lock(mutex_);
    stalled_ = stalled;
    changed_.notify_all();
  }

  void LoseReplies() {
    const std::lock_guard lock(mutex_);
    loses_replies_ = true;
  }

  bool Ended() {
    const std::lock_guard lock(mutex_);
    return open_directions_ == 0;
  }

 private:
  void Pump(int from, int to) {
    std::array<char, 16384> chunk;
    for (ssize_t size = 1; size > 0;) {
      size = read(from, chunk.data(), chunk.size());
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return !stalled_; });
      const bool lost = loses_replies_ && to == client_.get();
      lock.unlock();
      if (size > 0 && !lost) size = send(to, chunk.data(), size, MSG_NOSIGNAL);
    }
    shutdown(to, SHUT_RDWR);
    const std::lock_guard lock(mutex_);
    --open_directions_;
  }

  const base::Descriptor client_;
  const base::Descriptor server_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool stalled_;
  bool loses_replies_ = false;
  int open_directions_ = 2;
  std::thread requests_{[this] { Pump(client_.get(), server_.get()); }};
  std::thread replies_{[this] { Pump(server_.get(), client_.get()); }};
};

}  // namespace

struct Relay::State {
  void Accept() {
    while (base::Descriptor client{accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      auto server = cluster::Connect("127.0.0.1", target_port);
      const std::lock_guard lock(mutex);
      ++accepted;
      std::erase_if(links, [](const auto& link) { return link->Ended(); });
      if (!server.ok()) continue;
      links.push_back(std::make_unique<Link>(std::move(client), *std::move(server), stall_new));
    }
  }

  void SetStalled(bool open_ones, bool new_ones) {
    const std::lock_guard lock(mutex);
    stall_new = new_ones;
    for (const auto& link : links) link->SetStalled(open_ones);
  }

  int target_port;
  std::string address;
  int port;

  std::mutex listener_mutex;  // For the next two. Taken before `mutex`.
  base::Descriptor listener;
  std::thread acceptor;

  std::mutex mutex;
  std::vector<std::unique_ptr<Link>> links;
  bool stall_new = false;
  int accepted = 0;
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
  const std::lock_guard lock(state_->mutex);
  return state_->accepted;
}

void Relay::Up() {
  state_->SetStalled(false, false);
  const std::lock_guard lock(state_->listener_mutex);
  if (state_->listener) return;
  state_->listener = Must(cluster::Listen(state_->address, port()));
  state_->acceptor = std::thread([this] { state_->Accept(); });
}

void Relay::Down() {
  const std::lock_guard lock(state_->listener_mutex);
  if (!state_->listener) return;
  shutdown(state_->listener.get(), SHUT_RDWR);
  state_->acceptor.join();
  state_->listener = {};
  Cut();
}

void Relay::Cut() {
  const std::lock_guard lock(state_->mutex);
  state_->links.clear();
}

void Relay::Stall() { state_->SetStalled(true, false); }

void Relay::StallAll() { state_->SetStalled(true, true); }

void Relay::LoseReplies() {
  const std::lock_guard lock(state_->mutex);
  for (const auto& link : state_->links) link->LoseReplies();
}

}  // namespace mooring::e2e
