#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/event/real_loop.h"
#include "kube/transport/byte_stream.h"

namespace mooring::kube {

// Connects to the first of these IP addresses that accepts.
std::unique_ptr<ByteStream> ConnectTcp(base::RealLoop& loop, std::vector<std::string> addresses,
                                       int port);

}  // namespace mooring::kube
