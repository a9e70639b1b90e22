#include "certmgr/identity_keeper.h"

#include <utility>

#include "base/env/wait_reasons.h"
#include "base/fs/memory_files.h"
#include "certmgr/rotation/load_best.h"

namespace mooring::certmgr {
namespace {

constexpr char kPart[] = "certificate";
// After a credential has been refused for this long, the other one gets a turn. Either may be the
// one that an operator repairs.
constexpr absl::Duration kTurn = absl::Seconds(10);

}  // namespace

IdentityKeeper::IdentityKeeper(kube::Session& session, const CertificateManager::Options& options,
                               base::Names names, std::function<void()> changed)
    : session_(session),
      kubeconfig_(options.kubeconfig.empty() ? "the service account" : options.kubeconfig),
      changed_(std::move(changed)),
      names_(std::move(names)),
      own_client_(options.renew_as_self ? &session.AddClient("api-server-as-self") : nullptr),
      slot_(session.env()),
      rotator_(session.env(), slot_,
               {.purpose = {options.name, options.signer_name, options.usages, options.lifetime},
                .directory = options.in_memory ? "/memory" : options.directory,
                .part = kPart,
                .files = options.in_memory ? std::make_shared<base::MemoryFiles>() : nullptr}),
      loading_(LoadBestPair(session.env(), rotator_, options.common_name)),
      slot_changed_(slot_.Subscribe([this] { OnSlotChanged(); })),
      waits_changed_(session.env().waits.Subscribe([this] { OnWaitsChanged(); })) {
  SetGoal();
}

void IdentityKeeper::SetNames(base::Names names) {
  names_ = std::move(names);
  exact_names_ = true;
  SetGoal();
  changed_();
}

void IdentityKeeper::OnSlotChanged() {
  if (own_client_ != nullptr) {
    if (slot_.pair() != own_pair_) {
      own_pair_ = slot_.pair();
      own_refused_ = false;
      own_client_->SetCredential({.pair = own_pair_});
    }
    // The rotator is in the middle of a step, and a new goal could cancel the CSR that it is using.
    new_goal_ = session_.env().loop.After(absl::ZeroDuration(), [this] { SetGoal(); });
  }
  changed_();
}

void IdentityKeeper::OnWaitsChanged() {
  const Wait* wait = session_.env().waits.Find(kPart);
  const bool refused = wait != nullptr && (wait->reason == base::Reason("CsrUnauthorized") ||
                                           wait->reason == base::Reason("CsrForbidden"));
  if (own_client_ == nullptr || !refused) return switch_timer_.Reset();
  if (switch_timer_) return;
  switch_timer_ = session_.env().loop.After(kTurn, [this] {
    switch_timer_.Reset();
    own_refused_ = !own_refused_;
    SetGoal();
    OnWaitsChanged();
  });
}

void IdentityKeeper::SetGoal() {
  const bool as_self = own_client_ != nullptr && slot_.usable() && !own_refused_;
  rotator_.SetGoal(
      {.names = names_,
       .requester = as_self ? Requester{own_client_, "the certificate of " + names_.common_name}
                            : Requester{&session_.client(), kubeconfig_},
       .exact_names = exact_names_});
}

}  // namespace mooring::certmgr
