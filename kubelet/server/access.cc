#include "kubelet/server/access.h"

#include <deque>
#include <memory>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/util/json.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "boost/json/serialize.hpp"

namespace mooring::kubelet {
namespace {

namespace json = boost::json;

constexpr char kAuthenticatedGroup[] = "system:authenticated";
constexpr char kUnauthenticatedGroup[] = "system:unauthenticated";
constexpr absl::string_view kBearer = "bearer ";

struct ReviewApi {
  const char* api_version;
  const char* kind;
  const char* resource;
  const char* granted_field;  // A JSON Pointer into the answer.
};

constexpr ReviewApi kTokenReview{"authentication.k8s.io/v1", "TokenReview", "tokenreviews",
                                 "/status/authenticated"};
constexpr ReviewApi kAccessReview{"authorization.k8s.io/v1", "SubjectAccessReview",
                                  "subjectaccessreviews", "/status/allowed"};

std::string Question(const ReviewApi& api, json::object spec) {
  return json::serialize(
      json::object{{"apiVersion", api.api_version}, {"kind", api.kind}, {"spec", std::move(spec)}});
}

std::string TokenQuestion(absl::string_view token) {
  return Question(kTokenReview, {{"token", std::string(token)}});
}

std::string AccessQuestion(const Caller& caller, absl::string_view verb,
                           absl::string_view subresource, const std::string& node_name) {
  const json::object attributes{{"verb", std::string(verb)},
                                {"version", "v1"},
                                {"resource", "nodes"},
                                {"subresource", std::string(subresource)},
                                {"name", node_name}};
  return Question(kAccessReview,
                  {{"user", caller.name},
                   {"uid", caller.uid},
                   {"groups", json::array(caller.groups.begin(), caller.groups.end())},
                   {"extra", base::ParseJson(caller.extra_json)},
                   {"resourceAttributes", attributes}});
}

absl::StatusOr<ReviewResult> ParseAnswer(const ReviewApi& api,
                                         const absl::StatusOr<std::string>& reply) {
  // The code is replaced so that a 401 or 403 for the node is not mistaken for one for its client.
  if (!reply.ok()) return absl::UnavailableError(reply.status().message());
  const base::Json answer = base::ParseJson(*reply);
  if (base::TextAt(answer, "/kind") != api.kind) {
    return absl::DataLossError(absl::StrCat("the answer is not a ", api.kind));
  }
  const base::Json* field = base::Find(answer, api.granted_field);
  if (field == nullptr || !field->is_bool() || !field->get_bool()) return ReviewResult();
  const base::Json* user = base::Find(answer, "/status/user");
  return ReviewResult{.granted = true, .user_json = user != nullptr ? json::serialize(*user) : ""};
}

Reviewer::Config ReviewerConfig(const ReviewApi& api, const Access::CallApi& call,
                                const std::string& node_name, absl::Duration granted_ttl,
                                absl::Duration refused_ttl, std::string probe) {
  const auto send = [&api, call](const std::string& question, Reviewer::Done done) {
    return call({.method = "POST",
                 .target = absl::StrCat("/apis/", api.api_version, "/", api.resource),
                 .body = question,
                 .content_type = std::string(kube::kJson),
                 .accept = std::string(kube::kJson),
                 .timeout = Reviewer::kTimeout,
                 .max_reply_size = size_t{1} << 20},
                [&api, done = std::move(done)](const absl::StatusOr<std::string>& reply) {
                  done(ParseAnswer(api, reply));
                });
  };
  return {.kind = api.kind,
          .granted_ttl = granted_ttl,
          .refused_ttl = refused_ttl,
          .send = send,
          .probe = std::move(probe),
          .remedy = absl::StrCat("run `kubectl auth can-i create ", api.resource,
                                 " --as-group=system:nodes --as=system:node:", node_name,
                                 "`, and check the API server's webhooks")};
}

Caller Anonymous() { return {.name = kAnonymousUser, .groups = {kUnauthenticatedGroup}}; }

Caller WithAuthenticatedGroup(Caller caller) {
  if (caller.name != kAnonymousUser && !absl::c_linear_search(caller.groups, kAuthenticatedGroup) &&
      !absl::c_linear_search(caller.groups, kUnauthenticatedGroup)) {
    caller.groups.emplace_back(kAuthenticatedGroup);
  }
  return caller;
}

absl::StatusOr<Caller> TokenOwner(const absl::StatusOr<ReviewResult>& result) {
  MOORING_TRY(result.status());
  const base::Json user = base::ParseJson(result->user_json);
  Caller caller{.name = base::TextAt(user, "/username"), .uid = base::TextAt(user, "/uid")};
  if (!result->granted || caller.name.empty()) {
    return absl::UnauthenticatedError("the token is not valid");
  }
  if (const base::Json* groups = base::Find(user, "/groups");
      groups != nullptr && groups->is_array()) {
    for (const base::Json& group : groups->get_array()) {
      caller.groups.push_back(base::TextAt(group, ""));
    }
  }
  if (const base::Json* extra = base::Find(user, "/extra")) {
    caller.extra_json = json::serialize(*extra);
  }
  return WithAuthenticatedGroup(std::move(caller));
}

// Asks about one subresource after another until one is allowed.
struct Authorization {
  void AskNext() {
    if (questions.empty()) return Finish(failure.ok() ? denial : failure);
    review = reviewer.Review(std::move(questions.front()), user,
                             [this](const absl::StatusOr<ReviewResult>& result) {
                               if (result.ok() && result->granted) return Finish(absl::OkStatus());
                               failure.Update(result.status());
                               AskNext();
                             });
    questions.pop_front();
  }

  void Finish(absl::Status status) {
    const auto callback = std::move(done);  // It may destroy this object.
    callback(std::move(status));
  }

  Reviewer& reviewer;
  std::string user;
  std::deque<std::string> questions;
  absl::Status denial;
  std::function<void(absl::Status)> done;
  absl::Status failure;
  base::Handle review;
};

// Calls `done` with `result` on the loop's next turn.
template <typename Done, typename Result>
base::Handle Defer(base::Loop& loop, Done done, Result result) {
  return loop.After(absl::ZeroDuration(),
                    [done = std::move(done), result = std::move(result)] { done(result); });
}

}  // namespace

Access::Access(base::Env& env, const Options& options, const CallApi& call)
    : env_(env),
      options_(options),
      tokens_(env, ReviewerConfig(kTokenReview, call, options.node_name,
                                  options.authentication_cache_ttl,
                                  options.authentication_cache_ttl, TokenQuestion("probe"))),
      permissions_(
          env, ReviewerConfig(kAccessReview, call, options.node_name, options.authorized_cache_ttl,
                              options.unauthorized_cache_ttl,
                              AccessQuestion(Anonymous(), "get", "healthz", options.node_name))) {}

base::Handle Access::Authenticate(const Credentials& credentials,
                                  std::function<void(absl::StatusOr<Caller>)> done) {
  const auto refuse = [&](absl::string_view why) {
    return Defer(env_.loop, std::move(done), absl::UnauthenticatedError(why));
  };
  const auto& certificate = credentials.certificate;
  if (certificate && certificate->ok()) {
    const base::Names& names = **certificate;
    return Defer(
        env_.loop, std::move(done),
        WithAuthenticatedGroup({.name = names.common_name, .groups = names.organizations}));
  }
  const absl::string_view header = credentials.authorization;
  if (options_.authentication_token_webhook && absl::StartsWithIgnoreCase(header, kBearer)) {
    const absl::string_view token = absl::StripAsciiWhitespace(header.substr(kBearer.size()));
    if (token.empty() || !base::IsVisibleAscii(token)) return refuse("the token is malformed");
    return tokens_.Review(TokenQuestion(token), credentials.address,
                          [done = std::move(done)](const absl::StatusOr<ReviewResult>& result) {
                            done(TokenOwner(result));
                          });
  }
  if (certificate) return refuse(certificate->status().message());
  if (options_.anonymous_auth) return Defer(env_.loop, std::move(done), Anonymous());
  return refuse(options_.client_ca_file.empty()
                    ? "there is no token, and certificates need --client-ca-file"
                    : "there is no token and no certificate");
}

base::Handle Access::Authorize(const Caller& caller, const Route& route,
                               std::function<void(absl::Status)> done) {
  if (options_.authorization_always_allow)
    return Defer(env_.loop, std::move(done), absl::OkStatus());
  std::deque<std::string> questions;
  for (const absl::string_view subresource : route.subresources) {
    questions.push_back(AccessQuestion(caller, route.verb, subresource, options_.node_name));
    // A cached grant for any of them saves asking about the others, which matters in an outage.
    if (permissions_.IsGranted(questions.back())) {
      return Defer(env_.loop, std::move(done), absl::OkStatus());
    }
  }
  const absl::Status denial = absl::PermissionDeniedError(absl::StrCat(
      "Forbidden (user=", caller.name, ", verb=", route.verb, ", resource=nodes, subresource(s)=[",
      absl::StrJoin(route.subresources, " "), "])"));
  if (questions.empty()) return Defer(env_.loop, std::move(done), denial);
  auto authorization = std::make_unique<Authorization>(
      Authorization{permissions_, caller.name, std::move(questions), denial, std::move(done)});
  authorization->AskNext();
  return base::Handle::Own(std::move(authorization));
}

}  // namespace mooring::kubelet
