#include "certmgr/machine/evidence.h"

#include <cstdint>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/pki/p256.h"
#include "base/util/try.h"

namespace mooring::certmgr {
namespace {

constexpr size_t kMaxSize = size_t{16} << 10;
constexpr size_t kMaxChainLength = 4;
constexpr size_t kFieldsBeforeChain = 4;

std::string HexHash(absl::string_view data) { return absl::BytesToHexString(base::Sha256(data)); }

// Text that the requester chooses is hashed, so that no field can run into the next.
std::string SignedMessage(const api::Csr& csr, absl::Time time) {
  return absl::StrCat("mooring machine evidence v1\n", absl::ToUnixSeconds(time), "\n",
                      csr.spec().expiration_seconds(), "\n", HexHash(csr.metadata().name()), "\n",
                      HexHash(csr.spec().signer_name()), "\n", HexHash(csr.spec().request()), "\n");
}

absl::StatusOr<std::string> DecodeField(absl::string_view text) {
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes) || bytes.empty())
    return absl::InvalidArgumentError("a field is empty or is not base64");
  return bytes;
}

}  // namespace

absl::StatusOr<Evidence> Evidence::Sign(const api::Csr& csr, const base::Signer& machine_key,
                                        std::vector<std::string> chain, absl::Time now) {
  Evidence evidence{.time = absl::FromUnixSeconds(absl::ToUnixSeconds(now)),
                    .public_key = machine_key.public_key(),
                    .chain = std::move(chain)};
  MOORING_ASSIGN(evidence.signature,
                 machine_key.Sign(base::kEcdsaP256Sha256, SignedMessage(csr, now)));
  return evidence;
}

bool Evidence::Covers(const api::Csr& csr) const {
  return base::VerifyP256(public_key, base::Sha256(SignedMessage(csr, time)), signature);
}

std::string Evidence::Format() const {
  std::string text =
      absl::StrCat("v1.", absl::ToUnixSeconds(time), ".", absl::Base64Escape(public_key), ".",
                   absl::Base64Escape(signature));
  for (const std::string& der : chain) absl::StrAppend(&text, ".", absl::Base64Escape(der));
  return text;
}

absl::StatusOr<Evidence> Evidence::Parse(absl::string_view text) {
  if (text.size() > kMaxSize) return absl::InvalidArgumentError("it is over 16 KiB");
  const std::vector<absl::string_view> fields = absl::StrSplit(text, '.');
  absl::string_view version = fields[0];
  uint32_t number = 0;
  if (!absl::ConsumePrefix(&version, "v") || !absl::SimpleAtoi(version, &number))
    return absl::InvalidArgumentError("it does not begin with a version");
  if (number != 1) return absl::UnimplementedError(absl::StrCat("it has version ", number));
  if (fields.size() < kFieldsBeforeChain || fields.size() > kFieldsBeforeChain + kMaxChainLength)
    return absl::InvalidArgumentError("it must have 4 fields, and then at most 4 certificates");
  int64_t seconds = 0;
  if (!absl::SimpleAtoi(fields[1], &seconds) || seconds < 0)
    return absl::InvalidArgumentError("its time is not a number of seconds");
  Evidence evidence{.time = absl::FromUnixSeconds(seconds)};
  MOORING_ASSIGN(evidence.public_key, DecodeField(fields[2]));
  MOORING_ASSIGN(evidence.signature, DecodeField(fields[3]));
  for (size_t i = kFieldsBeforeChain; i < fields.size(); ++i) {
    MOORING_ASSIGN(evidence.chain.emplace_back(), DecodeField(fields[i]));
  }
  if (!base::IsP256Key(evidence.public_key))
    return absl::InvalidArgumentError("its public key is not on P-256");
  return evidence;
}

absl::StatusOr<Evidence> Evidence::Of(const api::Csr& csr) {
  const auto& annotations = csr.metadata().annotations();
  const auto found = annotations.find(kEvidenceAnnotation);
  if (found == annotations.end()) return absl::NotFoundError("the CSR has no evidence");
  return Parse(found->second);
}

std::string Fingerprint(absl::string_view public_key) { return "sha256:" + HexHash(public_key); }

std::string MachineLine(absl::string_view node_name, absl::string_view public_key) {
  return absl::StrCat(node_name, ": ", Fingerprint(public_key));
}

}  // namespace mooring::certmgr
