#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/pki/x509.h"

// When to ask for a certificate. The jitter comes from hashes, so a restart does not draw it again.
namespace mooring::certmgr {

// A certificate is renewed at 70 to 90% of its life. Kubernetes backdates certificates by five
// minutes, so for a very short one that moment may come almost at once. If it would fall in the
// first half of what was left when the certificate was `received`, the 70 to 90% counts from then
// instead.
absl::Time RotationTime(const base::Certificate& certificate, absl::Time received);

// A guess at when a certificate found on the disk was received.
absl::Time LikelyReceived(const base::Certificate& certificate, absl::Time now);

// How long to wait after `failures` refusals in a row, the last of them of the CSR with this name.
// It doubles from 15 s to 30 min.
absl::Duration RefusalDelay(int failures, absl::string_view csr);

enum class Validity { kExpired, kNotYetValid, kValid };

// Only the leaf counts, because a chain may carry an outdated certificate that no server needs.
Validity ValidityAt(const base::KeyPair& pair, absl::Time now);

// "expired at TIME" or "is not valid until TIME".
std::string DescribeDates(const base::KeyPair& pair, absl::Time now);

}  // namespace mooring::certmgr
