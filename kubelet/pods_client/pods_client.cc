#include "mooring/pods_client.h"

#include <sys/utsname.h>

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/fs/files.h"
#include "base/http/http_get.h"
#include "base/net/ip.h"
#include "base/thread/no_throw.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kube/config/exec_plugin.h"
#include "kube/config/kubeconfig.h"
#include "kube/session/find_kubeconfig.h"
#include "kubelet/pods/pod_json.h"

namespace mooring::kubelet {
namespace {

using Tls = base::HttpGetOptions::Tls;

constexpr size_t kMaxQuotedText = 300;

std::string ServerName(const PodsClientOptions& options) {
  if (!options.tls_server_name.empty()) return options.tls_server_name;
  const std::optional<base::IpAddress> ip = base::IpAddress::Parse(options.address);
  utsname machine{};
  return ip && ip->is_loopback() && uname(&machine) == 0 ? absl::AsciiStrToLower(machine.nodename)
                                                         : options.address;
}

absl::StatusOr<kube::Secrets> ReadSecrets(base::Files& files, const kube::Kubeconfig& config,
                                          absl::Duration timeout) {
  MOORING_ASSIGN(const kube::Credential credential, kube::LoadCredential(files, config.user));
  kube::Secrets secrets{.token = credential.token, .pair = credential.pair};
  if (!credential.token_file.empty()) {
    MOORING_ASSIGN(const std::string text, files.Read(credential.token_file));
    secrets.token =
        std::string(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
  }
  if (secrets.pair || !secrets.token.empty() || !credential.exec) return secrets;
  return kube::RunExecPlugin(*credential.exec, config.cluster, timeout);
}

absl::StatusOr<Tls> ReadTls(const PodsClientOptions& options) {
  const std::shared_ptr<base::Files> files = base::RealFiles();
  MOORING_ASSIGN(const kube::Kubeconfig config, kube::FindKubeconfig(*files, options.kubeconfig));
  for (const auto& [name, value] : config.user.headers) {
    if (!absl::StartsWith(name, "impersonate-")) continue;
    return absl::InvalidArgumentError(
        "the kubeconfig impersonates a user (`as`), which a node's port does not support");
  }
  MOORING_ASSIGN(kube::Secrets secrets, ReadSecrets(*files, config, options.timeout));
  Tls tls{.ca_pem = std::string(config.cluster.ca_pem.view()),
          .server_name = ServerName(options),
          .skip_verify = options.insecure_skip_tls_verify,
          .pair = std::move(secrets.pair),
          .token = std::move(secrets.token)};
  if (!options.ca_file.empty()) {
    MOORING_ASSIGN(tls.ca_pem, files->Read(options.ca_file));
    if (const auto roots = base::ParseCertificates(tls.ca_pem); !roots.ok()) {
      return base::Within(options.ca_file, roots.status());
    }
  }
  return tls;
}

absl::StatusOr<NodePods> Interpret(base::HttpReply reply) {
  const std::string message = absl::StrCat(
      "it answered ", reply.status, ": ",
      base::Printable(base::Truncated(absl::StripAsciiWhitespace(reply.body), kMaxQuotedText)));
  if (reply.status == 401) return absl::UnauthenticatedError(message);
  if (reply.status == 403)
    return absl::PermissionDeniedError(message + "; the user needs `get` on nodes/pods");
  if (reply.status != 200) return absl::UnavailableError(message);
  MOORING_ASSIGN(std::vector<Pod> pods, ParsePodList(reply.body));
  return NodePods{.pods = std::move(pods), .json = std::move(reply.body)};
}

absl::StatusOr<NodePods> GetPods(const PodsClientOptions& options, int port,
                                 const std::optional<Tls>& tls) {
  absl::StatusOr<base::HttpReply> reply = base::HttpGet({.address = options.address,
                                                         .port = port,
                                                         .target = "/pods",
                                                         .tls = tls,
                                                         .timeout = options.timeout});
  absl::StatusOr<NodePods> pods =
      reply.ok() ? Interpret(*std::move(reply)) : absl::StatusOr<NodePods>(reply.status());
  if (pods.ok()) return pods;
  const bool other_name = tls && !tls->skip_verify && tls->server_name != options.address;
  return base::Within(
      absl::StrCat(tls ? "https://" : "http://", base::JoinHostPort(options.address, port), "/pods",
                   other_name ? absl::StrCat(" (as ", tls->server_name, ")") : ""),
      pods.status());
}

absl::StatusOr<NodePods> GetFromSecurePort(const PodsClientOptions& options) {
  MOORING_ASSIGN(const Tls tls, ReadTls(options));
  return GetPods(options, options.port, tls);
}

absl::StatusOr<NodePods> GetFromEitherPort(const PodsClientOptions& options) {
  absl::StatusOr<NodePods> secure = GetFromSecurePort(options);
  if (secure.ok() || !options.allow_read_only) return secure;
  absl::StatusOr<NodePods> plain = GetPods(options, options.read_only_port, std::nullopt);
  if (!plain.ok()) {
    return absl::Status(secure.status().code(),
                        absl::StrCat(secure.status().message(), "; ", plain.status().message()));
  }
  plain->secure_port_error = secure.status();
  return plain;
}

}  // namespace

absl::StatusOr<NodePods> ListPods(const PodsClientOptions& options) {
  return base::NoThrow([&] { return GetFromEitherPort(options); });
}

}  // namespace mooring::kubelet
