#include "kubelet/server/client_ca.h"

#include <utility>

#include "base/pki/pem.h"
#include "base/tls/tls.h"
#include "base/util/try.h"
#include "openssl/x509.h"
#include "openssl/x509v3.h"

namespace mooring::kubelet {

struct ClientCa::Roots {
  bssl::UniquePtr<SSL_CTX> context{SSL_CTX_new(TLS_method())};
};

absl::Status ClientCa::Trust(absl::string_view pem) {
  // To TrustRoots that would mean every public authority.
  if (pem.empty()) return absl::InvalidArgumentError("it is empty");
  auto roots = std::make_shared<const Roots>();
  MOORING_TRY(base::TrustRoots(roots->context.get(), pem));
  const std::lock_guard lock(mutex_);
  roots_ = std::move(roots);
  return absl::OkStatus();
}

absl::StatusOr<base::Names> ClientCa::Verify(const std::vector<std::string>& chain,
                                             absl::Time now) const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Roots> roots = roots_;
  lock.unlock();
  if (!roots || chain.empty())
    return absl::UnauthenticatedError("there is no client CA, or no certificate");
  const bssl::UniquePtr<STACK_OF(X509)> sent(sk_X509_new_null());
  for (const std::string& der : chain) {
    bssl::UniquePtr<X509> certificate = base::FromDer(d2i_X509, der);
    if (!certificate) return absl::UnauthenticatedError("a certificate is damaged");
    bssl::PushToStack(sent.get(), std::move(certificate));
  }
  const bssl::UniquePtr<X509_STORE_CTX> check(X509_STORE_CTX_new());
  if (X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(roots->context.get()),
                          sk_X509_value(sent.get(), 0), sent.get()) != 1 ||
      X509_STORE_CTX_set_purpose(check.get(), X509_PURPOSE_SSL_CLIENT) != 1) {
    return absl::InternalError(base::TlsError());
  }
  X509_STORE_CTX_set_time(check.get(), 0, absl::ToTimeT(now));
  if (X509_verify_cert(check.get()) != 1) {
    return absl::UnauthenticatedError(
        X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get())));
  }
  MOORING_ASSIGN(const auto leaf,
                 base::ParseCertificates(base::EncodePem("CERTIFICATE", chain.front())));
  if (leaf.front().names.common_name.empty())
    return absl::UnauthenticatedError("the certificate has no common name");
  return leaf.front().names;
}

}  // namespace mooring::kubelet
