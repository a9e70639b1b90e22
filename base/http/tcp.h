#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/http/socket_stream.h"
#include "base/util/descriptor.h"

// Non-blocking TCP sockets. `host` is an IP address.
namespace mooring::base {

struct Listener {
  Descriptor socket;
  int port = 0;
};

// As in Go, an empty or unspecified address means both families, if the machine has both.
absl::StatusOr<Listener> ListenTcp(const std::string& host, int port);

struct Accepted {
  Descriptor socket;    // Has keep-alive probes and no send delay.
  std::string address;  // The client's IP address.
};

// Takes the next client from the listener's queue. NotFound means that there is none.
absl::StatusOr<Accepted> AcceptTcp(const Listener& listener);

absl::StatusOr<Descriptor> ConnectTcp(const std::string& host, int port, Deadline deadline);

}  // namespace mooring::base
