#include "kubelet/core/serving_condition.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "certmgr/serving/serving_keeper.h"

namespace mooring::kubelet {
namespace {

constexpr char kSource[] = "serving-certificate";

// During a join the reason for having no certificate changes several times, and each change would
// cost a status write. A new reason is therefore reported only this long after the last, and
// after the first report.
constexpr absl::Duration kMinReasonInterval = absl::Seconds(2);

bool Failing(const Facts& facts) { return !facts.pending && facts.conditions[0].status == "False"; }

}  // namespace

ServingCondition::ServingCondition(base::Env& env, certmgr::Keeper& keeper,
                                   nodestatus::Presence& presence, const kube::Client& client,
                                   bool required_for_ready)
    : env_(env),
      keeper_(keeper),
      presence_(presence),
      client_(client),
      required_for_ready_(required_for_ready),
      reported_{.pending = true},
      waker_(env.loop, [this] { Reconcile(); }),
      keeper_subscription_(keeper.slot().Subscribe([this] { waker_.Soon(); })),
      waits_subscription_(env.waits.Subscribe([this] { waker_.Soon(); })),
      first_report_(presence.Subscribe([this] {
        if (!presence_.state().last_report) return;
        reported_at_ = env_.loop.Mono();
        waker_.Soon();
        first_report_.Reset();
      })) {
  presence_.SetFacts(nodestatus::Rank::kBuiltIn, kSource, reported_);
  waker_.Soon();
}

Facts ServingCondition::Observe() const {
  if (!keeper_.slot().loaded()) return {.pending = true};
  Condition condition{"ServingCertificateReady", "False"};
  const auto pair = keeper_.slot().pair();
  if (keeper_.slot().usable()) {
    return {.conditions = {{condition.type, "True", "ServingCertificateValid",
                            "the secure port has a valid certificate"}}};
  }
  condition.reason = pair ? "ServingCertificateExpired" : "ServingCertificateMissing";
  condition.message =
      pair ? "the serving certificate has expired" : "there is no serving certificate";
  if (const Wait* wait = env_.waits.Find(certmgr::kServingPart)) {
    condition.reason = wait->reason;
    absl::StrAppend(&condition.message, ": ", wait->message, "; remedy: ", wait->remedy);
  }
  Facts facts{.conditions = {condition}};
  if (required_for_ready_) facts.not_ready = {condition.message};
  return facts;
}

void ServingCondition::Reconcile() {
  Facts facts = Observe();
  if (facts == reported_) return;
  const base::MonoTime now = env_.loop.Mono();
  if (Failing(facts) && Failing(reported_)) {
    if (first_report_) return;
    const base::MonoTime due = reported_at_ + client_.AllowForLink(kMinReasonInterval);
    if (now < due) return waker_.At(due);
  }
  reported_ = std::move(facts);
  reported_at_ = now;
  presence_.SetFacts(nodestatus::Rank::kBuiltIn, kSource, reported_);
}

}  // namespace mooring::kubelet
