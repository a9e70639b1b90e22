#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/fs/files.h"
#include "base/pki/keys.h"
#include "base/pki/x509.h"

// Making and storing a self-signed serving certificate.
namespace mooring::certmgr {

// The kubelet's names for it, in the certificate directory. An operator may use them too.
inline constexpr absl::string_view kLocalCertificateName = "kubelet.crt";
inline constexpr absl::string_view kLocalKeyName = "kubelet.key";

// Whether Mooring or a kubelet made this certificate because there was none, so it may be replaced.
bool IsGenerated(const base::Certificate& certificate);

// Makes a certificate that is valid for a year, with the alternative names of `names`.
absl::StatusOr<std::shared_ptr<const base::KeyPair>> SelfSign(
    const std::string& node_name, base::Names names, std::shared_ptr<const base::Signer> key,
    absl::Time now, uint64_t serial);

// Writes the key unless it is there already, then the certificate, so that a renewal with the same
// key is one rename. Sets aside files that do not load. FailedPrecondition if the certificate
// there is an operator's, or if another key is there whose public key is not `retired`. Blocks.
absl::Status SaveSelfSigned(base::Files& files, const std::string& directory,
                            const base::KeyPair& pair, const std::string& retired);

}  // namespace mooring::certmgr
