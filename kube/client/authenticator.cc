#include "kube/client/authenticator.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/env/wait_reasons.h"
#include "base/env/watchdog.h"
#include "base/net/url.h"
#include "base/util/text.h"

namespace mooring::kube {
namespace {

constexpr absl::Duration kRereadPeriod = absl::Minutes(1);
constexpr absl::Duration kPluginTimeout = absl::Seconds(30);
// A credential that looks expired on arrival is still tried, because our clock may be wrong.
constexpr absl::Duration kShortestLife = absl::Seconds(1);

std::string Trimmed(absl::string_view token) {
  return std::string(absl::StripAsciiWhitespace(absl::StripPrefix(token, "\xEF\xBB\xBF")));
}

bool HasPassword(const Credential& credential) {
  return std::ranges::any_of(credential.headers,
                             [](const auto& header) { return header.first == "authorization"; });
}

constexpr char kPluginRemedy[] =
    "run the kubeconfig's exec command by hand, as this user, to see what it prints";

}  // namespace

Authenticator::Authenticator(base::Env& env, const Cluster& cluster, Credential credential,
                             Callbacks callbacks)
    : env_(env),
      cluster_(cluster),
      credential_(std::move(credential)),
      callbacks_(std::move(callbacks)),
      runs_plugin_(credential_.exec && !credential_.pair && credential_.token.empty() &&
                   credential_.token_file.empty() && !HasPassword(credential_)),
      secrets_{.token = Trimmed(credential_.token), .pair = credential_.pair},
      stale_(runs_plugin_ || !credential_.token_file.empty()),
      not_before_(env.loop.Mono()),
      waker_(env.loop, [this] { Fetch(); }) {}

void Authenticator::Refresh() {
  if (!fetch_) waker_.At(not_before_);
}

void Authenticator::MarkRejected(const std::string& token) {
  if (token == secrets_.token && (runs_plugin_ || !credential_.token_file.empty())) stale_ = true;
}

void Authenticator::Fetch() {
  not_before_ = env_.loop.Mono() + backoff_.Next(env_.loop);
  if (runs_plugin_) {
    fetch_ = base::Compute(
        env_,
        {.what = "running the credential plugin " + credential_.exec->command,
         .remedy = kPluginRemedy},
        [plugin = *credential_.exec, cluster = cluster_] {
          return RunExecPlugin(plugin, cluster, kPluginTimeout);
        },
        [this](absl::StatusOr<Secrets> secrets) { OnPlugin(std::move(secrets)); });
  } else {
    fetch_ = base::Compute(
        env_, base::FileOperation("reading", credential_.token_file),
        [files = env_.files, path = credential_.token_file] { return files->Read(path); },
        [this](absl::StatusOr<std::string> text) { OnToken(std::move(text)); });
  }
}

void Authenticator::OnToken(absl::StatusOr<std::string> text) {
  fetch_.Reset();
  waker_.After(kRereadPeriod);
  if (text.ok()) text = Trimmed(*text);
  if (text.ok() && (text->empty() || !base::IsVisibleAscii(*text))) {
    text = absl::InvalidArgumentError(credential_.token_file + " does not hold one token");
  }
  if (text.ok()) {
    secrets_.token = *std::move(text);
  } else if (secrets_.token.empty()) {
    return callbacks_.failed({.reason = base::Reason("TokenFileUnusable"),
                              .message = std::string(text.status().message()),
                              .remedy = "put a bearer token in " + credential_.token_file});
  } else {
    env_.log.Warning("Keeping the last good token", {{"err", text.status()}});
  }
  stale_ = false;
  callbacks_.refreshed();
}

void Authenticator::OnPlugin(absl::StatusOr<Secrets> secrets) {
  fetch_.Reset();
  if (!secrets.ok()) {
    const ExecPlugin plugin = credential_.exec.optional().value_or(ExecPlugin());
    const bool missing = absl::IsNotFound(secrets.status()) && !plugin.install_hint.empty();
    return callbacks_.failed({.reason = base::Reason("ExecPluginFailed"),
                              .message = absl::StrCat("credential plugin ", plugin.command, ": ",
                                                      secrets.status().message()),
                              .remedy = missing ? plugin.install_hint : kPluginRemedy});
  }
  secrets_ = *std::move(secrets);
  secrets_.expiry = std::max(secrets_.expiry, Now() + kShortestLife);
  stale_ = false;
  callbacks_.refreshed();
}

}  // namespace mooring::kube
