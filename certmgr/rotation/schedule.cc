#include "certmgr/rotation/schedule.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "base/pki/keys.h"
#include "base/util/text.h"

namespace mooring::certmgr {
namespace {

// What kube-controller-manager's signers take off NotBefore.
constexpr absl::Duration kBackdating = absl::Minutes(5);
constexpr absl::Duration kShortestUse = absl::Seconds(1);
constexpr absl::Duration kFirstDelay = absl::Seconds(15);
constexpr absl::Duration kLongestDelay = absl::Minutes(30);

// Uniform in [0, 1).
double Fraction(absl::string_view seed) {
  const std::string hash = base::Sha256(seed);
  return (static_cast<uint8_t>(hash[0]) * 256 + static_cast<uint8_t>(hash[1])) / 65536.0;
}

}  // namespace

absl::Time RotationTime(const base::Certificate& certificate, absl::Time received) {
  // The hash leaves out the signature, which is random and would keep a simulation from replaying.
  const double share =
      0.7 + 0.2 * Fraction(absl::StrCat(certificate.public_key,
                                        absl::ToUnixSeconds(certificate.not_after)));
  const absl::Time usual =
      certificate.not_before + (certificate.not_after - certificate.not_before) * share;
  const absl::Duration left = certificate.not_after - received;
  if (left <= absl::ZeroDuration() || usual >= received + left / 2) return usual;
  return received + std::max(left * share, kShortestUse);
}

absl::Time LikelyReceived(const base::Certificate& certificate, absl::Time now) {
  const absl::Time signed_at = certificate.not_before + kBackdating;
  return std::min(now, signed_at < certificate.not_after ? signed_at : certificate.not_before);
}

absl::Duration RefusalDelay(int failures, absl::string_view csr) {
  const absl::Duration delay = kFirstDelay * (1 << std::clamp(failures - 1, 0, 8));
  return std::min(delay * (1 + Fraction(csr) / 10), kLongestDelay);
}

Validity ValidityAt(const base::KeyPair& pair, absl::Time now) {
  if (now >= pair.leaf().not_after) return Validity::kExpired;
  return now < pair.leaf().not_before ? Validity::kNotYetValid : Validity::kValid;
}

std::string DescribeDates(const base::KeyPair& pair, absl::Time now) {
  return ValidityAt(pair, now) == Validity::kExpired
             ? "expired at " + base::Rfc3339(pair.leaf().not_after)
             : "is not valid until " + base::Rfc3339(pair.leaf().not_before);
}

}  // namespace mooring::certmgr
