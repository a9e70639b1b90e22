#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/pki/x509.h"
#include "kube/wire/request.h"
#include "kubelet/server/reviewer.h"
#include "kubelet/server/routes.h"
#include "mooring/options.h"

namespace mooring::kubelet {

// What a client of the secure port has presented.
struct Credentials {
  std::string address;
  // The subject of its certificate, or why the client CAs do not vouch for it. It is absent if the
  // client sent no certificate or no client CA file is set.
  std::optional<absl::StatusOr<base::Names>> certificate;
  std::string authorization;  // The header's value.
};

// An authenticated client.
struct Caller {
  std::string name;
  std::vector<std::string> groups;
  std::string uid;
  std::string extra_json;  // The `extra` field of a TokenReview's user.
};

inline constexpr char kAnonymousUser[] = "system:anonymous";

// Authenticates and authorises the secure port's clients as the kubelet does. An error other than
// the ones named below means that the API server gave no answer. No error quotes a token. Used on
// the loop; callbacks never run inside the call.
class Access {
 public:
  using CallApi =
      std::function<base::Handle(kube::Request, std::function<void(absl::StatusOr<std::string>)>)>;

  // The references outlive it.
  Access(base::Env& env, const Options& options, const CallApi& call);

  // Tries the certificate, then the bearer token. A client that presents neither is anonymous, if
  // that is allowed. Otherwise the error is Unauthenticated.
  base::Handle Authenticate(const Credentials& credentials,
                            std::function<void(absl::StatusOr<Caller>)> done);
  // Gives PermissionDenied, with the kubelet's message, unless one of the route's subresources is
  // allowed.
  base::Handle Authorize(const Caller& caller, const Route& route,
                         std::function<void(absl::Status)> done);

 private:
  base::Env& env_;
  const Options& options_;
  Reviewer tokens_;
  Reviewer permissions_;
};

}  // namespace mooring::kubelet
