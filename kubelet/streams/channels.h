#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "kubelet/streams/connection.h"
#include "kubelet/streams/websocket.h"

namespace mooring::kubelet::streams {

// The byte streams that share one client's connection: SPDY's streams, or the numbered channels of
// Kubernetes' WebSocket protocols. The route's thread reads, and any thread may send.
class Channels {
 public:
  struct Event {
    enum class Type { kOpen, kData, kReset };
    Type type = Type::kData;
    uint32_t channel = 0;
    bool last = false;                           // The client sends no more on this channel.
    std::map<std::string, std::string> headers;  // Those of kOpen, which only SPDY has.
    absl::string_view data;                      // It is valid until the next call of Next.
  };

  // SPDY on the connection itself, or inside `tunnel` if that is not null.
  static std::shared_ptr<Channels> OverSpdy(std::shared_ptr<Connection> connection,
                                            std::unique_ptr<WebSocket> tunnel);
  // Each message begins with the number of its channel. Only v5 can end one channel alone.
  static std::shared_ptr<Channels> OverWebSocket(std::shared_ptr<Connection> connection,
                                                 std::unique_ptr<WebSocket> socket, bool v5);
  virtual ~Channels() = default;

  // Returns nothing once the client has gone, has broken the protocol or is idle for too long.
  virtual std::optional<Event> Next() = 0;
  // Answers a kOpen.
  virtual void Accept(uint32_t channel) = 0;
  virtual void Refuse(uint32_t channel) = 0;
  // Blocks while the client is slow, and returns false if it has gone.
  virtual bool Send(uint32_t channel, absl::string_view data) = 0;
  // Says that no more follows on this channel, where the protocol can.
  virtual void End(uint32_t channel) = 0;
  // Says that no more follows on any. The client then closes the connection. If the server did, the
  // client's next ping would reset it, and output that was still on its way would be lost.
  virtual void EndAll() = 0;
};

}  // namespace mooring::kubelet::streams
