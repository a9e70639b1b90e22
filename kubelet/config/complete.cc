#include "kubelet/config/complete.h"

#include <sys/utsname.h>

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/fs/absolute_path.h"
#include "base/fs/files.h"
#include "base/keys/key_stores.h"
#include "base/net/ip.h"
#include "base/net/url.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kubelet/config/kubelet_version.h"
#include "kubelet/config/settings.h"

namespace mooring::kubelet {
namespace {

constexpr int kMaxPort = 65535;

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

class SettingsChecker {
 public:
  SettingsChecker(const Options& options, const Origins& origins)
      : options_(options), origins_(origins) {}

  absl::Status Check() const {
    MOORING_TRY(CheckNumbers());
    MOORING_TRY(CheckListeners());
    MOORING_TRY(CheckServing());
    MOORING_TRY(CheckEndpoints());
    if (const absl::Status store = base::CheckKeyStore(options_.key_store); !store.ok())
      return base::Within("--key-store", store);
    if (!options_.kubelet_version.empty()) {
      const absl::Status version = CheckKubeletVersion(options_.kubelet_version);
      if (!version.ok()) return base::Within("kubelet_version (--version)", version);
    }
    if (options_.root_dir.empty()) return Invalid("--root-dir must not be empty");
    if (!options_.kubeconfig.empty() && base::AbsolutePath(options_.kubeconfig) ==
                                            base::AbsolutePath(options_.bootstrap_kubeconfig)) {
      return Invalid(
          "--kubeconfig and --bootstrap-kubeconfig are the same file, which a bootstrap ",
          "would overwrite; give --kubeconfig another path");
    }
    return absl::OkStatus();
  }

 private:
  // Names a setting for an error: by its flag if that was given, or else by its field, followed by
  // the file and line that set it.
  std::string Name(absl::string_view field) const {
    const std::string flag = absl::StrCat("--", FindSetting(field)->flag);
    const auto origin = origins_.find(std::string(field));
    if (origin == origins_.end()) {
      return flag == "--" ? std::string(field) : absl::StrCat(field, " (", flag, ")");
    }
    return origin->second == flag ? flag : absl::StrCat(field, " (", origin->second, ")");
  }

  absl::Status CheckNumbers() const {
    for (const auto& [field, port] : {std::pair{"port", options_.port},
                                      {"readOnlyPort", options_.read_only_port},
                                      {"healthzPort", options_.healthz_port}}) {
      if (port < 0 || port > kMaxPort) {
        return Invalid(Name(field), " must be from 0 to ", kMaxPort, ", not ", port);
      }
    }
    for (const auto& [field, count] : {std::pair{"maxPods", options_.max_pods},
                                       {"podsPerCore", options_.pods_per_core},
                                       {"logging.verbosity", options_.verbosity}}) {
      if (count < 0) return Invalid(Name(field), " must not be negative");
    }
    if (options_.node_status_max_images < -1) {
      return Invalid(Name("nodeStatusMaxImages"), " must be a count, or -1 for all");
    }
    if (options_.streaming_connection_idle_timeout < absl::ZeroDuration()) {
      return Invalid(Name("streamingConnectionIdleTimeout"), " must not be negative");
    }
    for (const auto& [field, period] :
         {std::pair{"nodeStatusUpdateFrequency", options_.node_status_update_frequency},
          {"nodeStatusReportFrequency", options_.node_status_report_frequency}}) {
      if (period <= absl::ZeroDuration()) return Invalid(Name(field), " must be more than 0s");
    }
    if (options_.node_lease_duration < absl::Seconds(1)) {
      return Invalid(Name("nodeLeaseDurationSeconds"), " must be at least 1");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<base::IpAddress> Address(absl::string_view field, const std::string& text) const {
    if (std::optional<base::IpAddress> address = base::IpAddress::Parse(text)) return *address;
    return Invalid(Name(field), " must be an IP address such as 0.0.0.0 or ::, not ",
                   base::Quoted(text));
  }

  absl::Status CheckListeners() const {
    MOORING_ASSIGN(const base::IpAddress main, Address("address", options_.address));
    MOORING_ASSIGN(const base::IpAddress healthz,
                   Address("healthzBindAddress", options_.healthz_bind_address));
    const auto clash = [this](absl::string_view a, absl::string_view b, int port) {
      return Invalid(Name(a), " and ", Name(b), " are both ", port, "; change one of them");
    };
    const int port = options_.enable_server ? options_.port : 0;
    if (port != 0 && port == options_.read_only_port) return clash("port", "readOnlyPort", port);
    const bool overlap = main == healthz || main.is_unspecified() || healthz.is_unspecified();
    if (!overlap || options_.healthz_port == 0) return absl::OkStatus();
    if (options_.healthz_port == port) return clash("port", "healthzPort", port);
    if (options_.healthz_port == options_.read_only_port) {
      return clash("readOnlyPort", "healthzPort", options_.healthz_port);
    }
    return absl::OkStatus();
  }

  absl::Status CheckServing() const {
    if (options_.tls_cert_file.empty() != options_.tls_private_key_file.empty()) {
      return Invalid(Name("tlsCertFile"), " and ", Name("tlsPrivateKeyFile"),
                     " go together; set both or neither");
    }
    if (options_.ready_requires_serving_cert && !options_.enable_server &&
        !options_.server_tls_bootstrap) {
      return Invalid("--ready-requires-serving-cert needs a serving certificate; turn on ",
                     Name("enableServer"), " or ", Name("serverTLSBootstrap"));
    }
    for (const int group : options_.tls_curve_preferences) {
      if (group > 0 && group <= UINT16_MAX) continue;
      return Invalid(Name("tlsCurvePreferences"), " must hold numbers from 1 to 65535, such as 29 ",
                     "for X25519, not ", group);
    }
    const std::string& version = options_.tls_min_version;
    if (!version.empty() && version != "VersionTLS10" && version != "VersionTLS11" &&
        version != "VersionTLS12" && version != "VersionTLS13") {
      return Invalid(Name("tlsMinVersion"), " must be VersionTLS10, 11, 12 or 13, as in ",
                     "VersionTLS13");
    }
    return absl::OkStatus();
  }

  absl::Status CheckEndpoints() const {
    for (const auto& [field, socket] :
         {std::pair{"containerRuntimeEndpoint", options_.container_runtime_endpoint},
          {"imageServiceEndpoint", options_.image_service_endpoint}}) {
      if (socket.empty() || socket[0] == '/' || absl::StartsWith(socket, "unix:///")) continue;
      return Invalid(Name(field), " must be a Unix socket, as in ",
                     "unix:///run/containerd/containerd.sock");
    }
    if (!options_.image_service_endpoint.empty() && options_.container_runtime_endpoint.empty()) {
      return Invalid(Name("imageServiceEndpoint"), " needs ", Name("containerRuntimeEndpoint"),
                     " too");
    }
    for (const std::string& server : options_.api_servers) {
      const absl::StatusOr<base::Url> url = base::ParseUrl(server, "https");
      if (!url.ok()) return base::Within("--api-servers", url.status());
      if (url->scheme != "https")
        return Invalid("--api-servers: ", url->ToString(), " is not https");
    }
    return absl::OkStatus();
  }

  const Options& options_;
  const Origins& origins_;
};

}  // namespace

std::string NodeName(absl::string_view given) {
  utsname host{};
  if (given.empty() && uname(&host) == 0) given = host.nodename;
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(given));
}

absl::Status CheckSettings(const Options& options, const Origins& origins) {
  return SettingsChecker(options, origins).Check();
}

absl::StatusOr<Options> Complete(Options options) {
  if (options.kubeconfig.empty()) {
    if (options.bootstrap_kubeconfig.empty()) {
      return Invalid("no cluster to join; run `mooring join` first, or give --kubeconfig, ",
                     "--bootstrap-kubeconfig or both");
    }
    options.kubeconfig = base::JoinPath(options.root_dir, "kubeconfig");
  }
  if (options.persist_pod_secrets && !options.persist_pods) {
    return Invalid("--persist-pod-secrets needs --persist-pods too");
  }
  if (options.cert_dir.empty()) options.cert_dir = base::JoinPath(options.root_dir, "pki");
  options.node_name = NodeName(options.node_name);
  for (std::string* path :
       {&options.kubeconfig, &options.bootstrap_kubeconfig, &options.root_dir, &options.cert_dir,
        &options.tls_cert_file, &options.tls_private_key_file, &options.client_ca_file}) {
    *path = base::AbsolutePath(*path);
  }
  MOORING_TRY(CheckSettings(options, {}));
  return options;
}

}  // namespace mooring::kubelet
