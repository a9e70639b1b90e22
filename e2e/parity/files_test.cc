// Files as systems lay them out: behind symbolic links, and in a read-only /etc.
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "e2e/harness/harness.h"
#include "e2e/parity/machine.h"
#include "e2e/parity/parity.h"

namespace mooring::e2e::parity {
namespace {

// Waits for the program to store `files`, and records which of `links` are still links.
std::function<void(Machine&, Facts&)> Stored(const std::vector<std::string>& files,
                                             const std::vector<std::string>& links) {
  return [=](Machine& machine, Facts& facts) {
    for (const std::string& file : files) {
      Await(file + " to be stored",
            [&] { return Exists(machine.Path(file)) && !ReadFile(machine.Path(file)).empty(); });
    }
    for (const std::string& link : links) {
      facts["file." + link] =
          std::filesystem::is_symlink(machine.Path(link)) ? "a link" : "replaced";
    }
  };
}

const bool kAdded = AddCases(
    "Files",
    {
        {.name = "KubeconfigIsALinkFromReadOnlyEtc",
         .flags = "--kubeconfig=/etc/kubernetes/kubelet.conf --rotate-certificates",
         .files = {{"state/.keep", ""}},
         .prepare =
             [](Machine& machine) {
               machine.UseBootstrapToken();
               machine.Link("/etc/kubernetes/kubelet.conf", "$DIR/state/kubelet.conf");
             },
         .probe = Stored({"state/kubelet.conf", "pki/kubelet-client-current.pem"},
                         {"/etc/kubernetes/kubelet.conf"})},
        {.name = "KubeconfigIsAChainOfRelativeLinksToAnEmptyFile",
         .flags = "--kubeconfig=links/first",
         .files = {{"state/kubelet.conf", ""}},
         .prepare =
             [](Machine& machine) {
               machine.UseBootstrapToken();
               machine.Link("links/first", "second");
               machine.Link("links/second", "../state/kubelet.conf");
             },
         .expected = {{"file.links/first", "a link"}},
         .probe = Stored({"state/kubelet.conf"}, {"links/first", "links/second"})},
        {.name = "DirectoriesAreLinksAndTheKubeconfigsIsMissing",
         .flags =
             "--kubeconfig=$DIR/new/directory/kubeconfig --tls-cert-file= --tls-private-key-file=",
         .files = {{"disk/root/.keep", ""}, {"disk/pki/.keep", ""}},
         .prepare =
             [](Machine& machine) {
               machine.UseBootstrapToken();
               machine.Link("root", "disk/root");
               machine.Link("pki", "disk/pki");
             },
         .probe = Stored({"new/directory/kubeconfig", "disk/pki/kubelet-client-current.pem",
                          "disk/pki/kubelet.crt"},
                         {"root", "pki"})},
        {.name = "KubeconfigIsReadOnlyWithRotationOn",
         .flags = "--kubeconfig=/etc/kubelet.conf --rotate-certificates",
         .prepare = [](Machine& machine) { machine.WriteKubeconfig("", "", "/etc/kubelet.conf"); }},
        {.name = "EveryInputIsALinkAsInAConfigMap",
         .flags = "--config=/etc/k/config.yaml --config-dir=/etc/k/conf.d "
                  "--kubeconfig=/etc/k/kubeconfig",
         .files = {{"/etc/k/..data/config.yaml", Configuration("maxPods: 17")},
                   {"/etc/k/..data/drop-in", Configuration("providerID: a://linked")}},
         .prepare =
             [](Machine& machine) {
               // The CA's path is relative to the link, and not to the file that the link names.
               machine.WriteKubeconfig(
                   R"(server: "https://api.test:$SERVER", certificate-authority: ca.crt)", "",
                   "/etc/k/..data/kubeconfig");
               machine.Link("/etc/k/ca.crt", "$DIR/ca.crt");
               machine.Link("/etc/k/kubeconfig", "..data/kubeconfig");
               machine.Link("/etc/k/config.yaml", "..data/config.yaml");
               machine.Link("/etc/k/conf.d/10.conf", "../..data/drop-in");
             },
         .expected = {{"status.capacity.pods", "17"}, {"spec.providerID", "a://linked"}}},
        {.name = "BootstrapKubeconfigWasDeletedAfterJoining",
         .flags =
             "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --rotate-certificates"},
    });

}  // namespace
}  // namespace mooring::e2e::parity
