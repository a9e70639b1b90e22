#include "certmgr/rotation/ca_tracker.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/env/watchdog.h"
#include "base/fs/files.h"
#include "base/pki/keys.h"

namespace mooring::certmgr {
namespace {

constexpr absl::Duration kSaveRetry = absl::Minutes(1);

std::string Hash(const std::string& bytes) { return absl::BytesToHexString(base::Sha256(bytes)); }

std::string Format(const CaRecord& record) {
  std::string text = absl::StrCat("certificate: ", record.certificate, "\n");
  for (const std::string& key : record.ca_keys) absl::StrAppend(&text, "ca-key: ", key, "\n");
  return text;
}

// A damaged record matches no certificate, and so is made anew.
CaRecord Parse(absl::string_view text) {
  CaRecord record;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (absl::ConsumePrefix(&line, "certificate: ")) record.certificate = std::string(line);
    if (absl::ConsumePrefix(&line, "ca-key: ")) record.ca_keys.emplace(line);
  }
  return record.ca_keys.empty() ? CaRecord() : record;
}

bool SignedByAny(const base::KeyPair& pair, const std::vector<base::Certificate>& cas) {
  for (const base::Certificate& certificate : pair.chain) {
    for (const base::Certificate& ca : cas) {
      if (base::IsSignedBy(certificate, ca)) return true;
    }
  }
  return false;
}

}  // namespace

CaRecord MakeCaRecord(const base::KeyPair& pair, const std::vector<base::Certificate>& cas) {
  CaRecord record{.certificate = Hash(pair.leaf().der)};
  for (const base::Certificate& ca : cas) record.ca_keys.insert(Hash(ca.public_key));
  return record;
}

bool OvertakenByCaRotation(const CaRecord& record, const base::KeyPair& pair,
                           const std::vector<base::Certificate>& cas) {
  const std::set<std::string> keys = MakeCaRecord(pair, cas).ca_keys;
  if (keys == record.ca_keys) return false;
  return !std::ranges::includes(record.ca_keys, keys) || !SignedByAny(pair, cas);
}

bool PredatesCas(const base::KeyPair& pair, const std::vector<base::Certificate>& cas) {
  const auto is_no_older = [&](const base::Certificate& ca) {
    return ca.not_before >= pair.leaf().not_before;
  };
  return std::ranges::any_of(cas, is_no_older) && !SignedByAny(pair, cas);
}

CaTracker::CaTracker(base::Env& env, const CertificateSlot& slot, kube::Client& client,
                     std::string path, std::function<void()> changed)
    : env_(env),
      slot_(slot),
      client_(client),
      path_(std::move(path)),
      changed_(std::move(changed)),
      waker_(env.loop, [this] { Reconcile(); }),
      slot_changed_(slot.Subscribe([this] {
        if (!std::exchange(slot_loaded_, true)) found_ = slot_.pair();
        // Whatever took the pair off the disk has probably taken the record too.
        if (slot_.pair() && slot_.path().empty()) saved_ = false;
        waker_.Soon();
      })),
      cluster_changed_(client.OnClusterChanged([this] { waker_.Soon(); })) {
  work_ = base::Compute(
      env, base::FileOperation("reading", path_),
      [files = env.files, path = path_] { return Parse(files->Read(path).value_or("")); },
      [this](CaRecord record) {
        record_ = std::move(record);
        waker_.Soon();
        work_.Reset();
      });
}

void CaTracker::Reconcile() {
  const std::shared_ptr<const base::KeyPair> pair = slot_.pair();
  const absl::StatusOr<std::vector<base::Certificate>> cas =
      base::ParseCertificates(client_.ca_pem().view());
  if (!cas.ok()) return;
  if (client_.ca_pem() != ca_pem_) {
    former_cas_ = base::ParseCertificates(std::exchange(ca_pem_, client_.ca_pem()).view())
                      .value_or(std::vector<base::Certificate>());
  }
  // A pair that Mooring does not renew needs no record.
  if (!record_ || !pair || !slot_.next_rotation()) return;
  if (CaRecord current = MakeCaRecord(*pair, *cas); current.certificate != record_->certificate) {
    // The CA may have left the bundle between signing the pair and the node's fetching it.
    const bool signer_left = SignedByAny(*pair, former_cas_) && !SignedByAny(*pair, *cas);
    if (current.ca_keys != predated_keys_ && (signer_left || PredatesCas(*pair, *cas))) {
      // A CSR that is resumed after a restart may bring a second pair of that age.
      if (pair != found_.lock()) predated_keys_ = current.ca_keys;
      current.ca_keys.clear();  // All the CAs then count as new.
    }
    record_ = std::move(current);
    saved_ = false;
  }
  if (!saved_ && !work_ && !slot_.path().empty()) Save();

  const bool overtaken = OvertakenByCaRotation(*record_, *pair, *cas);
  if (overtaken == ca_changed()) return;
  if (overtaken)
    env_.log.Info("Renewing a certificate because the cluster's CAs have changed",
                  {{"path", slot_.path()}});
  overtaken_ = overtaken ? pair : nullptr;
  changed_();
}

// A failure is no wait, because the record in memory serves until a restart, after which the worst
// outcome is that the certificate is renewed at its usual time.
void CaTracker::Save() {
  saved_ = true;
  work_ = base::Compute(
      env_, base::FileOperation("writing", path_),
      [files = env_.files, path = path_, text = Format(*record_)] {
        return base::ReplaceFile(*files, path, text, 0600);
      },
      [this](const absl::Status& status) {
        if (!status.ok()) saved_ = false;
        if (!saved_) waker_.After(status.ok() ? absl::ZeroDuration() : kSaveRetry);
        work_.Reset();
      });
}

}  // namespace mooring::certmgr
