#include "kubelet/config/normalize.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/net/ip.h"
#include "base/util/text.h"

namespace mooring::kubelet {
namespace {

// Kubernetes reads 010.0.0.1 as the decimal 10.0.0.1.
std::string WithoutLeadingZeros(const std::string& address) {
  std::vector<absl::string_view> parts = absl::StrSplit(address, '.');
  if (parts.size() != 4) return address;
  for (absl::string_view& part : parts) {
    while (part.size() > 1 && part[0] == '0' && absl::ascii_isdigit(part[1])) part.remove_prefix(1);
  }
  return absl::StrJoin(parts, ".");
}

// The kubelet parses an endpoint as a URL and dials only its path, so unix:/a and unix://host/a
// both mean /a.
std::string SocketUrl(const std::string& endpoint) {
  absl::string_view path = endpoint;
  if (!absl::ConsumePrefix(&path, "unix:")) return endpoint;
  if (absl::ConsumePrefix(&path, "//")) path.remove_prefix(std::min(path.find('/'), path.size()));
  return absl::StrCat("unix://", path);
}

void NormalizeAddresses(Options& options) {
  options.address = WithoutLeadingZeros(options.address);
  options.healthz_bind_address = WithoutLeadingZeros(options.healthz_bind_address);
  if (options.healthz_bind_address == "localhost") options.healthz_bind_address = "127.0.0.1";

  std::vector<std::string> node_ips;
  for (const std::string& written : options.node_ips) {
    std::string address = WithoutLeadingZeros(written);
    if (base::IpAddress::Parse(address)) {
      node_ips.push_back(std::move(address));
    } else {
      options.warnings.push_back(absl::StrCat("--node-ip: ", base::Quoted(written),
                                              " is not an IP address, and is ignored"));
    }
  }
  options.node_ips = std::move(node_ips);
}

// The kubelet takes a period of zero or less as "without a pause".
void NormalizeFrequencies(Options& options) {
  if (options.node_status_update_frequency <= absl::ZeroDuration()) {
    options.node_status_update_frequency = absl::Seconds(1);
    options.warnings.emplace_back(
        "nodeStatusUpdateFrequency (--node-status-update-frequency) is not positive; using 1s");
  }
  if (options.node_status_report_frequency <= absl::ZeroDuration()) {
    options.node_status_report_frequency = options.node_status_update_frequency;
  }
}

}  // namespace

void NormalizeKubeletValues(Options& options) {
  NormalizeAddresses(options);
  NormalizeFrequencies(options);
  options.streaming_connection_idle_timeout =
      std::max(options.streaming_connection_idle_timeout, absl::ZeroDuration());
  options.container_runtime_endpoint = SocketUrl(options.container_runtime_endpoint);
  options.image_service_endpoint = SocketUrl(options.image_service_endpoint);
  // An image service implies a runtime, and the kubelet's default one is containerd.
  if (!options.image_service_endpoint.empty() && options.container_runtime_endpoint.empty()) {
    options.container_runtime_endpoint = "unix:///run/containerd/containerd.sock";
  }
  // pflag reads a list as a line of CSV, in which an item may be quoted.
  for (std::string& suite : options.tls_cipher_suites) std::erase(suite, '"');
}

}  // namespace mooring::kubelet
