#include "certmgr/rotation/rotator.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "base/util/text.h"
#include "certmgr/rotation/new_key.h"
#include "certmgr/rotation/schedule.h"

namespace mooring::certmgr {
namespace {

using Key = std::shared_ptr<const base::Signer>;

// Allows for a signer that does not backdate, and whose clock is a little ahead.
constexpr absl::Duration kEarlyTolerance = absl::Seconds(10);
// Refusals that are this old say nothing about the next CSR.
constexpr absl::Duration kForgetRefusalsAfter = absl::Hours(24);
constexpr absl::Duration kKeyRetry = absl::Seconds(5);
// How long a rotation may go on with no other wait to explain it.
constexpr absl::Duration kProgressLimit = absl::Seconds(20);

// Whether a pair is worth keeping or taking. Unlike the slot's validity, it forgives a start that
// is seconds away, since a new certificate would start no sooner.
bool InDate(const base::KeyPair& pair, absl::Time now) {
  return now + kEarlyTolerance >= pair.leaf().not_before && now < pair.leaf().not_after;
}

Wait NotRenewed(const std::string& signer) {
  return {.reason = base::Reason("CertificateNotRenewed"),
          .message = absl::StrCat("a certificate from ", signer,
                                  " is needed, and the request for it is making no progress"),
          .remedy =
              "check the API server and its admission webhooks for CSRs: kubectl get --raw "
              "'/readyz?verbose'"};
}

Wait RefusalWait(const Refusal& refusal, absl::Time retry, const std::string& signer) {
  const std::string rest =
      absl::StrCat(": ", refusal.message, "; the next CSR is due at ", base::Rfc3339(retry));
  const std::string then = ", then wait or run `mooring rotate`";
  if (refusal.kind == Refusal::Kind::kDenied) {
    return {.reason = base::Reason("CsrDenied"),
            .message = absl::StrCat("CSR ", refusal.csr, " was denied", rest),
            .remedy = absl::StrCat("fix what the approver objects to (kubectl describe csr ",
                                   refusal.csr, ")", then)};
  }
  if (refusal.kind == Refusal::Kind::kFailed) {
    return {.reason = base::Reason("CsrFailed"),
            .message = absl::StrCat("CSR ", refusal.csr, " failed", rest),
            .remedy = absl::StrCat("fix what the signer for ", signer,
                                   " objects to (kubectl describe csr ", refusal.csr, ")", then)};
  }
  return {.reason = base::Reason("IssuedCertificateUnusable"),
          .message = absl::StrCat("CSR ", refusal.csr, " gave no usable certificate", rest),
          .remedy = absl::StrCat("check the signer for ", signer, ", its CA and its clock", then)};
}

}  // namespace

Rotator::Rotator(base::Env& env, CertificateSlot& slot, Config config)
    : env_(env),
      slot_(slot),
      config_(std::move(config)),
      store_(config_.files ? config_.files : env.files, config_.directory, config_.purpose.name),
      writer_(env, store_, config_.part + "-store", [this] { OnStoreChanged(); }),
      progress_(env, config_.part + "-progress",
                [this] { return NotRenewed(config_.purpose.signer); }),
      waker_(env.loop, [this] { Reconcile(); }),
      clock_changed_(env.cluster_clock.Subscribe([this] {
        if (slot_.loaded()) FillSlot({slot_.pair(), slot_.path()});
      })),
      keys_changed_(env.key_monitor.Subscribe([this] { waker_.Soon(); })) {
  key_work_ = base::Compute(
      env_, base::FileOperation("reading", store_.pending_path()),
      [store = store_] { return LoadPending(store); },
      [this](absl::StatusOr<Pending> pending) {
        if (!pending.ok())
          env_.log.Warning("Cannot resume a pending CSR", {{"err", pending.status()}});
        pending_ = std::move(pending).value_or(Pending());
        pending_->key = env_.keys->Bind(pending_->key);
        writer_.NoteStoredPending(*pending_);
        waker_.Soon();
        key_work_.Reset();
      });
}

void Rotator::UseFound(StoredPair found, bool renew) {
  renew_ = renew;
  received_.reset();
  requested_.reset();
  if (found.path == store_.current_path()) writer_.NoteStoredPair(found.pair);
  FillSlot(std::move(found));
}

void Rotator::StorePair() { writer_.SetPair(slot_.pair()); }

void Rotator::SetGoal(Goal goal) {
  // This cannot wait for Reconcile, since the old client may be about to go. A proof does not use
  // it.
  if (goal.names != goal_.names || (goal.requester != goal_.requester && !proof_)) CancelCsr();
  if (goal_.names && !goal.names) names_lost_ = env_.loop.Mono();
  goal_ = std::move(goal);
  waker_.Soon();
}

void Rotator::RotateNow() {
  forced_ = true;
  EndBackoff();
}

void Rotator::EndBackoff() {
  backoff_ended_ = true;
  waker_.Soon();
}

Rotator::State Rotator::state() const {
  if (!pending_ || !slot_.loaded()) return State::kLoading;
  if (proof_) return State::kProving;
  if (!RotationNeeded()) return State::kIdle;
  if (!goal_.names || goal_.requester.client == nullptr) return State::kBlocked;
  if (WouldRepeatRefusedCsr()) {
    // A refusal that lies in the future was recorded before the clock was set back.
    const absl::Time now = env_.loop.Now();
    const bool backing_off =
        !backoff_ended_ && now >= pending_->refusal->time && now < BackoffEnd();
    return backing_off ? State::kBackingOff : State::kPreparingKey;
  }
  return pending_->key && writer_.pending_settled() ? State::kAwaitingCsr : State::kPreparingKey;
}

bool Rotator::RotationNeeded() const {
  if (forced_ || goal_.no_credential) return true;
  if (!slot_.pair()) return goal_.pair_required;
  if (!slot_.next_rotation()) return false;
  return goal_.ca_changed || !KeyIsFit(env_, *slot_.pair()->key) || !PairHasGoalNames() ||
         !InDate(*slot_.pair(), Now()) || Now() >= *slot_.next_rotation() ||
         env_.loop.Mono() >= monotonic_rotation_;
}

bool Rotator::PairHasGoalNames() const {
  if (!goal_.names || goal_.names == requested_) return true;
  const base::Names& have = slot_.pair()->leaf().names;
  return Covers(have, *goal_.names) && (!goal_.exact_names || Covers(*goal_.names, have));
}

bool Rotator::WouldRepeatRefusedCsr() const {
  return pending_->refusal && goal_.names &&
         CsrTemplate{config_.purpose, *goal_.names, pending_->key}.Name() == pending_->refusal->csr;
}

absl::Time Rotator::BackoffEnd() const {
  return pending_->refusal->time + RefusalDelay(pending_->failures, pending_->refusal->csr);
}

void Rotator::Reconcile() {
  FinishInterruptedRotation();
  DiscardUnfitKey();
  const State now = state();
  // If a wrong clock is what makes a rotation look needed, setting the clock ends it.
  if (now != State::kLoading) waker_.PollWallClock();
  switch (now) {
    case State::kLoading:
    case State::kProving:
      break;
    case State::kIdle:
      CancelCsr();
      ShowLastingObstacle();
      if (slot_.next_rotation()) {
        waker_.At(*slot_.next_rotation() - env_.cluster_clock.skew());
        waker_.At(monotonic_rotation_);
      }
      break;
    case State::kBlocked:
      // Making the key now saves time once the obstacle has gone.
      if (!pending_->key) PrepareKey();
      Show(goal_.obstacle);
      break;
    case State::kBackingOff:
      waker_.At(BackoffEnd());
      Show(RefusalWait(*pending_->refusal, BackoffEnd(), config_.purpose.signer));
      break;
    case State::kPreparingKey:
      PrepareKey();
      break;
    case State::kAwaitingCsr:
      TrackCsr();
      break;
  }
  if (now == State::kLoading || now == State::kIdle || env_.waits.Find(config_.part) != nullptr) {
    progress_.Satisfy();
  } else {
    // Filing the CSR may take a new connection as well as a request.
    const kube::Client* client = goal_.requester.client;
    progress_.Expect(client == nullptr ? kProgressLimit : client->AllowForLink(kProgressLimit));
  }
}

// While the names are unknown, nothing shows whether the pair in use still has the right ones.
void Rotator::ShowLastingObstacle() {
  const base::MonoTime due = names_lost_ + kProgressLimit;
  const bool lasting = !goal_.names && env_.loop.Mono() >= due;
  if (!goal_.names && !lasting) waker_.At(due);
  Show(lasting ? goal_.obstacle : std::nullopt);
}

// An earlier process may have stored a new pair and stopped before it removed the pending key.
void Rotator::FinishInterruptedRotation() {
  if (!pending_ || !pending_->key || !slot_.pair() || proof_) return;
  if (pending_->key->public_key() != slot_.pair()->key->public_key()) return;
  pending_ = Pending();
  StorePair();
  writer_.SetPending({});
}

void Rotator::DiscardUnfitKey() {
  if (!pending_ || !pending_->key || KeyIsFit(env_, *pending_->key)) return;
  CancelCsr();
  pending_ = Pending{.failures = pending_->failures};
  writer_.SetPending({});
}

void Rotator::PrepareKey() {
  if (WouldRepeatRefusedCsr()) {
    // The refused CSR keeps its name for an hour, so the next one needs another key.
    const bool old = env_.loop.Now() - pending_->refusal->time > kForgetRefusalsAfter;
    pending_ = Pending{.failures = old ? 0 : pending_->failures};
  }
  if (pending_->key || key_work_) return;
  key_work_ = base::Compute(
      env_, {.what = "making a key for " + config_.purpose.name, .remedy = NewKeyRemedy(env_)},
      [keys = env_.keys] { return keys->Generate(); },
      [this](absl::StatusOr<Key> key) {
        if (!key.ok()) {
          Show(NewKeyWait(env_, "a key", key.status()));
          key_work_ = env_.loop.After(kKeyRetry, [this] {
            waker_.Soon();
            key_work_.Reset();
          });
          return;
        }
        pending_->key = *std::move(key);
        writer_.SetPending(*pending_);
        key_work_.Reset();
      });
}

void Rotator::TrackCsr() {
  if (!tracker_) {
    tracker_ = std::make_unique<CsrTracker>(
        env_, goal_.requester, CsrTemplate{config_.purpose, *goal_.names, pending_->key},
        config_.machine_directory, /*urgent=*/!slot_.pair() || goal_.no_credential,
        [this] { waker_.Soon(); });
  }
  // This is a copy, because acting on the answer may destroy the tracker.
  if (const std::optional<CsrTracker::Answer> answer = tracker_->answer()) return OnAnswer(*answer);
  if (tracker_->wait()) Show(tracker_->wait());
}

void Rotator::OnAnswer(const CsrTracker::Answer& answer) {
  using Kind = CsrTracker::Answer::Kind;
  if (answer.kind == Kind::kSuperseded) return DiscardCsr(answer.text);
  if (answer.kind == Kind::kRefused) return RecordRefusal(answer.refusal, answer.text);
  const auto pair = tracker_->request().Accept(answer.text);
  if (!pair.ok())
    return RecordRefusal(Refusal::Kind::kUnusable, std::string(pair.status().message()));

  if (!InDate(**pair, Now())) {
    const std::string dates = DescribeDates(**pair, Now());
    const bool signer_at_fault = !tracker_->resumed() && env_.cluster_clock.known();
    if (signer_at_fault || discarded_stale_)
      return RecordRefusal(Refusal::Kind::kUnusable, "it " + dates);
    // It ran out while the node was away, or the clock has jumped. A new CSR will show which.
    discarded_stale_ = true;
    return DiscardCsr("its certificate " + dates);
  }

  if (!config_.prove) return Adopt(*pair);
  Show(Wait{.reason = base::Reason("CertificateNotProved"),
            .message = absl::StrCat("trying the certificate of CSR ", tracker_->name(),
                                    " on the API server"),
            .remedy = "if this lasts, check that the kubeconfig's server accepts new connections"});
  proof_ = config_.prove(*pair, [this, pair = *pair](const absl::Status& status) {
    if (status.ok()) return Adopt(pair);
    RecordRefusal(Refusal::Kind::kUnusable, std::string(status.message()));
  });
}

void Rotator::Adopt(std::shared_ptr<const base::KeyPair> pair) {
  const std::string csr = tracker_->name();
  renew_ = config_.renew_issued;
  received_ = Now();
  requested_ = tracker_->request().names;
  pending_ = Pending();
  forced_ = discarded_stale_ = goal_.no_credential = goal_.ca_changed = false;
  writer_.SetPair(pair);
  writer_.SetPending({});
  FillSlot({.pair = pair});
  env_.log.Info("Using a new certificate",
                {{"csr", csr},
                 {"expires", pair->leaf().not_after},
                 {"rotation", renew_ ? base::Rfc3339(*slot_.next_rotation()) : "never"}});
  Show(std::nullopt);
  CancelCsr();
}

void Rotator::RecordRefusal(Refusal::Kind kind, std::string message) {
  pending_ = Pending{tracker_->request().key, pending_->failures + 1,
                     Refusal{kind, tracker_->name(), env_.loop.Now(), std::move(message)}};
  writer_.SetPending(*pending_);
  slot_.CountRenewError();
  backoff_ended_ = false;
  waker_.Soon();
  CancelCsr();
}

void Rotator::DiscardCsr(const std::string& why) {
  env_.log.Info("Passing over a CSR", {{"csr", tracker_->name()}, {"why", why}});
  pending_ = Pending{.failures = pending_->failures};
  waker_.Soon();
  CancelCsr();
}

void Rotator::CancelCsr() {
  proof_.Reset();
  tracker_.reset();
}

void Rotator::FillSlot(StoredPair held) {
  std::optional<absl::Time> rotation;
  if (held.pair && renew_) {
    const base::Certificate& leaf = held.pair->leaf();
    rotation = RotationTime(leaf, received_.value_or(LikelyReceived(leaf, Now())));
    monotonic_rotation_ = env_.loop.Mono() + (*rotation - Now());
  }
  waker_.Soon();
  slot_.Fill(std::move(held), rotation);
}

void Rotator::OnStoreChanged() {
  const bool stored = slot_.pair() && slot_.pair() == writer_.stored();
  const bool shown_as_stored = slot_.path() == store_.current_path();
  if (stored != shown_as_stored) slot_.SetPath(stored ? store_.current_path() : "");
  waker_.Soon();
}

void Rotator::Show(const std::optional<Wait>& wait) {
  if (!wait) return env_.waits.Clear(config_.part);
  std::optional<base::Dependencies> dependencies;
  if (goal_.no_credential) {
    const bool needs_connection = wait->reason == base::Reason("CsrNotFiled") ||
                                  wait->reason == base::Reason("CertificateNotProved");
    dependencies = {.needs = needs_connection ? base::Need::kConnection : base::Need::kNothing,
                    .blocks = base::Need::kCredential};
  }
  env_.waits.Set(config_.part, *wait, dependencies);
}

}  // namespace mooring::certmgr
