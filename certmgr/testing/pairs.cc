#include "certmgr/testing/pairs.h"

#include "base/pki/testing/seeded_keys.h"

namespace mooring::sim {

std::shared_ptr<const base::KeyPair> TestPair::Make() const {
  const std::shared_ptr<const base::Signer> signer = KeyFromSeed(key);
  const std::string pem = base::SignCertificate({.names = names,
                                                 .public_key = signer->public_key(),
                                                 .not_before = not_before,
                                                 .not_after = not_before + lifetime},
                                                issuer != nullptr ? *issuer->key : *signer,
                                                issuer != nullptr ? &issuer->leaf() : nullptr)
                              .value();
  return std::make_shared<const base::KeyPair>(
      base::KeyPair{base::ParseCertificates(pem).value(), signer});
}

}  // namespace mooring::sim
