#include "kubelet/server/access.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/net/url.h"
#include "base/util/json.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "boost/json/serialize.hpp"

namespace mooring::kubelet {
namespace {

namespace json = boost::json;

constexpr absl::string_view kAuthenticated = "system:authenticated";
constexpr absl::string_view kBearer = "bearer ";

struct Review {
  const char* api_version;
  const char* kind;
  const char* collection;
  const char* verdict;  // Where the answer says yes.
};

constexpr Review kTokenReview{"authentication.k8s.io/v1", "TokenReview", "tokenreviews",
                              "/status/authenticated"};
constexpr Review kAccessReview{"authorization.k8s.io/v1", "SubjectAccessReview",
                               "subjectaccessreviews", "/status/allowed"};

// The verdict's detail is the user that the answer names, if it does.
absl::StatusOr<ReviewCache::Verdict> Submit(const Review& review, json::object spec,
                                            ReviewCache& cache, const Access::CallApi& call) {
  const std::string body = json::serialize(json::object{
      {"apiVersion", review.api_version}, {"kind", review.kind}, {"spec", std::move(spec)}});
  return cache.Get(body, [&](absl::Duration timeout) -> absl::StatusOr<ReviewCache::Verdict> {
    const absl::StatusOr<std::string> reply =
        call({.method = "POST",
              .target = absl::StrCat("/apis/", review.api_version, "/", review.collection),
              .body = body,
              .content_type = std::string(kube::kJson),
              .accept = std::string(kube::kJson),
              .timeout = timeout});
    // A refusal of this node's own credential must not pass for a verdict on the client's.
    if (!reply.ok())
      return absl::UnavailableError(absl::StrCat(review.kind, ": ", reply.status().message()));
    const base::Json answer = base::ParseJson(*reply);
    if (base::TextAt(answer, "/kind") != review.kind) {
      return absl::DataLossError(absl::StrCat("the answer is not a ", review.kind));
    }
    const base::Json* yes = base::Find(answer, review.verdict);
    const base::Json* user = base::Find(answer, "/status/user");
    return ReviewCache::Verdict{yes != nullptr && yes->is_bool() && yes->get_bool(),
                                user != nullptr ? json::serialize(*user) : ""};
  });
}

Caller AsAuthenticated(Caller caller) {
  if (caller.name != "system:anonymous" && !absl::c_linear_search(caller.groups, kAuthenticated) &&
      !absl::c_linear_search(caller.groups, "system:unauthenticated")) {
    caller.groups.emplace_back(kAuthenticated);
  }
  return caller;
}

}  // namespace

Access::Access(const Options& options, const base::Loop& clock, const ClientCa& client_ca,
               CallApi call)
    : options_(options),
      clock_(clock),
      client_ca_(client_ca),
      call_(std::move(call)),
      tokens_(clock, options.authentication_cache_ttl, options.authentication_cache_ttl),
      permissions_(clock, options.authorized_cache_ttl, options.unauthorized_cache_ttl) {}

absl::StatusOr<Caller> Access::Authenticate(const std::vector<std::string>& chain,
                                            absl::string_view authorization) {
  const bool certified = !chain.empty() && !options_.client_ca_file.empty();
  const absl::StatusOr<base::Names> names = client_ca_.Verify(chain, clock_.Now());
  if (names.ok())
    return AsAuthenticated({.name = names->common_name, .groups = names->organizations});
  if (options_.authentication_token_webhook && absl::StartsWithIgnoreCase(authorization, kBearer)) {
    return ReviewToken(absl::StripAsciiWhitespace(authorization.substr(kBearer.size())));
  }
  if (certified) return absl::UnauthenticatedError(names.status().message());
  if (options_.anonymous_auth)
    return Caller{.name = "system:anonymous", .groups = {"system:unauthenticated"}};
  return absl::UnauthenticatedError(chain.empty() ? "no credential"
                                                  : "a certificate, but no client CA file is set");
}

absl::StatusOr<Caller> Access::ReviewToken(absl::string_view token) {
  if (token.empty() || !base::IsVisibleAscii(token))
    return absl::UnauthenticatedError("the token is malformed");
  MOORING_ASSIGN(const ReviewCache::Verdict verdict,
                 Submit(kTokenReview, {{"token", std::string(token)}}, tokens_, call_));
  const base::Json user = base::ParseJson(verdict.detail);
  Caller caller{.name = base::TextAt(user, "/username"), .uid = base::TextAt(user, "/uid")};
  if (!verdict.yes || caller.name.empty())
    return absl::UnauthenticatedError("the token is not valid");
  if (const base::Json* groups = base::Find(user, "/groups");
      groups != nullptr && groups->is_array()) {
    for (const base::Json& group : groups->get_array())
      caller.groups.push_back(base::TextAt(group, ""));
  }
  if (const base::Json* extra = base::Find(user, "/extra"))
    caller.extra_json = json::serialize(*extra);
  return AsAuthenticated(std::move(caller));
}

absl::StatusOr<bool> Access::Allows(const Caller& caller, absl::string_view verb,
                                    absl::string_view subresource) {
  const json::object attributes{{"verb", std::string(verb)},
                                {"version", "v1"},
                                {"resource", "nodes"},
                                {"subresource", std::string(subresource)},
                                {"name", options_.node_name}};
  json::object spec{{"user", caller.name},
                    {"uid", caller.uid},
                    {"groups", json::array(caller.groups.begin(), caller.groups.end())},
                    {"extra", base::ParseJson(caller.extra_json)},
                    {"resourceAttributes", attributes}};
  MOORING_ASSIGN(const ReviewCache::Verdict verdict,
                 Submit(kAccessReview, std::move(spec), permissions_, call_));
  return verdict.yes;
}

absl::Status Access::Authorize(const Caller& caller, const Route& route) {
  if (options_.authorization_always_allow) return absl::OkStatus();
  // One subresource may be remembered as allowed while the API server cannot be asked of another.
  absl::Status failure;
  for (const absl::string_view subresource : route.subresources) {
    const absl::StatusOr<bool> allowed = Allows(caller, route.verb, subresource);
    if (allowed.value_or(false)) return absl::OkStatus();
    failure.Update(allowed.status());
  }
  MOORING_TRY(failure);
  return absl::PermissionDeniedError(absl::StrCat(
      "Forbidden (user=", caller.name, ", verb=", route.verb, ", resource=nodes, subresource(s)=[",
      absl::StrJoin(route.subresources, " "), "])"));
}

}  // namespace mooring::kubelet
