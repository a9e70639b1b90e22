// An API server that does not offer HTTP/2.
#include <string>
#include <vector>

#include "e2e/parity/machine.h"
#include "e2e/parity/parity.h"

namespace mooring::e2e::parity {
namespace {

const bool kConfigured =
    ConfigureApiServer([] { return std::vector<std::string>{"--disable-http2-serving"}; });

const bool kAdded =
    AddCases("Http1", {
                          {.name = "BootstrapsAndJoins",
                           .flags = "--rotate-certificates",
                           .prepare = [](Machine& machine) { machine.UseBootstrapToken(); }},
                      });

}  // namespace
}  // namespace mooring::e2e::parity
