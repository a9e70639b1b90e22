#pragma once

#include <memory>
#include <string>

#include "base/event/loop.h"
#include "kube/transport/byte_stream.h"
#include "kube/transport/transport.h"

namespace mooring::kube {

// Speaks HTTP/1.1 on `stream`, as a client of `authority`. It carries one request at a time, and
// cancelling a request closes it.
std::unique_ptr<Connection> StartHttp1(base::Loop& loop, std::unique_ptr<ByteStream> stream,
                                       std::string authority);

}  // namespace mooring::kube
