#pragma once

#include <algorithm>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/waker.h"
#include "kube/config/exec_plugin.h"
#include "kube/config/kubeconfig.h"
#include "mooring/status.h"

namespace mooring::kube {

// Turns a Credential into the token and key pair to use now, reading its token file or running its
// plugin off the loop. As in client-go, a plugin runs only for a credential that has nothing else.
class Authenticator {
 public:
  struct Callbacks {
    std::function<void()> refreshed;
    std::function<void(const Wait&)> failed;
  };

  // `cluster` outlives it. The callbacks must not destroy it.
  Authenticator(base::Env& env, const Cluster& cluster, Credential credential, Callbacks callbacks);
  Authenticator(const Authenticator&) = delete;
  Authenticator& operator=(const Authenticator&) = delete;

  const Credential& credential() const { return credential_; }
  const Secrets& secrets() const { return secrets_; }

  // Whether secrets() may be used now.
  bool ready() const { return !stale_ && Now() < secrets_.expiry; }
  // Reads the token file or runs the plugin, after any back-off. One of the callbacks follows.
  void Refresh();
  // Records that the server answered 401 to this token, so that it is fetched again.
  void MarkRejected(const std::string& token);

 private:
  // A plugin may date its credential by either clock, so this is the earlier of ours and the API
  // server's. If the credential has in fact expired, a 401 says so.
  absl::Time Now() const { return std::min(env_.loop.Now(), env_.cluster_clock.Now()); }
  void Fetch();
  void OnToken(absl::StatusOr<std::string> text);
  void OnPlugin(absl::StatusOr<Secrets> secrets);

  base::Env& env_;
  const Cluster& cluster_;
  const Credential credential_;
  const Callbacks callbacks_;
  const bool runs_plugin_;
  Secrets secrets_;
  bool stale_;
  base::Backoff backoff_{absl::Milliseconds(500), absl::Seconds(5)};
  base::MonoTime not_before_;
  base::Waker waker_;
  base::Handle fetch_;
};

}  // namespace mooring::kube
