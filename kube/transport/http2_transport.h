#pragma once

#include <memory>

#include "base/event/real_loop.h"
#include "kube/transport/transport.h"

namespace mooring::kube {

// HTTP/2 over TLS. Many clients can share one. Make and destroy it on the loop.
std::unique_ptr<Transport> NewHttp2Transport(base::RealLoop& loop);

}  // namespace mooring::kube
