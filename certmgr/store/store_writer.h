#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/waker.h"
#include "base/pki/x509.h"
#include "certmgr/store/pair_store.h"
#include "certmgr/store/pending.h"
#include "mooring/status.h"

namespace mooring::certmgr {

// Keeps a PairStore up to date with what is held in memory. It writes off the loop, one write at a
// time, retries for as long as the disk refuses, and puts back files that are deleted or damaged
// later. While the disk lacks something, there is a wait under `part`.
class StoreWriter {
 public:
  // `changed` is called when stored() or pending_settled() may have changed.
  StoreWriter(base::Env& env, PairStore store, std::string part, std::function<void()> changed);
  StoreWriter(const StoreWriter&) = delete;
  StoreWriter& operator=(const StoreWriter&) = delete;

  // Makes this the store's current pair.
  void SetPair(std::shared_ptr<const base::KeyPair> pair);
  // Writes the pending file. Without a key it removes the file, but not before the pair is stored.
  void SetPending(Pending pending);
  // These say what was found in the store, so that it is put back if it disappears.
  void NoteStoredPair(std::shared_ptr<const base::KeyPair> pair) { stored_.pair = std::move(pair); }
  void NoteStoredPending(Pending pending) {
    stored_.pending = std::make_shared<Pending>(std::move(pending));
  }

  // The pair that the store is known to hold, or null.
  const std::shared_ptr<const base::KeyPair>& stored() const { return stored_.pair; }
  // Whether the pending key is on the disk, or the disk has refused it or taken too long.
  bool pending_settled() const { return !pending_deadline_; }

 private:
  // Null stands for nothing to write, or nothing known to be stored.
  struct Contents {
    std::shared_ptr<const base::KeyPair> pair;
    std::shared_ptr<const Pending> pending;
  };
  struct Results {
    absl::Status pair;
    absl::Status pending;
  };

  void Reconcile();
  void Write();
  void OnWritten(const Contents& written, const Results& results);
  void CheckStored();

  base::Env& env_;
  const PairStore store_;
  const std::string part_;
  const std::function<void()> changed_;

  Contents unwritten_;
  Contents stored_;
  bool check_due_ = false;  // The directory has changed since CheckStored last looked.
  base::Backoff backoff_{absl::Seconds(1), absl::Seconds(10)};
  base::Waker waker_;
  base::Waker check_waker_;
  base::Handle directory_watch_;
  base::Handle pending_deadline_;
  base::Handle work_;
};

// Reads the pending file, and sets a damaged one aside. With no file the result has no key. Blocks.
absl::StatusOr<Pending> LoadPending(const PairStore& store);

// The wait for a file in `directory` that could not be written.
Wait NotStored(const absl::Status& error, const std::string& directory);

}  // namespace mooring::certmgr
