#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "base/pki/x509.h"
#include "certmgr/rotation/schedule.h"
#include "certmgr/store/pair_store.h"
#include "mooring/status.h"

namespace mooring::certmgr {

// The public description of a pair, which must not be null.
CertificateInfo Describe(const StoredPair& stored, std::optional<absl::Time> next_rotation);

// Holds the one certificate and key that are in use for some purpose, and alone decides whether
// they are usable. It judges dates by the cluster's clock. A Keeper fills it, and everything else
// only reads it. Used on the loop.
class CertificateSlot {
 public:
  explicit CertificateSlot(base::Env& env);

  // False until its keeper has looked at the disk.
  bool loaded() const { return loaded_; }
  // The pair in use, even if it is out of date. Null if there is none.
  const std::shared_ptr<const base::KeyPair>& pair() const { return held_.pair; }
  // The same pair, able to sign even if its key is in a key store.
  const std::shared_ptr<const base::KeyPair>& signing_pair() const { return signing_pair_; }
  // The file that holds the pair. Empty while the pair is only in memory.
  const std::string& path() const { return held_.path; }
  // Unset if Mooring does not renew the pair.
  const std::optional<absl::Time>& next_rotation() const { return next_rotation_; }
  std::optional<CertificateInfo> info() const;

  // Whether the pair's dates hold now. Unset if there is no pair.
  std::optional<Validity> validity() const;
  // Whether there is a pair that is worth presenting to a peer. One that is not valid yet is,
  // because a clock that runs behind is the usual cause.
  bool usable() const { return validity().value_or(Validity::kExpired) != Validity::kExpired; }
  // How many attempts to renew it have failed.
  uint64_t renew_errors() const { return renew_errors_; }

  // Called whenever any of the above but the count of errors may have changed.
  base::Handle Subscribe(std::function<void()> changed) const {
    return changed_.Subscribe(std::move(changed));
  }

  // Puts a pair in use. A null one says that the disk has none.
  void Fill(StoredPair held, std::optional<absl::Time> next_rotation = std::nullopt);
  void SetPath(std::string path) { Fill({held_.pair, std::move(path)}, next_rotation_); }
  void CountRenewError() { ++renew_errors_; }

 private:
  void WatchDates();

  const base::ClusterClock& clock_;
  base::KeyRing& keys_;
  StoredPair held_;
  std::shared_ptr<const base::KeyPair> signing_pair_;
  std::optional<absl::Time> next_rotation_;
  bool loaded_ = false;
  uint64_t renew_errors_ = 0;
  std::optional<Validity> announced_;  // What subscribers last heard.
  mutable base::Signal<> changed_;
  base::Waker waker_;
  base::Handle clock_changed_;
};

}  // namespace mooring::certmgr
