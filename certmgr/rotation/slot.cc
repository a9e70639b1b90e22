#include "certmgr/rotation/slot.h"

#include <utility>

namespace mooring::certmgr {

CertificateInfo Describe(const StoredPair& stored, std::optional<absl::Time> next_rotation) {
  const base::Certificate& leaf = stored.pair->leaf();
  return {.common_name = leaf.names.common_name,
          .dns_names = leaf.names.dns_names,
          .ip_addresses = leaf.names.ip_addresses,
          .not_before = leaf.not_before,
          .not_after = leaf.not_after,
          .next_rotation = next_rotation,
          .chain_pem = base::ToPem(stored.pair->chain),
          .path = stored.path};
}

CertificateSlot::CertificateSlot(base::Env& env)
    : clock_(env.cluster_clock),
      keys_(*env.keys),
      waker_(env.loop, [this] { WatchDates(); }),
      clock_changed_(env.cluster_clock.Subscribe([this] { waker_.Soon(); })) {}

std::optional<CertificateInfo> CertificateSlot::info() const {
  if (!held_.pair) return std::nullopt;
  return Describe(held_, next_rotation_);
}

std::optional<Validity> CertificateSlot::validity() const {
  if (!held_.pair) return std::nullopt;
  return ValidityAt(*held_.pair, clock_.Now());
}

void CertificateSlot::Fill(StoredPair held, std::optional<absl::Time> next_rotation) {
  held_ = std::move(held);
  signing_pair_ = keys_.Bind(held_.pair);
  next_rotation_ = next_rotation;
  loaded_ = true;
  announced_ = validity();
  waker_.Soon();
  changed_.Emit();
}

void CertificateSlot::WatchDates() {
  if (!held_.pair) return;
  // A clock that is set can make any pair valid or invalid.
  waker_.PollWallClock();
  if (usable()) {
    waker_.At(held_.pair->leaf().not_after - clock_.skew());
  } else {
    waker_.After(absl::Seconds(2));  // The port serves nobody until this notices such a change.
  }
  if (announced_ == validity()) return;
  announced_ = validity();
  changed_.Emit();
}

}  // namespace mooring::certmgr
