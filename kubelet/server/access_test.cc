#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "base/event/testing/sim_loop.h"
#include "gtest/gtest.h"
#include "kubelet/server/access.h"

namespace mooring::kubelet {
namespace {

using Strings = std::vector<std::string>;

// The API server knows the token "valid", and allows only the subresource `allowed_`.
class AccessTest : public testing::Test {
 protected:
  std::string Answer(const kube::Request& request) const {
    if (absl::EndsWith(request.target, "/tokenreviews")) {
      if (!absl::StrContains(request.body, "\"valid\"")) return R"({"kind":"TokenReview"})";
      return R"({"kind":"TokenReview","status":{"authenticated":true,"user":{"username":"robot",
                 "uid":"7","groups":["robots"],"extra":{"pod":["a"]}}}})";
    }
    return absl::StrContains(request.body, "\"subresource\":\"" + allowed_ + "\"")
               ? R"({"kind":"SubjectAccessReview","status":{"allowed":true}})"
               : R"({"kind":"SubjectAccessReview","status":{"allowed":false}})";
  }

  absl::StatusOr<Caller> Authenticate(const Credentials& credentials) {
    absl::StatusOr<Caller> result;
    const base::Handle work = access_.Authenticate(credentials, [&](auto got) { result = got; });
    loop_.RunReady();
    return result;
  }

  absl::Status Authorize(const Caller& caller, const char* path) {
    absl::Status result = absl::UnknownError("no callback");
    const base::Handle work =
        access_.Authorize(caller, ParseRoute("GET", path), [&](auto got) { result = got; });
    loop_.RunReady();
    return result;
  }

  sim::SimLoop loop_;
  base::Env env_{loop_, nullptr, nullptr, {}};
  Options options_;
  std::string allowed_;
  std::optional<absl::StatusOr<std::string>> forced_reply_;
  Strings bodies_;
  Access access_{env_, options_, [this](const kube::Request& request, auto done) {
                   bodies_.push_back(request.body);
                   const auto reply = forced_reply_.value_or(Answer(request));
                   return loop_.After({}, [=] { done(reply); });
                 }};
};

TEST_F(AccessTest, TriesTheCertificateThenTheTokenThenAnonymous) {
  const absl::StatusOr<base::Names> good = base::Names{.common_name = "admin"};
  const absl::StatusOr<base::Names> bad = absl::PermissionDeniedError("unknown issuer");
  const struct {
    const char* situation;
    Credentials credentials;
    const char* user;  // Empty for a 401.
    bool anonymous = true;
    bool webhook = true;
  } cases[] = {
      {"a certificate beats a token", {"", good, "Bearer valid"}, "admin"},
      {"a token makes up for a bad certificate", {"", bad, "bEARER  valid "}, "robot"},
      {"a bad certificate is never anonymous", {"", bad}, ""},
      {"a bad token is never anonymous", {"", {}, "Bearer guess"}, ""},
      {"a malformed token", {"", {}, "Bearer a b"}, ""},
      {"another scheme", {"", {}, "Basic valid"}, "system:anonymous"},
      {"nothing", {}, "system:anonymous"},
      {"nothing, with anonymous off", {}, "", false},
      {"a token, with the webhook off", {"", {}, "Bearer valid"}, "", false, false},
  };
  for (const auto& one : cases) {
    options_.anonymous_auth = one.anonymous;
    options_.authentication_token_webhook = one.webhook;
    const absl::StatusOr<Caller> caller = Authenticate(one.credentials);
    EXPECT_EQ(caller.value_or(Caller()).name, one.user) << one.situation;
    EXPECT_TRUE(caller.ok() || absl::IsUnauthenticated(caller.status())) << one.situation;
  }
}

TEST_F(AccessTest, TheAccessReviewCarriesAllThatTheTokenReviewSaid) {
  options_.node_name = "worker";
  allowed_ = "metrics";
  EXPECT_TRUE(Authorize(Authenticate({.authorization = "Bearer valid"}).value(), "/metrics").ok());
  for (const char* part : {R"("user":"robot")", R"("uid":"7")", R"("extra":{"pod":["a"]})",
                           R"("groups":["robots","system:authenticated"])", R"("name":"worker")"}) {
    EXPECT_TRUE(absl::StrContains(bodies_.back(), part)) << bodies_.back();
  }
}

TEST_F(AccessTest, ADenialNamesEverySubresourceThatWouldDo) {
  const absl::Status status = Authorize({.name = "u"}, "/pods");
  EXPECT_EQ(status,
            absl::PermissionDeniedError(
                "Forbidden (user=u, verb=get, resource=nodes, subresource(s)=[pods proxy])"));
}

TEST_F(AccessTest, ACachedGrantNeedsNoReviewOfTheOtherSubresource) {
  allowed_ = "proxy";
  EXPECT_TRUE(Authorize({.name = "u"}, "/pods").ok());
  EXPECT_EQ(bodies_.size(), 2U);
  EXPECT_TRUE(Authorize({.name = "u"}, "/healthz").ok());
  EXPECT_EQ(bodies_.size(), 2U);
}

TEST_F(AccessTest, AFailedOrSenselessReviewIsNeitherAGrantNorARefusal) {
  for (const absl::StatusOr<std::string>& reply : std::vector<absl::StatusOr<std::string>>{
           absl::UnauthenticatedError("the node"), absl::PermissionDeniedError("the node"),
           "<html>", R"({"kind":"Status","status":{"allowed":true,"authenticated":true}})"}) {
    forced_reply_ = reply;
    for (const absl::Status& status : {Authenticate({.authorization = "Bearer valid"}).status(),
                                       Authorize({.name = "u"}, "/pods")}) {
      EXPECT_TRUE(absl::IsUnavailable(status) || absl::IsDataLoss(status)) << status;
    }
  }
}

}  // namespace
}  // namespace mooring::kubelet
