#include "kubelet/streams/websocket.h"

#include <array>
#include <cstddef>
#include <functional>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/util/try.h"
#include "boost/asio/system_executor.hpp"
#include "boost/beast/websocket/stream.hpp"

namespace mooring::kubelet::streams {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;

// A final frame with opcode 8 and the status 1000, which is a normal closure.
constexpr absl::string_view kCloseFrame("\x88\x02\x03\xe8", 4);

// What Beast takes for a socket. Writes only collect, so Beast is never blocked in one.
struct Pipe {
  using executor_type = asio::system_executor;
  executor_type get_executor() { return {}; }

  template <typename Buffers>
  size_t read_some(const Buffers& buffers, beast::error_code& error) {
    const asio::mutable_buffer first = beast::buffers_front(buffers);
    const size_t size = read(static_cast<char*>(first.data()), first.size());
    error = size > 0 ? beast::error_code() : asio::error::eof;
    return size;
  }
  template <typename Buffers>
  size_t write_some(const Buffers& buffers, beast::error_code& error) {
    error = {};
    const size_t start = written.size();
    written.resize(start + asio::buffer_size(buffers));
    return asio::buffer_copy(asio::buffer(written) + start, buffers);
  }
  // Beast asks for these two, and does not call them.
  template <typename Buffers>
  size_t read_some(const Buffers& buffers);
  template <typename Buffers>
  size_t write_some(const Buffers& buffers);

  std::function<size_t(char*, size_t)> read;
  std::string written;
};

// Beast finds this by its arguments. The connection is closed by its owner.
void teardown(beast::role_type /*role*/, Pipe& /*pipe*/, beast::error_code& error) { error = {}; }

// Beast's stream may be used by one thread at a time. The reader gives up its turn while it waits
// for bytes, which is the same interleaving that Beast's asynchronous calls have.
class BeastWebSocket final : public WebSocket {
 public:
  explicit BeastWebSocket(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)) {
    stream_.next_layer().read = [this](char* buffer, size_t size) {
      beast_mutex_.unlock();
      const absl::Cleanup resume = [this] { beast_mutex_.lock(); };
      return FlushReplies() ? connection_->Read(buffer, size) : 0;
    };
    stream_.binary(true);
    stream_.auto_fragment(false);
    stream_.read_message_max(0);
  }

  absl::Status Handshake(const HttpRequest& request, const std::string& protocol) {
    beast::websocket::request_type upgrade(beast::http::verb::get, "/", /*version=*/11);
    for (const char* name :
         {"host", "connection", "upgrade", "sec-websocket-key", "sec-websocket-version"}) {
      const std::string value(request.Header(name).substr(0, 256));
      if (!value.empty()) upgrade.set(name, value);
    }
    std::string accept;
    stream_.set_option(beast::websocket::stream_base::decorator(
        [&accept](beast::websocket::response_type& response) {
          accept = response[beast::http::field::sec_websocket_accept];
        }));
    beast::error_code error;
    stream_.accept(upgrade, error);
    if (error) return absl::InvalidArgumentError(error.message());
    stream_.next_layer().written.clear();  // The exchange writes the answer.
    connection_->Use([&](HttpExchange& exchange) {
      exchange.Upgrade({{"Connection", "Upgrade"},
                        {"Upgrade", "websocket"},
                        {"Sec-WebSocket-Accept", accept},
                        {"Sec-WebSocket-Protocol", protocol}});
      return true;
    });
    return absl::OkStatus();
  }

  std::optional<Piece> Read() override {
    std::unique_lock lock(beast_mutex_);
    beast::error_code error;
    while (!error) {
      const size_t size = stream_.read_some(asio::buffer(buffer_), error);
      const Piece piece{{buffer_.data(), size}, !within_message_};
      within_message_ = !stream_.is_message_done() && (within_message_ || size > 0);
      if (size > 0 && !error) return piece;
    }
    lock.unlock();
    FlushReplies();
    return std::nullopt;
  }

  bool Send(absl::string_view message) override {
    const std::lock_guard order(write_mutex_);
    beast::error_code error;
    {
      const std::lock_guard lock(beast_mutex_);
      stream_.write(asio::buffer(message.data(), message.size()), error);
    }
    return !error && Flush();
  }

  // Beast's own close would also read, which is another thread's job.
  void SendClose() override {
    const std::lock_guard order(write_mutex_);
    if (!std::exchange(closing_, true)) connection_->Write(kCloseFrame);
  }

 private:
  // Sends any pong or close that reading has produced. If a writer is busy, it takes them along
  // with its next message, since the reader must not wait for a client that is slow to read.
  bool FlushReplies() {
    if (const std::unique_lock order(write_mutex_, std::try_to_lock); order) Flush();
    const std::lock_guard lock(beast_mutex_);
    return stream_.next_layer().written.size() < kMaxUnsentBytes;
  }

  // The caller holds `write_mutex_`.
  bool Flush() {
    std::unique_lock lock(beast_mutex_);
    const std::string bytes = std::exchange(stream_.next_layer().written, {});
    lock.unlock();
    return !closing_ && (bytes.empty() || connection_->Write(bytes));
  }

  static constexpr size_t kMaxUnsentBytes = size_t{1} << 20;

  const std::shared_ptr<Connection> connection_;
  std::mutex write_mutex_;  // It keeps frames in order, and is taken first.
  bool closing_ = false;
  std::mutex beast_mutex_;
  beast::websocket::stream<Pipe, /*deflateSupported=*/false> stream_;
  // Only the reader uses these.
  std::array<char, size_t{32} << 10> buffer_{};
  bool within_message_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<WebSocket>> WebSocket::Accept(std::shared_ptr<Connection> connection,
                                                             const HttpRequest& request,
                                                             const std::string& protocol) {
  auto socket = std::make_unique<BeastWebSocket>(std::move(connection));
  MOORING_TRY(socket->Handshake(request, protocol));
  return socket;
}

}  // namespace mooring::kubelet::streams
