#include "base/http/http_server.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <exception>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/http/http_request.h"
#include "base/http/server_exchange.h"
#include "base/http/socket_stream.h"
#include "base/http/tcp.h"
#include "base/tls/server_tls.h"
#include "base/util/descriptor.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

constexpr absl::Duration kLastWords = absl::Seconds(1);
constexpr absl::Duration kAcceptPause = absl::Milliseconds(100);

class ThreadedServer final : public HttpServer {
 public:
  ThreadedServer(Options options, Listener listener, Descriptor stop, bssl::UniquePtr<SSL_CTX> tls)
      : options_(std::move(options)),
        listener_(std::move(listener)),
        stop_(std::move(stop)),
        tls_(std::move(tls)) {}

  ~ThreadedServer() override {
    eventfd_write(stop_.get(), 1);
    if (acceptor_.joinable()) acceptor_.join();
    std::unique_lock lock(mutex_);
    for (Client& client : clients_) Dismiss(client);
    left_.wait(lock, [this] { return clients_.empty(); });
    lock.unlock();
    if (last_to_leave_.joinable()) last_to_leave_.join();
  }

  int port() const override { return listener_.port; }

  void Serve(Handler handler) override {
    handler_ = std::move(handler);
    acceptor_ = std::thread([this] { Accept(); });
  }

  void SetCertificate(std::shared_ptr<const KeyPair> pair) override {
    const std::lock_guard lock(mutex_);
    pair_ = std::move(pair);
  }

 private:
  struct Client {
    explicit Client(Descriptor socket) : stream(std::move(socket)) {}

    SocketStream stream;
    // Guarded by mutex_.
    std::thread thread;
    bool being_served = false;
    bool dismissed = false;
  };
  using Clients = std::list<Client>;

  void Accept() {
    std::array<pollfd, 2> sources{{{stop_.get(), POLLIN, 0}, {listener_.socket.get(), POLLIN, 0}}};
    while (poll(sources.data(), sources.size(), -1) < 0 || sources[0].revents == 0) {
      Descriptor socket = AcceptTcp(listener_);
      if (socket) {
        Admit(std::move(socket));
      } else if (errno != EAGAIN && errno != ECONNABORTED) {
        // Out of descriptors, most likely, and the listener stays readable meanwhile.
        AwaitDescriptor(stop_.get(), POLLIN, DeadlineIn(kAcceptPause));
      }
    }
  }

  void Admit(Descriptor socket) {
    std::unique_lock lock(mutex_);
    if (clients_.size() >= options_.max_connections) {
      const auto idlest = std::ranges::find(clients_, false, &Client::being_served);
      if (idlest == clients_.end()) {
        return options_.log.Verbose(2, "Turning away a client: every connection is busy",
                                    {{"port", port()}});
      }
      Dismiss(*idlest);
      left_.wait(lock, [this] { return clients_.size() < options_.max_connections; });
    }
    const auto client = clients_.emplace(clients_.end(), std::move(socket));
    try {
      client->thread = std::thread([this, client] {
        Converse(client);
        Leave(client);
      });
    } catch (const std::system_error& error) {
      options_.log.Warning("Turning away a client: cannot start a thread", {{"err", error.what()}});
      clients_.erase(client);
    }
  }

  static void Dismiss(Client& client) {
    client.dismissed = true;
    client.stream.Interrupt();
  }

  // A thread cannot join itself, so each joins the one that left before it.
  void Leave(Clients::iterator client) {
    std::unique_lock lock(mutex_);
    std::thread previous = std::exchange(last_to_leave_, std::move(client->thread));
    clients_.erase(client);
    left_.notify_all();
    lock.unlock();
    if (previous.joinable()) previous.join();
  }

  // Keeps the list in the order of last use. False if the client has been dismissed.
  bool MarkServed(Clients::iterator client, bool being_served) {
    const std::lock_guard lock(mutex_);
    client->being_served = being_served && !client->dismissed;
    clients_.splice(clients_.end(), clients_, client);
    return !client->dismissed;
  }

  absl::Status Handshake(SocketStream& stream) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const KeyPair> pair = pair_;
    lock.unlock();
    bssl::UniquePtr<SSL> ssl(SSL_new(tls_.get()));
    SSL_set_accept_state(ssl.get());
    if (pair) MOORING_TRY(UseKeyPair(ssl.get(), pair));
    const absl::Status status =
        stream.Handshake(std::move(ssl), DeadlineIn(options_.request_timeout));
    if (absl::IsInvalidArgument(status)) {
      std::string none;
      ServerExchange(stream, {}, none)
          .Respond(400, "text/plain", absl::StrCat(status.message(), "\n"));
    }
    return status.ok() || pair ? status : absl::UnavailableError("there is no serving certificate");
  }

  void Converse(Clients::iterator client) {
    SocketStream& stream = client->stream;
    if (const absl::Status status = tls_ ? Handshake(stream) : absl::OkStatus(); !status.ok()) {
      options_.log.Verbose(3, "A client's TLS handshake failed", {{"err", status}});
    } else {
      const std::vector<std::string> peer = stream.PeerChain();
      std::string input;
      while (ServeOne(client, peer, input) &&
             (!input.empty() || stream.ReadInto(input, DeadlineIn(options_.idle_timeout)))) {
      }
    }
    stream.Finish(DeadlineIn(kLastWords));
  }

  // Returns whether the connection can take another request.
  bool ServeOne(Clients::iterator client, const std::vector<std::string>& peer,
                std::string& input) {
    const Deadline deadline = DeadlineIn(options_.request_timeout);
    RequestParser parser;
    const RequestParser::Result& parsed = parser.Consume(input);
    while (!parsed.done && parsed.refusal == 0) {
      if (!client->stream.ReadInto(input, deadline)) return false;
      parser.Consume(input);
    }
    // A client that does not read its answers, which anyone can get, must not keep its place.
    ServerExchange exchange(client->stream, parsed, input, [&](bool delivering) {
      MarkServed(client, !delivering && parsed.refusal == 0);
    });
    if (parsed.refusal != 0) {
      exchange.Respond(parsed.refusal, "text/plain", parsed.reason + "\n");
      return false;
    }
    if (!MarkServed(client, true)) return false;
    const bool again = exchange.End(!CallHandler(exchange, peer));
    return MarkServed(client, false) && again;
  }

  bool CallHandler(HttpExchange& exchange, const std::vector<std::string>& peer) {
    try {
      handler_(exchange, peer);
      return true;
    } catch (const std::exception& error) {
      options_.log.Error("A handler threw",
                         {{"path", exchange.request().path}, {"err", error.what()}});
    } catch (...) {
      options_.log.Error("A handler threw", {{"path", exchange.request().path}});
    }
    return false;
  }

  const Options options_;
  const Listener listener_;
  const Descriptor stop_;
  const bssl::UniquePtr<SSL_CTX> tls_;
  Handler handler_;
  std::thread acceptor_;

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable left_;
  std::shared_ptr<const KeyPair> pair_;
  Clients clients_;
  std::thread last_to_leave_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Listen(const Options& options) {
  bssl::UniquePtr<SSL_CTX> tls;
  if (options.tls) {
    MOORING_ASSIGN(
        tls, NewServerContext(options.tls_min_version, options.tls_cipher_suites, options.log));
  }
  MOORING_ASSIGN(Listener listener, ListenTcp(options.address, options.port));
  Descriptor stop(eventfd(0, EFD_CLOEXEC));
  if (!stop) return absl::ErrnoToStatus(errno, "cannot make an eventfd");
  return std::make_unique<ThreadedServer>(options, std::move(listener), std::move(stop),
                                          std::move(tls));
}

}  // namespace mooring::base
