// CSI drivers that register with the node.
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "e2e/harness/csi_plugin.h"
#include "e2e/harness/harness.h"
#include "e2e/parity/machine.h"
#include "e2e/parity/parity.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e::parity {
namespace {

// Starts drivers, given as names and CSI versions, and records whether each is registered.
void RegisterDrivers(const std::map<std::string, std::string>& drivers, Machine& machine,
                     Facts& facts) {
  for (const auto& [name, version] : drivers) {
    // The socket is moved into place once the contained program may connect to it.
    const auto plugin = std::make_shared<CsiPlugin>(machine.Path("new"), name, version);
    machine.Keep(plugin);
    Must(cluster::OpenToContained(machine.Path("new")));
    const std::string socket = "/plugins_registry/" + name + "-reg.sock";
    std::filesystem::rename(machine.Path("new" + socket), machine.Path("root" + socket));
    Await("the answer to " + name, [&] { return !plugin->verdict().empty(); });
    facts["driver." + name] = plugin->verdict() == "registered" ? "registered" : "refused";
  }
}

const bool kAdded =
    AddCases("Csi", {
                        {.name = "DriversOfEveryKindOfName",
                         .expected = {{"driver.nfs.csi.k8s.io", "registered"},
                                      {"csinode.drivers.secrets-store.csi.k8s.io.nodeID",
                                       "id-secrets-store.csi.k8s.io"},
                                      {"metadata.labels.ebs.csi.aws.com/zone", "a"}},
                         .probe =
                             [](Machine& machine, Facts& facts) {
                               RegisterDrivers({{"nfs.csi.k8s.io", "1.0.0"},
                                                {"secrets-store.csi.k8s.io", "1.0.0"},
                                                {"ebs.csi.aws.com", "v1.11.0"},
                                                {"undotted", "1.2"}},
                                               machine, facts);
                             }},
                        {.name = "DriversOfUnsupportedVersions",
                         .expected = {{"driver.old.example.com", "refused"}},
                         .probe =
                             [](Machine& machine, Facts& facts) {
                               RegisterDrivers({{"old.example.com", "0.3.0"},
                                                {"new.example.com", "2.0.0"},
                                                {"odd.example.com", "1"}},
                                               machine, facts);
                             }},
                    });

}  // namespace
}  // namespace mooring::e2e::parity
