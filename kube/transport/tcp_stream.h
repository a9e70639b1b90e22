#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/event/real_loop.h"
#include "base/util/descriptor.h"
#include "kube/transport/byte_stream.h"

namespace mooring::kube {

// Connects to the first of these IP addresses that accepts.
std::unique_ptr<ByteStream> ConnectTcp(base::RealLoop& loop, std::vector<std::string> addresses,
                                       int port);

// Takes over a stream socket of any family that is already connected and non-blocking.
std::unique_ptr<ByteStream> AdoptSocket(base::RealLoop& loop, base::Descriptor socket);

}  // namespace mooring::kube
