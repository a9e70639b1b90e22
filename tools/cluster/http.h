#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "tools/cluster/json.h"

namespace mooring::cluster {

struct Request {
  std::string method = "GET";
  std::string path;
  std::string body;
  std::map<std::string, std::string> headers;
  absl::Duration timeout = absl::Seconds(30);  // The limit for each read and write.
  // If set, this receives the body line by line as it arrives, until it returns false.
  std::function<bool(const std::string&)> on_line;
};

struct Reply {
  int status = 0;  // 0 means that there was no reply, and `body` says why.
  std::string body;
  std::map<std::string, std::string> headers;  // The names are in lower case.
  std::string peer_certificate;                // The server's leaf, in PEM.

  bool ok() const { return status >= 200 && status < 300; }
  Json json() const { return Json::Parse(body); }
};

struct Endpoint {
  std::string address = "127.0.0.1";  // An IP address.
  int port = 0;
  bool tls = true;
  std::string ca_file;      // If empty, the server is not verified.
  std::string client_file;  // An optional certificate and its key, in one PEM file.
  std::string token;
};

// A blocking HTTP/1.1 client that keeps its connections. It shares no code with Mooring's client,
// so a bug there cannot hide itself. Any thread may use it.
class HttpClient {
 public:
  explicit HttpClient(Endpoint endpoint);
  ~HttpClient();

  Reply Send(const Request& request);
  Reply Get(const std::string& path) { return Send({.path = path}); }

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mooring::cluster
