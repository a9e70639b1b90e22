#pragma once

#include <memory>
#include <string>

#include "base/event/loop.h"
#include "kube/transport/byte_stream.h"
#include "kube/transport/transport.h"

namespace mooring::kube {

// Speaks HTTP/2 on `stream`, as a client of `authority`. Without `index_headers` there are no HPACK
// tables, which saves memory but sends every header in full with each request and reply.
std::unique_ptr<Connection> StartHttp2(base::Loop& loop, std::unique_ptr<ByteStream> stream,
                                       std::string authority, bool index_headers = true);

}  // namespace mooring::kube
