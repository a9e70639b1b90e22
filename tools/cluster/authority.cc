#include "tools/cluster/authority.h"

#include <random>

#include "base/util/try.h"

namespace mooring::cluster {

absl::StatusOr<Authority> Authority::Create(const std::string& common_name) {
  MOORING_ASSIGN(const auto key, base::RandomKeys()->Generate());
  const base::CertificateSpec spec{.names = {.common_name = common_name},
                                   .public_key = key->public_key(),
                                   .not_before = absl::Now() - absl::Hours(8760),
                                   .not_after = absl::Now() + absl::Hours(87600),
                                   .is_ca = true};
  Authority authority;
  MOORING_ASSIGN(authority.certificate_, base::SignCertificate(spec, *key, nullptr));
  MOORING_ASSIGN(authority.pair_, base::LoadKeyPair(authority.certificate_, key->StoredForm()));
  return authority;
}

absl::StatusOr<std::string> Authority::Sign(base::CertificateSpec spec) const {
  spec.serial = uint64_t{std::random_device()()} + 2;
  return base::SignCertificate(spec, *pair_->key, &pair_->leaf());
}

absl::StatusOr<std::string> Authority::Issue(const base::Names& names, absl::Time not_before,
                                             absl::Time not_after) const {
  MOORING_ASSIGN(const auto key, base::RandomKeys()->Generate());
  MOORING_ASSIGN(const std::string certificate, Sign({.names = names,
                                                      .public_key = key->public_key(),
                                                      .not_before = not_before,
                                                      .not_after = not_after,
                                                      .client_auth = true,
                                                      .server_auth = true}));
  return certificate + key->StoredForm();
}

}  // namespace mooring::cluster
