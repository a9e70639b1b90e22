#include "base/http/routed_request.h"

#include <exception>
#include <utility>

#include "base/http/server_exchange.h"

namespace mooring::base {

RoutedRequest::RoutedRequest(ServerClient& client, PostChange post, Logger log)
    : abandoned_(client.abandoned),
      stream_(client.connection.stream()),
      peer_(client.connection.peer()),
      post_(std::move(post)),
      log_(std::move(log)),
      received_(client.connection.TakeRequest()) {}

RoutedRequest::~RoutedRequest() { Respond(503, "text/plain", "the server is stopping\n"); }

void RoutedRequest::OnAbandoned(std::function<void()> abandoned) {
  abandoned_ = std::move(abandoned);
}

void RoutedRequest::SetAuthenticated(bool authenticated) {
  post_([authenticated](ServerClient& client) { client.authenticated = authenticated; });
}

void RoutedRequest::Respond(int status, absl::string_view content_type,
                            std::shared_ptr<const std::string> body) {
  if (answered_) return;
  answered_ = true;
  const bool keep_alive = received_.parsed.keep_alive;
  std::string head = ResponseHead(status, content_type, body->size(), keep_alive);
  if (!SendsBody(request(), status)) body = nullptr;
  post_([head = std::move(head), body = std::move(body), keep_alive,
         following = std::move(received_.following)](ServerClient& client) mutable {
    client.abandoned = nullptr;
    client.connection.Respond(std::move(head), std::move(body), keep_alive, std::move(following));
  });
}

void RoutedRequest::RunHandler(const HttpHandler& handler) {
  const std::shared_ptr<SocketStream> stream = stream_.lock();
  if (answered_ || !stream) return;
  answered_ = true;
  post_([](ServerClient& client) {
    client.abandoned = nullptr;
    client.connection.LendToHandler();
  });
  ServerExchange exchange(*stream, received_.parsed, received_.following);
  const bool returned = Call(handler, exchange);
  const bool keep_alive = exchange.End(!returned);
  post_([keep_alive, following = std::move(received_.following)](ServerClient& client) mutable {
    client.connection.FinishResponse(keep_alive, std::move(following));
  });
}

bool RoutedRequest::Call(const HttpHandler& handler, HttpExchange& exchange) const {
  try {
    handler(exchange);
    return true;
  } catch (const std::exception& error) {
    log_.Error("A handler threw", {{"path", exchange.request().path}, {"err", error.what()}});
  } catch (...) {
    log_.Error("A handler threw", {{"path", exchange.request().path}});
  }
  return false;
}

}  // namespace mooring::base
