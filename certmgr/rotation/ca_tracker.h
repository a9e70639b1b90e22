#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/waker.h"
#include "base/pki/x509.h"
#include "certmgr/rotation/slot.h"
#include "kube/client/client.h"

namespace mooring::certmgr {

// Which CAs the node trusted when it first had a certificate. All hashes are SHA-256, in hex.
struct CaRecord {
  std::string certificate;        // The hash of the leaf.
  std::set<std::string> ca_keys;  // The hashes of the CAs' public keys.

  bool operator==(const CaRecord&) const = default;
};

CaRecord MakeCaRecord(const base::KeyPair& pair, const std::vector<base::Certificate>& cas);

// Whether a rotation of the cluster's CA has overtaken `pair` since `record` was made for it. That
// is so when a new CA has appeared, or when one has gone and the remaining ones did not sign the
// pair. A pair from a signer with a CA of its own is therefore renewed once for each change, and
// never merely for being signed by a stranger.
bool OvertakenByCaRotation(const CaRecord& record, const base::KeyPair& pair,
                           const std::vector<base::Certificate>& cas);

// Whether none of the CAs signed `pair` and one of them is no older than it. For a pair that has no
// record, this is the sign that the CA was replaced after the pair was issued.
bool PredatesCas(const base::KeyPair& pair, const std::vector<base::Certificate>& cas);

// Notices when the certificate in a slot should be renewed because the cluster's CA is being
// rotated. It keeps its record in a file, so that it also notices a change that was made while the
// agent was stopped. Used on the loop.
class CaTracker {
 public:
  // `changed` is called when ca_changed() changes. `slot` and `client` must outlive the tracker.
  CaTracker(base::Env& env, const CertificateSlot& slot, kube::Client& client, std::string path,
            std::function<void()> changed);
  CaTracker(const CaTracker&) = delete;
  CaTracker& operator=(const CaTracker&) = delete;

  bool ca_changed() const { return overtaken_ && overtaken_ == slot_.pair(); }

 private:
  void Reconcile();
  void Save();

  base::Env& env_;
  const CertificateSlot& slot_;
  const kube::Client& client_;
  const std::string path_;
  const std::function<void()> changed_;

  std::optional<CaRecord> record_;  // Unset until the file has been read.
  bool saved_ = true;
  base::SharedString ca_pem_;                  // The bundle as last seen.
  std::vector<base::Certificate> former_cas_;  // The bundle before that one.
  // The CAs that a pair last predated. That counts once, since a CA's dates may be in the future.
  std::set<std::string> predated_keys_;
  bool slot_loaded_ = false;
  std::weak_ptr<const base::KeyPair> found_;        // What the slot had when it was loaded.
  std::shared_ptr<const base::KeyPair> overtaken_;  // The pair that should be renewed, or null.
  base::Waker waker_;
  base::Handle slot_changed_;
  base::Handle cluster_changed_;
  base::Handle work_;
};

}  // namespace mooring::certmgr
