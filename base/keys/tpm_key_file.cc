#include "base/keys/tpm_key_file.h"

#include <vector>

#include "base/pki/boringssl.h"
#include "base/pki/key_reference.h"
#include "base/pki/pem.h"
#include "openssl/bytestring.h"

namespace mooring::base {
namespace {

// The fields that are the same for every key, in DER.
constexpr char kHeadBytes[] =
    "\x06\x06\x67\x81\x05\x0a\x01\x03"  // type: 2.23.133.10.1.3, a loadable key
    "\xa0\x03\x01\x01\xff"              // emptyAuth: true
    "\x02\x04\x40\x00\x00\x01";         // parent: TPM_RH_OWNER
constexpr absl::string_view kHead(kHeadBytes, sizeof(kHeadBytes) - 1);

}  // namespace

std::string TpmKeyFile::ToPem() const {
  bssl::ScopedCBB der;
  CBB key;
  const bool ok = CBB_init(der.get(), 0) == 1 &&
                  CBB_add_asn1(der.get(), &key, CBS_ASN1_SEQUENCE) == 1 &&
                  CBB_add_bytes(&key, Bytes(kHead), kHead.size()) == 1 &&
                  CBB_add_asn1_octet_string(&key, Bytes(public_part), public_part.size()) == 1 &&
                  CBB_add_asn1_octet_string(&key, Bytes(private_part), private_part.size()) == 1 &&
                  CBB_flush(der.get()) == 1;
  return ok ? EncodePem(kTpmKeyLabel, Text(CBB_data(der.get()), CBB_len(der.get()))) : "";
}

absl::StatusOr<TpmKeyFile> TpmKeyFile::FromPem(absl::string_view pem) {
  const std::vector<PemBlock> blocks = DecodePem(pem);
  const std::string der = blocks.empty() ? "" : blocks.front().der.value_or("");
  CBS input;
  CBS key;
  CBS head;
  CBS public_part;
  CBS private_part;
  CBS_init(&input, Bytes(der), der.size());
  if (CBS_get_asn1(&input, &key, CBS_ASN1_SEQUENCE) != 1 ||
      CBS_get_bytes(&key, &head, kHead.size()) != 1 ||
      Text(CBS_data(&head), CBS_len(&head)) != kHead ||
      CBS_get_asn1(&key, &public_part, CBS_ASN1_OCTETSTRING) != 1 ||
      CBS_get_asn1(&key, &private_part, CBS_ASN1_OCTETSTRING) != 1) {
    return absl::NotFoundError("the TSS2 PRIVATE KEY block is damaged");
  }
  return TpmKeyFile{std::string(Text(CBS_data(&public_part), CBS_len(&public_part))),
                    std::string(Text(CBS_data(&private_part), CBS_len(&private_part)))};
}

}  // namespace mooring::base
