#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/event/loop.h"
#include "kube/wire/request.h"
#include "kubelet/server/client_ca.h"
#include "kubelet/server/review_cache.h"
#include "kubelet/server/routes.h"
#include "mooring/options.h"

namespace mooring::kubelet {

struct Caller {
  std::string name;
  std::vector<std::string> groups;
  std::string uid;
  std::string extra_json;  // What else the API server knows of a token's owner.
};

// Who a client of the secure port is, and what it may do. Calls block; any thread will do. Errors
// other than the ones named mean that the API server could not say. None quotes a token.
class Access {
 public:
  using CallApi = std::function<absl::StatusOr<std::string>(kube::Request)>;

  // The references outlive it.
  Access(const Options& options, const base::Loop& clock, const ClientCa& client_ca, CallApi call);

  // By certificate, else by the Authorization header, else as anonymous if it offered neither.
  // Unauthenticated if none of them will do.
  absl::StatusOr<Caller> Authenticate(const std::vector<std::string>& chain,
                                      absl::string_view authorization);
  // PermissionDenied, in the kubelet's words, if no subresource of the route is allowed.
  absl::Status Authorize(const Caller& caller, const Route& route);

 private:
  absl::StatusOr<Caller> ReviewToken(absl::string_view token);
  absl::StatusOr<bool> Allows(const Caller& caller, absl::string_view verb,
                              absl::string_view subresource);

  const Options& options_;
  const base::Loop& clock_;
  const ClientCa& client_ca_;
  const CallApi call_;
  ReviewCache tokens_;
  ReviewCache permissions_;
};

}  // namespace mooring::kubelet
