#pragma once

#include <string>
#include <utility>

#include "base/util/descriptor.h"

namespace mooring::e2e {

// One end of a plain TCP connection, for sending bytes that an HTTP client would not.
class RawClient {
 public:
  RawClient(const std::string& address, int port);
  explicit RawClient(base::Descriptor socket) : socket_(std::move(socket)) {}

  // Does nothing if the peer has gone.
  void Send(const std::string& bytes);
  // Returns the bytes up to and including `end`, or fewer if the peer closes or is silent for 90 s.
  std::string ReadUntil(const std::string& end);
  int descriptor() const { return socket_.get(); }

 private:
  base::Descriptor socket_;
};

}  // namespace mooring::e2e
