#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/env/watchdog.h"
#include "base/event/handle.h"
#include "base/event/waker.h"
#include "certmgr/csr/csr.h"
#include "certmgr/csr/csr_tracker.h"
#include "certmgr/rotation/slot.h"
#include "certmgr/store/pair_store.h"
#include "certmgr/store/pending.h"
#include "certmgr/store/store_writer.h"

namespace mooring::certmgr {

// The state machine that gets a certificate from the cluster, whatever its purpose. Its owner says
// which pair to begin with and what to ask for. The rotator decides when a new certificate is
// needed, takes it from a key through a CSR into the slot, and stores it.
//
//   kLoading -> kIdle -> kPreparingKey -> kAwaitingCsr -> kProving -> kIdle
//                 |         ^     ^            |             |
//                 v         |     |            v             |
//              kBlocked ----+     +------- kBackingOff <-----+
//
// The state is not stored. state() derives it from what is known, and every event only changes what
// is known and schedules Reconcile, which takes the step that belongs to the state. A restart, or a
// change of goal in the middle of a rotation, therefore needs no path of its own. Used on the loop.
class Rotator {
 public:
  enum class State {
    kLoading,       // The disk has not been read yet.
    kIdle,          // The pair in use will do.
    kBlocked,       // A certificate is needed, but its names or a requester are missing.
    kBackingOff,    // The last CSR was refused, and the next one is not due yet.
    kPreparingKey,  // A new key is being made, and stored so that a restart can resume its CSR.
    kAwaitingCsr,   // The CSR is being signed, filed, approved or issued.
    kProving,       // The issued certificate is being tried before it is used.
  };

  // Tries a new pair before it is used. It ends with OK, or with an error that refuses the pair.
  using Proof = std::function<base::Handle(std::shared_ptr<const base::KeyPair>,
                                           std::function<void(absl::Status)> done)>;
  struct Config {
    Purpose purpose;
    std::string directory;
    std::string part;          // Its key in env.waits.
    Proof prove;               // May be null.
    bool renew_issued = true;  // Whether the pairs that it is issued are renewed in their turn.
    std::shared_ptr<base::Files> files;  // Where `directory` is. If it is null, in env.files.
    // Where a machine key may be, whose evidence then goes with every CSR. It may be empty.
    std::string machine_directory;
  };

  // What the owner wants.
  struct Goal {
    std::optional<base::Names> names;  // Unset while they are not known.
    Requester requester;               // Its client must live until the next SetGoal.
    std::optional<Wait> obstacle;      // Why the names or the client are missing.
    bool exact_names = false;          // A certificate with further names must be replaced.
    bool pair_required = true;         // An empty slot is a reason to ask for a certificate.
    bool ca_changed = false;           // The pair in use predates a change of the cluster's CA.
    // The node has no credential that works. The pair is replaced whatever its dates, and the
    // rotator's waits are the root cause of whatever else fails meanwhile.
    bool no_credential = false;
  };

  // `slot` must outlive the rotator.
  Rotator(base::Env& env, CertificateSlot& slot, Config config);
  Rotator(const Rotator&) = delete;
  Rotator& operator=(const Rotator&) = delete;

  State state() const;
  // Whether the pair in the slot, which must not be empty, is what the goal's names ask for.
  bool PairHasGoalNames() const;
  const PairStore& store() const { return store_; }

  // Fills the slot with a pair that was found on the disk, or with none. This ends kLoading.
  void UseFound(StoredPair found, bool renew);
  // Makes the pair in the slot the store's current one.
  void StorePair();
  void SetGoal(Goal goal);
  // Replaces the pair even though it would do.
  void RotateNow();
  // Lets the next CSR go at once, because the cause of the last refusal may have been fixed.
  void EndBackoff();

 private:
  absl::Time Now() const { return env_.cluster_clock.Now(); }
  bool RotationNeeded() const;
  // Whether the pending key and the goal's names would repeat the CSR that was refused.
  bool WouldRepeatRefusedCsr() const;
  absl::Time BackoffEnd() const;

  void Reconcile();
  void ShowLastingObstacle();
  void FinishInterruptedRotation();
  void DiscardUnfitKey();
  void PrepareKey();
  void TrackCsr();
  void OnAnswer(const CsrTracker::Answer& answer);
  void Adopt(std::shared_ptr<const base::KeyPair> pair);
  void RecordRefusal(Refusal::Kind kind, std::string message);
  // Gives up the CSR and its key, with no back-off.
  void DiscardCsr(const std::string& why);
  void CancelCsr();
  void FillSlot(StoredPair held);
  void OnStoreChanged();
  void Show(const std::optional<Wait>& wait);

  base::Env& env_;
  CertificateSlot& slot_;
  const Config config_;
  const PairStore store_;
  Goal goal_;
  base::MonoTime names_lost_ = env_.loop.Mono();  // When the goal last had names, or the start.
  bool forced_ = false;

  // About the pair in the slot.
  bool renew_ = false;
  std::optional<absl::Time> received_;    // Unset if it was found on the disk.
  std::optional<base::Names> requested_;  // What was asked for, to which a signer may add names.
  // Its rotation time on the monotonic clock, which still comes if the wall clock is set back.
  base::MonoTime monotonic_rotation_;

  // About the rotation in progress.
  std::optional<Pending> pending_;  // Unset until the file has been read.
  bool backoff_ended_ = false;
  bool discarded_stale_ = false;  // A certificate was out of date, and its CSR was discarded.

  StoreWriter writer_;
  base::Watchdog progress_;
  base::Waker waker_;
  base::Handle clock_changed_;
  base::Handle keys_changed_;
  base::Handle key_work_;  // Reading the pending key, or making one.
  std::unique_ptr<CsrTracker> tracker_;
  base::Handle proof_;
};

}  // namespace mooring::certmgr
