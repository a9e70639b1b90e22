#pragma once

#include <memory>

#include "base/event/real_loop.h"
#include "kube/transport/transport.h"

namespace mooring::kube {

// The real network: HTTP/2 over TLS, or HTTP/1.1 if the server does not offer HTTP/2. Many clients
// can share one. Make and destroy it on the loop. `index_headers` is as for StartHttp2.
std::unique_ptr<Transport> NewRealTransport(base::RealLoop& loop, bool index_headers = true);

}  // namespace mooring::kube
