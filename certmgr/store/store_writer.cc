#include "certmgr/store/store_writer.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "base/env/watchdog.h"
#include "base/fs/files.h"
#include "base/util/try.h"

namespace mooring::certmgr {
namespace {

// Gives someone who is replacing a file by hand the time to finish.
constexpr absl::Duration kCheckDelay = absl::Seconds(1);
// A disk that fails to answer a check may have lost the files all the same.
constexpr absl::Duration kCheckRetry = absl::Seconds(5);

bool IsLost(const absl::Status& read) { return absl::IsNotFound(read) || absl::IsDataLoss(read); }

absl::Status SavePending(const PairStore& store, const Pending& pending) {
  if (!pending.key) {
    MOORING_TRY(store.files().Remove(store.pending_path()));
    return store.files().Sync(store.directory());
  }
  MOORING_TRY(store.files().MakeDirectories(store.directory(), 0755));
  return base::ReplaceFile(store.files(), store.pending_path(), FormatPending(pending), 0600);
}

}  // namespace

absl::StatusOr<Pending> LoadPending(const PairStore& store) {
  const std::string path = store.pending_path();
  const absl::StatusOr<std::string> text = store.files().Read(path);
  if (absl::IsNotFound(text.status())) return Pending();
  MOORING_TRY(text.status());
  absl::StatusOr<Pending> pending = ParsePending(*text);
  if (!pending.ok()) {
    MOORING_TRY(SetAside(store.files(), path));
    return base::Within(path, pending.status());
  }
  // The last process may have been stopped between its rename and its sync. If the disk refuses
  // now, the key is still the best there is.
  store.files().Sync(store.directory()).IgnoreError();
  return pending;
}

Wait NotStored(const absl::Status& error, const std::string& directory) {
  return {
      .reason = base::Reason("CertificateNotStored"),
      .message = absl::StrCat("working from memory, which a restart would lose: ", error.message()),
      .remedy = absl::StrCat("make room in ", directory, ", or make it writable")};
}

StoreWriter::StoreWriter(base::Env& env, PairStore store, std::string part,
                         std::function<void()> changed)
    : env_(env),
      store_(std::move(store)),
      part_(std::move(part)),
      changed_(std::move(changed)),
      waker_(env.loop, [this] { Reconcile(); }),
      check_waker_(env.loop,
                   [this] {
                     check_due_ = true;
                     // A write that keeps failing changes the directory too, and must not end its
                     // own back-off.
                     if (!unwritten_.pair && !unwritten_.pending) Reconcile();
                   }),
      directory_watch_(env.loop.WatchDirectory(store_.directory(),
                                               [this] { check_waker_.After(kCheckDelay); })) {}

void StoreWriter::SetPair(std::shared_ptr<const base::KeyPair> pair) {
  unwritten_.pair = std::move(pair);
  waker_.Soon();
}

void StoreWriter::SetPending(Pending pending) {
  unwritten_.pending = std::make_shared<Pending>(std::move(pending));
  // A disk that hangs must not stop a renewal, any more than a full one does.
  pending_deadline_ = env_.loop.After(base::kOperationLimit, [this] {
    pending_deadline_.Reset();
    env_.waits.Set(part_, NotStored(absl::DeadlineExceededError("the disk does not answer"),
                                    store_.directory()));
    changed_();
  });
  waker_.Soon();
}

void StoreWriter::Reconcile() {
  if (work_) return;
  if (unwritten_.pair || unwritten_.pending) return Write();
  if (check_due_) CheckStored();
}

void StoreWriter::Write() {
  work_ = base::Compute(
      env_, base::FileOperation("writing to", store_.directory()),
      [store = store_, contents = unwritten_, now = env_.loop.Now()] {
        Results results;
        if (contents.pair) results.pair = store.Save(*contents.pair, now);
        if (!contents.pending) return results;
        // Until the pair is stored, its key in the pending file lets a restart fetch it again.
        const bool keep = !contents.pending->key && !results.pair.ok();
        results.pending = keep ? results.pair : SavePending(store, *contents.pending);
        return results;
      },
      [this, contents = unwritten_](const Results& results) { OnWritten(contents, results); });
}

void StoreWriter::OnWritten(const Contents& written, const Results& results) {
  const bool superseded = written.pair != unwritten_.pair || written.pending != unwritten_.pending;
  if (written.pair && results.pair.ok()) stored_.pair = written.pair;
  if (written.pending && results.pending.ok()) stored_.pending = written.pending;
  if (written.pair == unwritten_.pair && results.pair.ok()) unwritten_.pair = nullptr;
  if (written.pending == unwritten_.pending) {
    pending_deadline_.Reset();
    if (results.pending.ok()) unwritten_.pending = nullptr;
  }

  const absl::Status& error = results.pair.ok() ? results.pending : results.pair;
  if (error.ok()) {
    backoff_.Reset();
    env_.waits.Clear(part_);
  } else {
    waker_.After(backoff_.Next(env_.loop));
    env_.waits.Set(part_, NotStored(error, store_.directory()));
  }
  if (error.ok() || superseded) waker_.Soon();
  env_.key_monitor.NoteFilesChanged();
  changed_();
  work_.Reset();
}

// Another pair that loads is left alone, since someone put it there on purpose.
void StoreWriter::CheckStored() {
  check_due_ = false;
  work_ = base::Compute(
      env_, base::FileOperation("reading", store_.directory()),
      [store = store_] {
        const absl::StatusOr<std::string> pending = store.files().Read(store.pending_path());
        const bool damaged = pending.ok() && !ParsePending(*pending).ok();
        return Results{ReadPair(store.files(), store.current_path(), store.current_path()).status(),
                       damaged ? absl::DataLossError(store.pending_path()) : pending.status()};
      },
      [this](const Results& found) {
        if (IsLost(found.pair) && stored_.pair && !unwritten_.pair) {
          env_.log.Warning("Putting back a stored certificate", {{"err", found.pair}});
          unwritten_.pair = std::move(stored_.pair);
          changed_();
        }
        if (IsLost(found.pending) && stored_.pending && stored_.pending->key &&
            !unwritten_.pending) {
          unwritten_.pending = std::move(stored_.pending);
        }
        absl::Status unread;
        for (const absl::Status& read : {found.pair, found.pending}) {
          if (!IsLost(read)) unread.Update(read);
        }
        if (!unread.ok()) check_waker_.After(kCheckRetry);
        if (!unread.ok() && stored_.pair) {
          env_.waits.Set(part_, NotStored(unread, store_.directory()));
        } else if (!unwritten_.pair && !unwritten_.pending) {
          env_.waits.Clear(part_);
        }
        waker_.Soon();
        work_.Reset();
      });
}

}  // namespace mooring::certmgr
