#include "certmgr/csr/csr_tracker.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "base/env/watchdog.h"
#include "base/util/text.h"
#include "kube/api/api.h"

namespace mooring::certmgr {
namespace {

using Answer = CsrTracker::Answer;

// The reason for a refusal ends up in a file, an Event and a condition of the Node.
constexpr size_t kMaxReasonSize = 512;
constexpr absl::Duration kRelistDelay = absl::Seconds(25);
// An early watch follows the filing by this fraction of a round trip. On a slow link, an automatic
// approver and the signer have finished by then, so the CSR comes once and not three times.
constexpr double kEarlyWatchLag = 1.0 / 6;

const api::CsrCondition* FindTrue(const api::Csr& csr, absl::string_view type) {
  for (const api::CsrCondition& condition : csr.status().conditions()) {
    if (condition.type() == type && condition.status() != "False") return &condition;
  }
  return nullptr;
}

Answer Refused(Refusal::Kind kind, const api::CsrCondition& condition) {
  const bool both = !condition.reason().empty() && !condition.message().empty();
  const std::string text = absl::StrCat(condition.reason(), both ? ": " : "", condition.message());
  return {Answer::Kind::kRefused, kind,
          text.empty() ? "no reason was given" : base::Truncated(text, kMaxReasonSize)};
}

}  // namespace

CsrTracker::CsrTracker(base::Env& env, Requester requester, CsrTemplate request,
                       const std::string& machine_directory, bool urgent,
                       std::function<void()> changed)
    : env_(env),
      requester_(std::move(requester)),
      request_(std::move(request)),
      name_(request_.Name()),
      changed_(std::move(changed)),
      signer_(env, request_, machine_directory, [this] { waker_.Soon(); }),
      watch_early_(urgent),
      waker_(env.loop, [this] { Reconcile(); }),
      retry_(env.loop, *requester_.client, waker_) {
  Reconcile();
}

void CsrTracker::Reconcile() {
  if (answer_ || (!filed_ && !work_)) informer_.reset();
  if (unapproved_ && !answer_) JudgeUnapproved();
  if (answer_ || filed_ || work_ || !retry_.Due()) return;
  if (signer_.has_machine_key() && !env_.cluster_clock.known() && !asked_time_) return AskTime();
  const api::Csr* csr = signer_.fresh();
  if (csr == nullptr) {
    if (std::optional<Wait> failure = signer_.failure()) Show(*std::move(failure));
    return signer_.Sign();
  }
  sent_ = *csr;
  asked_time_ = false;
  work_ = kube::Send<api::Csr>(*requester_.client,
                               kube::WithMetadataReply(kube::Create(kube::kCsrs, sent_)),
                               [this](const absl::StatusOr<api::Csr>& reply) {
                                 OnFiled(reply);
                                 work_.Reset();
                               });
  // Version 0 means the present state, whichever version that has.
  if (std::exchange(watch_early_, false)) StartInformer("0");
}

// Evidence is dated by the API server's clock, which any reply shows.
void CsrTracker::AskTime() {
  work_ = requester_.client->Call({.target = "/version", .accept = std::string(kube::kJson)},
                                  [this](const absl::StatusOr<std::string>& reply) {
                                    asked_time_ =
                                        reply.ok() || kube::HttpStatus(reply.status()) != 0;
                                    if (asked_time_) {
                                      waker_.Soon();
                                    } else {
                                      retry_.Failed();
                                      OnError(reply.status());
                                    }
                                    work_.Reset();
                                  });
}

void CsrTracker::OnFiled(const absl::StatusOr<api::Csr>& reply) {
  const std::optional<api::Csr> seen = std::exchange(seen_early_, std::nullopt);
  if (informer_ && !(reply.ok() && informer_->health().ok())) informer_.reset();
  resumed_ = absl::IsAlreadyExists(reply.status());
  if (resumed_) {
    env_.log.Info("Resuming a certificate signing request", {{"csr", name_}});
    return ListAndWatch();
  }
  if (!reply.ok()) {
    retry_.Failed();
    return OnError(reply.status());
  }
  env_.log.Info("Filed a certificate signing request",
                {{"csr", name_},
                 {"signer", request_.purpose.signer},
                 {"names", ListAlternativeNames(request_.names)}});
  filed_ = true;
  if (!informer_) StartInformer(reply->metadata().resource_version());
  OnSeen(seen && seen->metadata().uid() == reply->metadata().uid() ? *seen : sent_);
  // Heartbeats reveal a restore of etcd only if it undoes one of them, so an early one needs a
  // list.
  relist_ = env_.loop.After(kRelistDelay, [this] {
    if (filed_ && !answer_) ListAndWatch();
  });
}

void CsrTracker::ListAndWatch() {
  filed_ = true;
  StartInformer("");
}

void CsrTracker::StartInformer(const std::string& resource_version) {
  kube::Informer<api::Csr>::Callbacks callbacks;
  callbacks.changed = [this](const std::string&, const api::Csr& csr) {
    if (filed_) return OnSeen(csr);
    seen_early_ = csr;
  };
  callbacks.deleted = [this](const std::string&, const api::Csr*) { OnDeleted(); };
  callbacks.listed = [this] {
    if (!informer_->Contains(name_)) OnDeleted();
  };
  callbacks.health = [this](const absl::Status& status) {
    if (!filed_) return;
    if (!status.ok()) return OnError(status);
    if (progress_) Show(*progress_);
  };
  informer_.emplace(env_, *requester_.client,
                    kube::ReflectOptions{.resource = kube::kCsrs,
                                         .field_selector = "metadata.name=" + name_,
                                         .resource_version = resource_version,
                                         .hold_back = filed_ ? 0 : kEarlyWatchLag},
                    std::move(callbacks));
}

void CsrTracker::OnSeen(const api::Csr& csr) {
  if (answer_) return;
  if (!request_.Matches(csr)) {
    return Finish({Answer::Kind::kRefused, Refusal::Kind::kUnusable,
                   "a different request has taken its name"});
  }
  if (const auto* denied = FindTrue(csr, "Denied"))
    return Finish(Refused(Refusal::Kind::kDenied, *denied));
  if (const auto* failed = FindTrue(csr, "Failed"))
    return Finish(Refused(Refusal::Kind::kFailed, *failed));

  if (FindTrue(csr, "Approved") == nullptr) {
    unapproved_ = resumed_ ? csr : sent_;
    return JudgeUnapproved();
  }
  unapproved_.reset();
  if (!csr.status().certificate().empty()) return Finish({.text = csr.status().certificate()});
  progress_ = {.reason = base::Reason("CsrNotSigned"),
               .message = absl::StrCat("CSR ", name_, " is approved but not signed yet"),
               .remedy = absl::StrCat("check that the signer for ", request_.purpose.signer,
                                      " is running; kube-controller-manager signs for "
                                      "kubernetes.io/ if it has --cluster-signing-cert-file")};
  Show(*progress_);
}

void CsrTracker::JudgeUnapproved() {
  const std::string& filer = unapproved_->spec().username();
  if (!requester_.token_user.empty() && absl::StartsWith(filer, kTokenUserPrefix) &&
      filer != requester_.token_user) {
    return Finish(
        {.kind = Answer::Kind::kSuperseded, .text = "an earlier bootstrap token filed it"});
  }
  if (!signer_.HasPresentEvidence(*unapproved_)) {
    return Finish({.kind = Answer::Kind::kSuperseded,
                   .text = "it lacks evidence from the present machine key"});
  }
  std::string remedy = "kubectl certificate approve " + name_;
  if (signer_.has_machine_key()) {
    remedy = absl::StrCat("unless this machine was revoked, add the line \"", signer_.MachineLine(),
                          "\" to the --machines file of `mooring approve`; without that approver, ",
                          remedy);
  }
  progress_ = {.reason = base::Reason("CsrPending"),
               .message = absl::StrCat("CSR ", name_, " for ", request_.purpose.signer,
                                       " is not approved yet"),
               .remedy = std::move(remedy)};
  Show(*progress_);
}

void CsrTracker::OnDeleted() {
  if (answer_ || !filed_) return;
  env_.log.Info("The certificate signing request was deleted", {{"csr", name_}});
  filed_ = false;
  progress_.reset();
  unapproved_.reset();
  retry_.Failed();
}

void CsrTracker::OnError(const absl::Status& error) {
  const int http_status = kube::HttpStatus(error);
  std::string message = absl::StrCat("cannot file or watch CSR ", name_, ": ", error.message());
  if (http_status == 401) {
    Show({.reason = base::Reason("CsrUnauthorized"),
          .message = std::move(message),
          .remedy = absl::StrCat("put a valid credential in ", requester_.kubeconfig,
                                 "; `kubeadm token create` makes a bootstrap token")});
  } else if (http_status / 100 == 4 && http_status != 429) {
    Show({.reason = base::Reason("CsrForbidden"),
          .message = std::move(message),
          .remedy = absl::StrCat("let the user of ", requester_.kubeconfig,
                                 " create, list and watch CSRs, as the ClusterRole "
                                 "system:node-bootstrapper does; if an admission webhook refused "
                                 "it, see `kubectl get validatingwebhookconfigurations`")});
  } else if (!progress_) {
    Show({.reason = base::Reason("CsrNotFiled"),
          .message = std::move(message),
          .remedy = "check the API server: kubectl get --raw '/readyz?verbose'"});
  }
}

void CsrTracker::Show(Wait wait) {
  wait_ = std::move(wait);
  changed_();
}

void CsrTracker::Finish(Answer answer) {
  answer_ = std::move(answer);
  waker_.Soon();
  changed_();
}

}  // namespace mooring::certmgr
