#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/event/handle.h"
#include "base/pki/x509.h"
#include "certmgr/rotation/rotator.h"
#include "certmgr/rotation/slot.h"
#include "kube/client/client.h"
#include "kube/session/session.h"
#include "mooring/certificate_manager.h"

namespace mooring::certmgr {

// Keeps a CertificateManager's certificate, and decides which credential asks for it. Used on the
// loop.
class IdentityKeeper {
 public:
  // `changed` is called whenever the slot or has_wanted_names() may have changed.
  IdentityKeeper(kube::Session& session, const CertificateManager::Options& options,
                 base::Names names, std::function<void()> changed);
  IdentityKeeper(const IdentityKeeper&) = delete;
  IdentityKeeper& operator=(const IdentityKeeper&) = delete;

  const CertificateSlot& slot() const { return slot_; }
  const base::Names& names() const { return names_; }
  // The slot must not be empty.
  bool has_wanted_names() const { return rotator_.PairHasGoalNames(); }

  void SetNames(base::Names names);
  void Rotate() { rotator_.RotateNow(); }

 private:
  void OnSlotChanged();
  void OnWaitsChanged();
  void SetGoal();

  kube::Session& session_;
  const std::string kubeconfig_;
  const std::function<void()> changed_;
  base::Names names_;
  bool exact_names_ = false;
  // This presents the certificate itself. It is null without renew_as_self.
  kube::Client* const own_client_;
  std::shared_ptr<const base::KeyPair> own_pair_;
  bool own_refused_ = false;  // The kubeconfig asks, although the certificate is in date.
  CertificateSlot slot_;
  Rotator rotator_;
  base::Handle loading_;
  base::Handle slot_changed_;
  base::Handle waits_changed_;
  base::Handle switch_timer_;
  base::Handle new_goal_;
};

}  // namespace mooring::certmgr
