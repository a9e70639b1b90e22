#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/http/http_server.h"
#include "base/http/server_connection.h"
#include "base/log/log.h"

namespace mooring::base {

// A connection with what its server knows about it. Used on the server's thread.
struct ServerClient {
  ServerConnection connection;
  bool authenticated = false;
  std::function<void()> abandoned;  // Set while the router has a request.
};

// The PendingRequest that an HttpServer gives to its router.
class RoutedRequest final : public PendingRequest {
 public:
  // Has the server's thread apply a change to the client, unless the client or the server has gone.
  using PostChange = std::function<void(std::function<void(ServerClient&)>)>;

  // Takes the client's request. On the server's thread.
  RoutedRequest(ServerClient& client, PostChange post, Logger log);
  ~RoutedRequest() override;

  HttpRequest& request() override { return received_.parsed.request; }
  const Peer& peer() const override { return *peer_; }
  void OnAbandoned(std::function<void()> abandoned) override;
  void SetAuthenticated(bool authenticated) override;
  using PendingRequest::Respond;
  void Respond(int status, absl::string_view content_type,
               std::shared_ptr<const std::string> body) override;
  void RunHandler(const HttpHandler& handler) override;

 private:
  // Returns false if the handler threw.
  bool Call(const HttpHandler& handler, HttpExchange& exchange) const;

  std::function<void()>& abandoned_;  // The client's, which is valid while the router is called.
  // It is weak so that a request that waits does not keep a closed client's descriptor open.
  const std::weak_ptr<SocketStream> stream_;
  const std::shared_ptr<const Peer> peer_;
  const PostChange post_;
  const Logger log_;
  ReceivedRequest received_;
  bool answered_ = false;
};

}  // namespace mooring::base
