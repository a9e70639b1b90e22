#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "e2e/harness/harness.h"

namespace mooring::e2e {

// A mutating admission webhook on loopback, for the creation and the updates of one object. The API
// server begins to call it shortly after it is constructed, and stops shortly after it is
// destroyed.
class Webhook {
 public:
  // Is given the object, on any thread. Returns a JSON patch, which may be "[]", or nothing to
  // leave the API server without an answer.
  using Review = std::function<std::optional<std::string>(const Json& object)>;

  // `resource` is like "leases" or "nodes/status". `name` is the object's.
  Webhook(const std::string& resource, const std::string& name, Review review);
  ~Webhook();

  // How many times the API server has called it.
  int calls() const;

 private:
  class Server;
  std::unique_ptr<Server> server_;
  std::string configuration_path_;
};

}  // namespace mooring::e2e
