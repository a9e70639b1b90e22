#include "certmgr/approver/back_door_check.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/util/json.h"
#include "boost/json/serialize.hpp"
#include "certmgr/approval/request_rules.h"

namespace mooring::approver {
namespace {

constexpr absl::Duration kInterval = absl::Minutes(1);
constexpr size_t kMaxSubjects = 16;

// This is the question that kube-controller-manager asks before it approves.
std::string Question(const std::string& user, const std::vector<std::string>& groups) {
  const boost::json::object attributes{{"group", "certificates.k8s.io"},
                                       {"resource", "certificatesigningrequests"},
                                       {"subresource", "nodeclient"},
                                       {"verb", "create"}};
  const boost::json::object spec{{"user", user},
                                 {"groups", boost::json::array(groups.begin(), groups.end())},
                                 {"resourceAttributes", attributes}};
  return boost::json::serialize(boost::json::object{
      {"apiVersion", "authorization.k8s.io/v1"}, {"kind", "SubjectAccessReview"}, {"spec", spec}});
}

}  // namespace

BackDoorCheck::BackDoorCheck(base::Env& env, kube::Client& client) : env_(env), client_(client) {
  Add({"system:authenticated", "system:bootstrappers", "system:bootstrappers:mooring:machines"},
      "");
}

void BackDoorCheck::AddRequester(const api::CsrSpec& spec) {
  if (absl::StartsWith(spec.username(), kNodeUserPrefix)) return;
  Add({spec.groups().begin(), spec.groups().end()}, spec.username());
}

void BackDoorCheck::Add(Groups groups, std::string user) {
  if (subjects_.size() >= kMaxSubjects) return;
  std::ranges::sort(groups);
  auto& [key, subject] = *subjects_.try_emplace(std::move(groups)).first;
  if (subject.work && !subject.user.empty()) return;
  subject.user = std::move(user);
  Ask(key, subject);
}

bool BackDoorCheck::open() const {
  return std::ranges::any_of(subjects_, [](const auto& subject) { return subject.second.open; });
}

void BackDoorCheck::Ask(const Groups& groups, Subject& subject) {
  subject.work = client_.Call({.method = "POST",
                               .target = "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                               .body = Question(subject.user, groups),
                               .content_type = std::string(kube::kJson),
                               .accept = std::string(kube::kJson)},
                              [this, &groups, &subject](const absl::StatusOr<std::string>& reply) {
                                OnAnswer(groups, subject, reply);
                              });
}

void BackDoorCheck::OnAnswer(const Groups& groups, Subject& subject,
                             const absl::StatusOr<std::string>& reply) {
  if (reply.ok()) {
    const base::Json answer = base::ParseJson(*reply);
    subject.open = base::BoolAt(answer, "/status/allowed");
    if (subject.open) {
      env_.log.Error(
          "WARNING: a bootstrap token can become ANY node without a machine key, because "
          "kube-controller-manager auto-approves its CSRs. Remove the binding that grants "
          "certificatesigningrequests/nodeclient to these groups",
          {{"groups", absl::StrJoin(groups, ",")},
           {"binding", base::TextAt(answer, "/status/reason")}});
    }
  } else {
    env_.log.Warning(
        "Cannot check whether bootstrap tokens are approved without a machine key; the approver "
        "must be allowed to create SubjectAccessReviews",
        {{"err", reply.status()}});
  }
  subject.work = env_.loop.After(kInterval, [this, &groups, &subject] { Ask(groups, subject); });
}

}  // namespace mooring::approver
