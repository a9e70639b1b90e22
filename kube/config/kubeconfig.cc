#include "kube/config/kubeconfig.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/config/yaml.h"
#include "base/fs/absolute_path.h"
#include "base/net/url.h"
#include "base/pki/trust_bundle.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kube/config/yaml_to_json.h"

namespace mooring::kube {
namespace {

using base::Yaml;

constexpr absl::string_view kServiceAccount = "/var/run/secrets/kubernetes.io/serviceaccount";

constexpr absl::string_view kExecExtension = "client.authentication.k8s.io/exec";

// Refuses a known key in the wrong case. Unknown keys are ignored, because other programs add them.
absl::Status CheckKeys(const Yaml& map, std::initializer_list<absl::string_view> known) {
  MOORING_ASSIGN(const std::vector<Yaml> entries, map.Entries());
  for (const Yaml& entry : entries) {
    for (const absl::string_view key : known) {
      if (entry.key() != key && absl::EqualsIgnoreCase(entry.key(), key) && map[key].is_null()) {
        return entry.Error(absl::StrCat("keys are case-sensitive; write ", key));
      }
    }
  }
  return absl::OkStatus();
}

// One kubeconfig file, or one context, cluster or user in it.
struct Section {
  Yaml yaml;
  std::string directory;  // Relative paths start here.
};

absl::StatusOr<Section> ReadDocument(base::Files& files, const std::string& path) {
  MOORING_ASSIGN(const std::string text, files.Read(path));
  // client-go takes the last of a repeated key, silently.
  std::vector<std::string> repeated_keys;
  MOORING_ASSIGN(const Yaml root, Yaml::Parse(text, path, &repeated_keys));
  MOORING_TRY(CheckKeys(root, {"kind", "current-context", "contexts", "clusters", "users"}));
  MOORING_ASSIGN(const std::string kind, root["kind"].String());
  if (!kind.empty() && kind != "Config") {
    return root["kind"].Error("must be Config: this file is not a kubeconfig");
  }
  return Section{root, base::DirName(base::AbsolutePath(path))};
}

// The `kind` (context, cluster or user) that `reference` names, from the first file that has it.
absl::StatusOr<Section> FindNamed(const std::vector<Section>& documents, const std::string& kind,
                                  const Yaml& reference) {
  MOORING_ASSIGN(const std::string wanted, reference.String());
  std::vector<std::string> names;
  for (const Section& document : documents) {
    MOORING_ASSIGN(const std::vector<Yaml> items, document.yaml[kind + "s"].Items());
    std::optional<Yaml> found;
    for (const Yaml& item : items) {
      MOORING_TRY(CheckKeys(item, {"name", kind}));
      MOORING_ASSIGN(const std::string name, item["name"].String());
      names.push_back(base::QuoteYaml(name));
      if (name != wanted) continue;
      if (found) return item.Error(absl::StrCat("a second ", kind, " is named ", names.back()));
      found = item[kind];
    }
    if (found) return Section{*found, document.directory};
  }
  const std::string problem =
      wanted.empty() ? "not set"
                     : absl::StrCat("there is no ", kind, " named ", base::QuoteYaml(wanted));
  if (names.empty()) return reference.Error(absl::StrCat(problem, "; ", kind, "s is empty"));
  return reference.Error(absl::StrCat(problem, "; choose from ", absl::StrJoin(names, ", ")));
}

absl::StatusOr<std::string> Path(const Yaml& value, const std::string& directory) {
  MOORING_ASSIGN(const std::string path, value.String());
  if (absl::StrContains(path, "-----BEGIN") || absl::StartsWith(path, "LS0tLS1CRUdJTi")) {
    return value.Error(absl::StrCat("must be a path; put inline data in ", value.key(), "-data"));
  }
  return path.empty() ? path : base::JoinPath(directory, path);
}

// Reads the field `key`, which holds a path, and the field KEY-data, which holds the content.
absl::Status FileOrData(const Yaml& map, const std::string& key, const std::string& directory,
                        std::string& file, std::string& pem) {
  MOORING_ASSIGN(file, Path(map[key], directory));
  const Yaml data = map[key + "-data"];
  MOORING_ASSIGN(const std::string encoded, data.String());
  if (encoded.empty()) return absl::OkStatus();
  if (!file.empty()) return data.Error(absl::StrCat(key, " is set too; remove one of them"));
  if (encoded == "DATA+OMITTED" || encoded == "REDACTED") {
    return data.Error("was left out by `kubectl config view`; export the file with --raw");
  }
  if (!absl::Base64Unescape(encoded, &pem)) {
    return data.Error("is not base64; encode the PEM file with `base64 -w0`");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadRoots(base::Files& files, const std::string& path) {
  MOORING_ASSIGN(std::string pem, files.Read(path));
  const absl::Status parsed = base::TrustBundle::Parse(pem).status();
  if (!parsed.ok()) return base::Within(path, parsed);
  return pem;
}

absl::Status ReadTrust(base::Files& files, const Yaml& map, const std::string& directory,
                       Cluster& cluster) {
  std::string pem;
  MOORING_TRY(FileOrData(map, "certificate-authority", directory, cluster.ca_file, pem));
  if (!cluster.ca_file.empty()) {
    absl::StatusOr<std::string> read = ReadRoots(files, cluster.ca_file);
    if (!read.ok()) return map["certificate-authority"].Error(read.status().message());
    pem = *std::move(read);
  } else if (!pem.empty()) {
    const absl::Status parsed = base::TrustBundle::Parse(pem).status();
    if (!parsed.ok()) return map["certificate-authority-data"].Error(parsed.message());
  }
  cluster.ca_pem = base::SharedString(std::move(pem));
  const Yaml insecure = map["insecure-skip-tls-verify"];
  MOORING_ASSIGN(cluster.insecure_skip_tls_verify, insecure.Bool());
  if (cluster.insecure_skip_tls_verify && !cluster.ca_pem.empty()) {
    return insecure.Error("contradicts the certificate authority; remove one of them");
  }
  return absl::OkStatus();
}

absl::StatusOr<Cluster> ReadCluster(base::Files& files, const Yaml& map,
                                    const std::string& directory) {
  MOORING_TRY(CheckKeys(map, {"server", "certificate-authority", "certificate-authority-data",
                              "insecure-skip-tls-verify", "tls-server-name", "proxy-url"}));
  Cluster cluster;
  MOORING_ASSIGN(const std::string server, map["server"].String());
  if (server.empty()) return map["server"].Error("not set; give the API server's https URL");
  const absl::StatusOr<base::Url> url = base::ParseUrl(server, "https");
  if (!url.ok()) return map["server"].Error(url.status().message());
  if (url->scheme != "https") return map["server"].Error("must be an https URL");
  cluster.servers = {absl::StrContains(server, "://") ? server : "https://" + server};

  MOORING_ASSIGN(cluster.tls_server_name, map["tls-server-name"].String());
  if (!base::IsVisibleAscii(cluster.tls_server_name))
    return map["tls-server-name"].Error("must be a DNS name or an IP address, in ASCII");
  MOORING_ASSIGN(cluster.proxy_url, map["proxy-url"].String());
  if (!cluster.proxy_url.empty()) {
    const absl::Status proxy = base::ParseUrl(cluster.proxy_url, "http").status();
    if (!proxy.ok()) return map["proxy-url"].Error(proxy.message());
  }
  MOORING_TRY(ReadTrust(files, map, directory, cluster));
  MOORING_ASSIGN(cluster.disable_compression, map["disable-compression"].Bool());
  MOORING_ASSIGN(const std::vector<Yaml> extensions, map["extensions"].Items());
  for (const Yaml& item : extensions) {
    if (item["name"].String().value_or("") == kExecExtension && !item["extension"].is_null()) {
      cluster.exec_config = YamlToJson(item["extension"]);
    }
  }
  return cluster;
}

absl::StatusOr<ExecPlugin> ReadExec(const Yaml& map, const std::string& directory) {
  MOORING_TRY(CheckKeys(map, {"apiVersion", "command", "args", "env", "installHint",
                              "provideClusterInfo", "interactiveMode"}));
  ExecPlugin exec;
  MOORING_ASSIGN(exec.api_version, map["apiVersion"].String());
  if (exec.api_version != "client.authentication.k8s.io/v1" &&
      exec.api_version != "client.authentication.k8s.io/v1beta1") {
    return map["apiVersion"].Error("must be client.authentication.k8s.io/v1 or /v1beta1");
  }
  MOORING_ASSIGN(exec.command, map["command"].String());
  if (exec.command.empty()) return map["command"].Error("not set; name the program to run");
  if (absl::StrContains(exec.command, '/')) exec.command = base::JoinPath(directory, exec.command);
  MOORING_ASSIGN(exec.args, map["args"].Strings());
  MOORING_ASSIGN(const std::vector<Yaml> variables, map["env"].Items());
  for (const Yaml& variable : variables) {
    MOORING_TRY(CheckKeys(variable, {"name", "value"}));
    auto& [name, value] = exec.env.emplace_back();
    MOORING_ASSIGN(name, variable["name"].String());
    MOORING_ASSIGN(value, variable["value"].String());
    if (name.empty()) return variable["name"].Error("not set");
  }
  MOORING_ASSIGN(exec.install_hint, map["installHint"].String());
  MOORING_ASSIGN(exec.provide_cluster_info, map["provideClusterInfo"].Bool());
  MOORING_ASSIGN(const std::string mode, map["interactiveMode"].String());
  if (!mode.empty() && mode != "Never" && mode != "IfAvailable") {
    return map["interactiveMode"].Error("must be Never or IfAvailable: a plugin gets no terminal");
  }
  return exec;
}

// Adds a header for each of the values that is not empty.
absl::Status AddHeaders(const std::string& name, const std::vector<Yaml>& values, User& user) {
  for (const Yaml& value : values) {
    MOORING_ASSIGN(const std::string text, value.String());
    if (std::ranges::any_of(text, absl::ascii_iscntrl))
      return value.Error("has a control character");
    if (!text.empty()) user.headers.emplace_back(name, text);
  }
  return absl::OkStatus();
}

absl::Status ReadImpersonation(const Yaml& map, User& user) {
  const size_t before = user.headers.size();
  MOORING_TRY(AddHeaders("impersonate-uid", {map["as-uid"]}, user));
  MOORING_ASSIGN(const std::vector<Yaml> groups, map["as-groups"].Items());
  MOORING_TRY(AddHeaders("impersonate-group", groups, user));
  MOORING_ASSIGN(const std::vector<Yaml> extras, map["as-user-extra"].Entries());
  for (const Yaml& extra : extras) {
    MOORING_ASSIGN(const std::vector<Yaml> values, extra.Items());
    const std::string key = absl::AsciiStrToLower(base::PercentEncode(extra.key()));
    MOORING_TRY(AddHeaders("impersonate-extra-" + key, values, user));
  }
  MOORING_ASSIGN(const std::string name, map["as"].String());
  if (name.empty() && user.headers.size() > before) {
    return map["as"].Error("not set; as-uid, as-groups and as-user-extra need a user");
  }
  return AddHeaders("impersonate-user", {map["as"]}, user);
}

// kube-apiserver ignores a password, but a proxy in front of it may want one.
absl::Status ReadPassword(const Yaml& map, User& user) {
  MOORING_ASSIGN(const std::string username, map["username"].String());
  MOORING_ASSIGN(const std::string password, map["password"].String());
  if (username.empty() && password.empty()) return absl::OkStatus();
  if (!user.token.empty() || !user.token_file.empty()) {
    return map[username.empty() ? "password" : "username"].Error(
        "a token is set too; remove one of them");
  }
  if (username.empty()) return absl::OkStatus();
  user.headers.emplace_back("authorization",
                            "Basic " + absl::Base64Escape(username + ":" + password));
  return absl::OkStatus();
}

absl::StatusOr<User> ReadUser(const Yaml& map, const std::string& directory) {
  MOORING_TRY(CheckKeys(map, {"client-certificate", "client-certificate-data", "client-key",
                              "client-key-data", "token", "tokenFile", "exec", "as"}));
  // The kubelet has no auth providers either.
  if (const Yaml provider = map["auth-provider"]; !provider.is_null()) {
    return provider.Error("is not supported; use a client certificate, a token or an exec plugin");
  }
  User user;
  MOORING_TRY(FileOrData(map, "client-certificate", directory, user.certificate_file,
                         user.certificate_pem));
  MOORING_TRY(FileOrData(map, "client-key", directory, user.key_file, user.key_pem));
  const bool has_certificate = !user.certificate_file.empty() || !user.certificate_pem.empty();
  const bool has_key = !user.key_file.empty() || !user.key_pem.empty();
  if (has_certificate && !has_key) {
    return map["client-key"].Error("not set; a client certificate and its key go together");
  }
  MOORING_ASSIGN(user.token, map["token"].String());
  absl::StripAsciiWhitespace(&user.token);
  if (!base::IsVisibleAscii(user.token)) {
    return map["token"].Error("holds a space, a line break or a character that is not ASCII");
  }
  MOORING_ASSIGN(user.token_file, Path(map["tokenFile"], directory));
  if (!map["exec"].is_null()) {
    MOORING_ASSIGN(user.exec, ReadExec(map["exec"], directory));
  }
  if (has_key && !has_certificate) {
    // client-go ignores such a key. That is harmless only if the user has another credential.
    if (user.token.empty() && user.token_file.empty() && !user.exec) {
      return map["client-certificate"].Error(
          "not set; a client certificate and its key go together");
    }
    user.key_file.clear();
    user.key_pem.clear();
  }
  MOORING_TRY(ReadPassword(map, user));
  MOORING_TRY(ReadImpersonation(map, user));
  return user;
}

absl::StatusOr<std::string> InlineOrFile(base::Files& files, absl::string_view key,
                                         const std::string& pem, const std::string& path) {
  if (path.empty()) return pem;
  absl::StatusOr<std::string> content = files.Read(path);
  return content.ok() ? content : base::Within(key, content.status());
}

// `documents` is not empty.
absl::StatusOr<Kubeconfig> ReadCurrentContext(base::Files& files,
                                              const std::vector<Section>& documents) {
  Yaml current = documents.front().yaml["current-context"];
  for (const Section& document : documents) {
    MOORING_ASSIGN(const std::string name, current.String());
    if (name.empty()) current = document.yaml["current-context"];
  }
  MOORING_ASSIGN(const Section context, FindNamed(documents, "context", current));
  MOORING_TRY(CheckKeys(context.yaml, {"cluster", "user"}));

  Kubeconfig config;
  MOORING_ASSIGN(const Section cluster, FindNamed(documents, "cluster", context.yaml["cluster"]));
  MOORING_ASSIGN(config.cluster, ReadCluster(files, cluster.yaml, cluster.directory));
  MOORING_ASSIGN(const std::string user_name, context.yaml["user"].String());
  if (!user_name.empty()) {
    MOORING_ASSIGN(const Section user, FindNamed(documents, "user", context.yaml["user"]));
    MOORING_ASSIGN(config.user, ReadUser(user.yaml, user.directory));
  }
  return config;
}

}  // namespace

absl::StatusOr<Kubeconfig> LoadKubeconfig(base::Files& files, const std::string& path) {
  MOORING_ASSIGN(const Section document, ReadDocument(files, path));
  if (document.yaml.is_null()) return absl::InvalidArgumentError(path + ": the file is empty");
  return ReadCurrentContext(files, {document});
}

std::vector<std::string> ClientKubeconfigPaths(const std::string& path) {
  if (!path.empty()) return {path};
  return absl::StrSplit(absl::NullSafeStringView(std::getenv("KUBECONFIG")), ':',
                        absl::SkipEmpty());
}

absl::StatusOr<Kubeconfig> LoadClientKubeconfig(base::Files& files, const std::string& path) {
  if (!path.empty()) return LoadKubeconfig(files, path);
  const std::vector<std::string> paths = ClientKubeconfigPaths(path);
  std::vector<Section> documents;
  for (const std::string& listed : paths) {
    absl::StatusOr<Section> document = ReadDocument(files, listed);
    if (absl::IsNotFound(document.status())) continue;
    MOORING_TRY(document.status());
    if (!document->yaml.is_null()) documents.push_back(*std::move(document));
  }
  if (!documents.empty()) return ReadCurrentContext(files, documents);
  absl::StatusOr<Kubeconfig> in_cluster = InClusterKubeconfig(files);
  if (paths.empty() || !absl::IsFailedPrecondition(in_cluster.status())) return in_cluster;
  return absl::NotFoundError("every file in KUBECONFIG is missing or empty: " +
                             absl::StrJoin(paths, ", "));
}

absl::StatusOr<Kubeconfig> InClusterKubeconfig(base::Files& files) {
  const absl::string_view host = absl::NullSafeStringView(std::getenv("KUBERNETES_SERVICE_HOST"));
  const absl::string_view port = absl::NullSafeStringView(std::getenv("KUBERNETES_SERVICE_PORT"));
  if (host.empty() || port.empty()) {
    return absl::FailedPreconditionError(
        "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set; outside a pod, give "
        "--kubeconfig or set KUBECONFIG");
  }
  Kubeconfig config;
  const bool v6 = absl::StrContains(host, ':');
  config.cluster.servers = {absl::StrCat("https://", v6 ? "[" : "", host, v6 ? "]:" : ":", port)};
  config.cluster.ca_file = base::JoinPath(kServiceAccount, "ca.crt");
  MOORING_ASSIGN(std::string roots, ReadRoots(files, config.cluster.ca_file));
  config.cluster.ca_pem = base::SharedString(std::move(roots));
  config.user.token_file = base::JoinPath(kServiceAccount, "token");
  MOORING_TRY(files.Read(config.user.token_file).status());
  return config;
}

std::string FormatKubeconfig(const Cluster& cluster, const std::string& pair_path) {
  std::string out =
      "apiVersion: v1\nkind: Config\nclusters:\n- name: default-cluster\n  cluster:\n";
  const auto add = [&out](absl::string_view key, absl::string_view value) {
    if (!value.empty()) absl::StrAppend(&out, "    ", key, ": ", base::QuoteYaml(value), "\n");
  };
  if (!cluster.servers.empty()) add("server", cluster.servers.front());
  add("certificate-authority", cluster.ca_file);
  if (cluster.ca_file.empty())
    add("certificate-authority-data", absl::Base64Escape(cluster.ca_pem.view()));
  add("tls-server-name", cluster.tls_server_name);
  add("proxy-url", cluster.proxy_url);
  if (cluster.insecure_skip_tls_verify) out += "    insecure-skip-tls-verify: true\n";
  if (cluster.disable_compression) out += "    disable-compression: true\n";
  if (!cluster.exec_config.empty()) {
    // JSON is valid YAML.
    absl::StrAppend(&out, "    extensions:\n    - name: ", kExecExtension,
                    "\n      extension: ", cluster.exec_config, "\n");
  }
  out += "users:\n- name: default-auth\n  user:\n";
  add("client-certificate", base::AbsolutePath(pair_path));
  add("client-key", base::AbsolutePath(pair_path));
  out +=
      "contexts:\n- name: default-context\n  context:\n    cluster: default-cluster\n"
      "    user: default-auth\ncurrent-context: default-context\n";
  return out;
}

absl::StatusOr<Credential> LoadCredential(base::Files& files, const User& user) {
  Credential credential{.token = user.token,
                        .token_file = user.token_file,
                        .exec = user.exec,
                        .headers = user.headers};
  if (user.certificate_file.empty() && user.certificate_pem.empty()) return credential;
  MOORING_ASSIGN(
      const std::string chain,
      InlineOrFile(files, "client-certificate", user.certificate_pem, user.certificate_file));
  // A file that holds both is read once, because a rotation could replace it between two reads.
  std::string key = chain;
  if (user.key_file.empty() || user.key_file != user.certificate_file) {
    MOORING_ASSIGN(key, InlineOrFile(files, "client-key", user.key_pem, user.key_file));
  }
  absl::StatusOr<std::shared_ptr<const base::KeyPair>> pair = base::LoadKeyPair(chain, key);
  if (!pair.ok()) {
    const auto source = [](absl::string_view field, const std::string& file) {
      return absl::StrCat(field, file.empty() ? "-data" : " ", file);
    };
    return base::Within(absl::StrCat(source("client-certificate", user.certificate_file), " with ",
                                     source("client-key", user.key_file)),
                        pair.status());
  }
  credential.pair = *std::move(pair);
  return credential;
}

}  // namespace mooring::kube
