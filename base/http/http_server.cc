#include "base/http/http_server.h"

#include <malloc.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/http/eviction.h"
#include "base/http/routed_request.h"
#include "base/http/server_connection.h"
#include "base/http/signing_queue.h"
#include "base/http/tcp.h"
#include "base/thread/mutex.h"
#include "base/thread/no_throw.h"
#include "base/thread/start_thread.h"
#include "base/util/descriptor.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

using Clock = std::chrono::steady_clock;
using Next = ServerConnection::Next;
using State = ServerConnection::State;

// How epoll's events are labelled. Clients get the numbers that follow.
using Id = uint64_t;
constexpr Id kInboxId = 0;
constexpr Id kListenerId = 1;

constexpr int kAcceptsPerTurn = 16;
// The least time between looks at the deadlines, and between attempts to accept that fail.
constexpr std::chrono::milliseconds kTick(100);
constexpr std::chrono::milliseconds kFarewellTime(250);
// A new connection is not evicted for this long, so that it has time to authenticate.
constexpr std::chrono::seconds kNewClientGrace(1);
// Requests and bodies up to these sizes are ordinary. The limit on connections bounds their total.
constexpr size_t kLargeInputBytes = size_t{8} << 10;
constexpr size_t kLargeBodyBytes = size_t{64} << 10;
// Once about this much has been freed, the allocator is asked to return it to the system.
constexpr size_t kTrimAfterBytes = size_t{1} << 20;
constexpr size_t kConnectionOverheadBytes = size_t{8} << 10;
constexpr std::chrono::seconds kTrimDelay(2);

// Carries tasks from any thread to the server's. Requests share it, since they may outlive the
// server; a task that they post then never runs.
class Inbox {
 public:
  int descriptor() const { return event_.get(); }

  void Post(std::function<void()> task) {
    const MutexLock lock(mutex_);
    tasks_.push_back(std::move(task));
    if (tasks_.size() == 1) eventfd_write(event_.get(), 1);
  }

  std::vector<std::function<void()>> Take() {
    const MutexLock lock(mutex_);
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
    return std::exchange(tasks_, {});
  }

 private:
  const Descriptor event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  Mutex mutex_;
  std::vector<std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
};

class EpollServer final : public HttpServer {
 public:
  EpollServer(Options options, Listener listener)
      : options_(std::move(options)), listener_(std::move(listener)) {}

  absl::Status Start() {
    if (!epoll_ || inbox_->descriptor() < 0) return absl::ErrnoToStatus(errno, "cannot use epoll");
    if (!Watch(EPOLL_CTL_ADD, inbox_->descriptor(), kInboxId, EPOLLIN) ||
        !Watch(EPOLL_CTL_ADD, listener_.socket.get(), kListenerId, 0)) {
      return absl::ErrnoToStatus(errno, "cannot use epoll");
    }
    if (RealLoop* loop = options_.shared_thread) {
      loop->Run([&] { ready_ = loop->WatchReadable(epoll_.get(), [this] { TakeSharedTurn(); }); });
      return absl::OkStatus();
    }
    MOORING_ASSIGN(thread_, StartThread([this] {
                     while (!stopping_) TakeTurn(TimeUntilWake());
                   }));
    return absl::OkStatus();
  }

  ~EpollServer() override {
    if (options_.shared_thread != nullptr) {
      options_.shared_thread->Run([this] {
        ready_.Reset();
        timer_.Reset();
      });
    }
    inbox_->Post([this] { stopping_ = true; });
    if (thread_.joinable()) thread_.join();
    // The handler of an upgraded connection gets a moment to tell its client why it ends.
    for (const auto& [id, client] : clients_) {
      SocketStream& stream = *client.connection.stream();
      stream.upgraded() ? stream.InterruptReads() : stream.Interrupt();
    }
    const Deadline deadline = Clock::now() + kFarewellTime;
    for (const auto& [id, client] : clients_) {
      AwaitDescriptor(client.connection.stream()->descriptor(), POLLHUP, deadline);
      client.connection.stream()->Interrupt();
    }
  }

  int port() const override { return listener_.port; }

  void Serve(Callbacks callbacks) override {
    inbox_->Post([this, callbacks = std::move(callbacks)] {
      callbacks_ = callbacks;
      Watch(EPOLL_CTL_MOD, listener_.socket.get(), kListenerId, EPOLLIN);
    });
  }

  void SetCertificate(std::shared_ptr<const KeyPair> pair) override {
    inbox_->Post([this, pair = std::move(pair)] { pair_ = pair; });
  }

 private:
  bool Watch(int operation, int descriptor, Id id, uint32_t events) {
    epoll_event event{.events = events, .data = {.u64 = id}};
    return epoll_ctl(epoll_.get(), operation, descriptor, &event) == 0;
  }

  std::chrono::milliseconds TimeUntilWake() const {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(wake_at_ - Clock::now());
    return std::chrono::milliseconds(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
  }

  void TakeTurn(std::chrono::milliseconds patience) {
    std::array<epoll_event, 64> buffer{};
    const int count =
        epoll_wait(epoll_.get(), buffer.data(), buffer.size(), static_cast<int>(patience.count()));
    // The inbox goes first, so that a new connection gets the latest certificate.
    for (const auto& task : inbox_->Take()) Survive(kListenerId, task);
    for (const epoll_event& event : std::span(buffer.data(), std::max(count, 0))) {
      const Id id = event.data.u64;
      Survive(id, [&] { id == kListenerId ? AcceptClients() : OnReady(id); });
    }
    if (Clock::now() >= wake_at_) Survive(kListenerId, [this] { RunTimers(); });
  }

  void TakeSharedTurn() {
    TakeTurn({});
    timer_ = options_.shared_thread->After(absl::FromChrono(TimeUntilWake()),
                                           [this] { TakeSharedTurn(); });
  }

  // Runs one step. If it throws, as when memory runs out, only the client that it serves is lost.
  template <typename Step>
  void Survive(Id id, const Step& step) {
    const absl::Status thrown = CatchExceptions(step);
    if (thrown.ok()) return;
    WakeBy(Clock::now() + kTick);
    CatchExceptions([&] {
      if (clients_.contains(id)) Close(id);
      options_.log.Warning("A port could not serve a client", {{"port", port()}, {"err", thrown}});
    }).IgnoreError();
  }

  void WakeBy(Deadline time) { wake_at_ = std::min(wake_at_, time); }

  void RunTimers() {
    const Deadline now = Clock::now();
    wake_at_ = Deadline::max();
    for (auto next = clients_.begin(); next != clients_.end();) {
      const auto& [id, client] = *next++;
      if (client.connection.deadline() <= now) {
        Close(id);
      } else {
        WakeBy(std::max(client.connection.deadline(), now + kTick));
      }
    }
    if (accept_paused_) {
      accept_paused_ = false;
      Watch(EPOLL_CTL_MOD, listener_.socket.get(), kListenerId, EPOLLIN);
      AcceptClients();
    }
    if (trim_at_ <= now) {
      trim_at_ = Deadline::max();
      freed_bytes_ = 0;
#ifdef __GLIBC__
      malloc_trim(0);
#endif
    }
    WakeBy(trim_at_);
  }

  // The allocator keeps freed memory for reuse, which would leave the process at its peak size.
  void NoteFreed(size_t bytes) {
    freed_bytes_ += bytes;
    if (freed_bytes_ < kTrimAfterBytes) return;
    trim_at_ = std::min(trim_at_, Clock::now() + kTrimDelay);
    WakeBy(trim_at_);
  }

  void AcceptClients() {
    for (int i = 0; i < kAcceptsPerTurn; ++i) {
      if (!AwaitDescriptor(listener_.socket.get(), POLLIN, Clock::now())) {
        return ReportAccepting(absl::OkStatus());
      }
      if (Count(false) >= MaxConnections() && !Evict(false)) return PauseAccepting();
      absl::StatusOr<Accepted> accepted = AcceptTcp(listener_);
      if (absl::IsNotFound(accepted.status())) return;
      // The usual cause is that the process has run out of descriptors.
      if (!accepted.ok() && Evict(false)) continue;
      ReportAccepting(accepted.status());
      if (!accepted.ok()) return PauseAccepting();
      const Id id = next_id_++;
      const int socket = accepted->socket.get();
      clients_.emplace(id, ServerClient{.connection = {options_, *std::move(accepted), pair_}});
      if (Watch(EPOLL_CTL_ADD, socket, id, EPOLLIN | EPOLLONESHOT)) {
        WakeBy(clients_.at(id).connection.deadline());
      } else {
        Close(id);
      }
    }
  }

  void ReportAccepting(const absl::Status& status) {
    if (status != accept_status_ && callbacks_.accepting) callbacks_.accepting(status);
    accept_status_ = status;
  }

  // Leaves new clients in the kernel's queue for a moment.
  void PauseAccepting() {
    accept_paused_ = true;
    Watch(EPOLL_CTL_MOD, listener_.socket.get(), kListenerId, 0);
    WakeBy(Clock::now() + kTick);
  }

  size_t MaxConnections() const {
    rlimit files{.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    const double share = static_cast<double>(files.rlim_cur) * options_.descriptor_share;
    return static_cast<size_t>(std::clamp<double>(share, 1, options_.max_connections));
  }

  size_t Count(bool authenticated) const {
    return std::ranges::count(clients_, authenticated,
                              [](const auto& entry) { return entry.second.authenticated; });
  }

  // Closes one connection of that kind, and returns false if none may be closed yet.
  bool Evict(bool authenticated) {
    std::vector<Id> ids;
    std::vector<EvictionCandidate> candidates;
    for (const auto& [id, client] : clients_) {
      const ServerConnection& connection = client.connection;
      if (client.authenticated != authenticated || connection.state() == State::kInHandler)
        continue;
      ids.push_back(id);
      candidates.push_back(
          {connection.peer()->address, connection.last_used(), connection.is_new()});
    }
    if (ids.empty()) return false;
    const size_t index = ChooseEviction(candidates);
    const EvictionCandidate& chosen = candidates[index];
    if (!authenticated && chosen.is_new && Clock::now() < chosen.last_used + kNewClientGrace) {
      return false;
    }
    options_.log.Verbose(3, "Closing a connection to make room for another",
                         {{"port", port()}, {"client", chosen.address}});
    Close(ids[index]);
    return true;
  }

  // Closes the unauthenticated connections that hold the most until the rest fit their limit.
  void LimitUnauthenticatedBytes() {
    std::multimap<size_t, Id, std::greater<>> large;
    size_t total = 0;
    for (const auto& [id, client] : clients_) {
      const size_t bytes = client.connection.input_bytes();
      if (client.authenticated || bytes <= kLargeInputBytes) continue;
      large.emplace(bytes, id);
      total += bytes;
    }
    for (const auto& [bytes, id] : large) {
      if (total <= options_.max_unauthenticated_bytes) return;
      total -= bytes;
      Close(id);
    }
  }

  // Keeps the newest response bodies that fit their limit, and always the very newest.
  void LimitResponseBytes(bool authenticated) {
    std::multimap<Deadline, Id, std::greater<>> newest_first;
    for (const auto& [id, client] : clients_) {
      if (client.authenticated == authenticated &&
          client.connection.body_bytes() > kLargeBodyBytes) {
        newest_first.emplace(client.connection.last_used(), id);
      }
    }
    std::set<const std::string*> kept;
    size_t total = 0;
    for (const auto& [began, id] : newest_first) {
      const std::string* body = clients_.at(id).connection.body();
      if (kept.contains(body)) continue;
      if (!kept.empty() && total + body->size() > options_.max_response_bytes) {
        Close(id);
      } else {
        kept.insert(body);
        total += body->size();
      }
    }
  }

  void Close(Id id) {
    signing_.Remove(id);
    const auto closed = clients_.extract(id);
    const ServerClient& client = closed.mapped();
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, client.connection.stream()->descriptor(), nullptr);
    // A handler's thread may still share the socket.
    if (client.connection.state() != State::kDraining) client.connection.stream()->Interrupt();
    NoteFreed(kConnectionOverheadBytes + client.connection.input_bytes() +
              client.connection.body_bytes());
    if (client.abandoned) client.abandoned();
  }

  void OnReady(Id id) {
    const auto found = clients_.find(id);
    if (found == clients_.end()) return;
    // In these states, the only event that is watched for is the client's leaving.
    if (const State state = found->second.connection.state();
        state == State::kPending || state == State::kSigning) {
      if (found->second.connection.stream()->Closed()) Close(id);
      return;
    }
    Advance(id, found->second);
  }

  void Change(Id id, const std::function<void(ServerClient&)>& change) {
    const auto found = clients_.find(id);
    if (found == clients_.end()) return;
    const bool was_authenticated = found->second.authenticated;
    change(found->second);
    const bool authenticated = found->second.authenticated;
    if (found->second.connection.body_bytes() > kLargeBodyBytes) {
      LimitResponseBytes(authenticated);
    } else if (authenticated != was_authenticated) {
      LimitConnections(authenticated);
    }
    if (clients_.contains(id)) Survive(id, [&] { Advance(id, found->second); });
  }

  void LimitConnections(bool authenticated) {
    if (Count(authenticated) > MaxConnections()) Evict(authenticated);
  }

  void Advance(Id id, ServerClient& client) {
    ServerConnection& connection = client.connection;
    if (connection.state() == State::kPending || connection.state() == State::kInHandler) return;
    const size_t body_bytes = connection.body_bytes();
    const Next next = connection.Advance();
    if (connection.body_bytes() < body_bytes) NoteFreed(body_bytes);
    if (next == Next::kClose) return Close(id);

    uint32_t events = next == Next::kAwaitWritable ? EPOLLOUT : EPOLLIN;
    // A plain client may close its half and still want the response, as netcat does.
    if (next == Next::kRoute || next == Next::kSign)
      events = options_.tls ? uint32_t{EPOLLRDHUP} : 0;
    Watch(EPOLL_CTL_MOD, connection.stream()->descriptor(), id, events | EPOLLONESHOT);
    WakeBy(connection.deadline());
    if (next == Next::kRoute) Route(id, client);
    if (next == Next::kSign)
      signing_.Add(id, connection.peer()->address, connection.stream()->TakeSignatureWork());
    if (next == Next::kCheckPeer && callbacks_.authenticated &&
        callbacks_.authenticated(*connection.peer())) {
      client.authenticated = true;
      LimitConnections(true);
    } else if (!client.authenticated && connection.input_bytes() > kLargeInputBytes) {
      LimitUnauthenticatedBytes();
    }
  }

  void Route(Id id, ServerClient& client) {
    const auto post = [this, inbox = inbox_, id](std::function<void(ServerClient&)> change) {
      inbox->Post([this, id, change = std::move(change)] { Change(id, change); });
    };
    callbacks_.route(std::make_shared<RoutedRequest>(client, post, options_.log));
  }

  const Options options_;
  const Listener listener_;
  const Descriptor epoll_{epoll_create1(EPOLL_CLOEXEC)};
  const std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  std::thread thread_;

  // Only the server's thread uses these.
  Handle ready_;  // These two bring its turns on a shared thread.
  Handle timer_;
  Callbacks callbacks_;
  std::shared_ptr<const KeyPair> pair_;
  std::map<Id, ServerClient> clients_;
  SigningQueue signing_{
      [inbox = inbox_](std::function<void()> task) { inbox->Post(std::move(task)); },
      [this](Id id, const std::string& signature) {
        Change(id, [&](ServerClient& client) { client.connection.SupplySignature(signature); });
      }};
  Id next_id_ = kListenerId + 1;
  absl::Status accept_status_;
  bool accept_paused_ = false;
  bool stopping_ = false;
  size_t freed_bytes_ = 0;
  Deadline trim_at_ = Deadline::max();
  Deadline wake_at_ = Deadline::max();
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Listen(Options options) {
  MOORING_ASSIGN(Listener listener, ListenTcp(options.address, options.port));
  auto server = std::make_unique<EpollServer>(std::move(options), std::move(listener));
  MOORING_TRY(server->Start());
  return server;
}

}  // namespace mooring::base
