#pragma once

#include <memory>
#include <string>

#include "base/net/url.h"
#include "kube/transport/byte_stream.h"

namespace mooring::kube {

// Asks the proxy at the other end of `below` to connect to the host, with CONNECT or SOCKS 5 as its
// scheme says. The proxy looks up the name. Errors are Unavailable, and name the proxy.
std::unique_ptr<ByteStream> OpenTunnel(std::unique_ptr<ByteStream> below, base::Url proxy,
                                       std::string host, int port);

}  // namespace mooring::kube
