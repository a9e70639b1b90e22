// Kubernetes 1.36 passes WebSockets on to a node that declares that it takes them. With these gates
// off, an earlier API server does the same for every node.
#include "e2e/harness/harness.h"

namespace mooring::e2e {
namespace {

const bool kConfigured = ConfigureCluster(
    {.scheduler = true,
     .api_server_flags = {"--feature-gates=TranslateStreamCloseWebsocketRequests=false,"
                          "PortForwardWebsockets=false"}});

}  // namespace
}  // namespace mooring::e2e
