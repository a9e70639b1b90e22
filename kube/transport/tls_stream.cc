#include "kube/transport/tls_stream.h"

#include "openssl/err.h"
#include "openssl/ssl.h"
#include "openssl/x509v3.h"

#include <array>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/net/ip.h"
#include "base/tls/tls.h"
#include "base/util/try.h"

namespace mooring::kube {
namespace {

constexpr size_t kMaxContexts = 8;
constexpr std::array<uint8_t, 3> kAlpnHttp2 = {2, 'h', '2'};

absl::Status ExpectServer(SSL* ssl, const std::string& server_name) {
  X509_VERIFY_PARAM* check = SSL_get0_param(ssl);
  // As in Go: any certificate of the bundle is an anchor, and only alternative names count.
  X509_VERIFY_PARAM_set_flags(check, X509_V_FLAG_PARTIAL_CHAIN);
  X509_VERIFY_PARAM_set_hostflags(check, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  bool accepted = false;
  if (const auto ip = base::IpAddress::Parse(server_name)) {
    accepted = X509_VERIFY_PARAM_set1_ip_asc(check, ip->ToString().c_str()) == 1;
  } else {
    const std::string name(absl::StripSuffix(server_name, "."));
    accepted = X509_VERIFY_PARAM_set1_host(check, name.data(), name.size()) == 1 &&
               SSL_set_tlsext_host_name(ssl, name.c_str()) == 1;
  }
  if (accepted) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("no certificate can name \"", server_name, "\""));
}

class Stream final : public TlsStream {
 public:
  Stream(std::unique_ptr<ByteStream> below, bssl::UniquePtr<SSL> ssl, const TlsOptions& options)
      : below_(std::move(below)),
        ssl_(std::move(ssl)),
        server_name_(options.server_name),
        verify_(options.verify),
        http2_(options.http2) {
    BIO* bio = BIO_new(Method());
    BIO_set_data(bio, this);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl_.get(), bio, bio);
  }

  absl::StatusOr<bool> Handshake() override {
    if (established_) return true;
    ERR_clear_error();
    if (const int result = SSL_connect(ssl_.get()); result != 1) {
      MOORING_TRY(Failure(result));
      return false;
    }
    const uint8_t* protocol = nullptr;
    unsigned size = 0;
    SSL_get0_alpn_selected(ssl_.get(), &protocol, &size);
    if (http2_ && size == 0) return absl::UnavailableError("the server does not offer HTTP/2");
    established_ = true;
    Write(std::exchange(early_, {}));
    return true;
  }

  absl::StatusOr<size_t> Read(absl::Span<char> buffer) override {
    MOORING_ASSIGN(const bool established, Handshake());
    if (!established) return 0;
    ERR_clear_error();
    const int size = SSL_read(ssl_.get(), buffer.data(), static_cast<int>(buffer.size()));
    if (size > 0) return size;
    MOORING_TRY(Failure(size));
    return 0;
  }

  void Write(absl::string_view bytes) override {
    if (!established_) {
      early_.append(bytes.data(), bytes.size());
    } else if (!bytes.empty()) {
      // The layer below takes everything, so this fails only on a connection that Read finds dead.
      SSL_write(ssl_.get(), bytes.data(), static_cast<int>(bytes.size()));
    }
  }

  void WhenReadable(std::function<void()> ready) override {
    below_->WhenReadable(std::move(ready));
  }

 private:
  static const BIO_METHOD* Method() {
    static const BIO_METHOD* const kMethod = [] {
      BIO_METHOD* method = BIO_meth_new(0, "stream");
      BIO_meth_set_read(method, ReadBelow);
      BIO_meth_set_write(method, [](BIO* bio, const char* bytes, int size) {
        static_cast<Stream*>(BIO_get_data(bio))->below_->Write({bytes, static_cast<size_t>(size)});
        return size;
      });
      BIO_meth_set_ctrl(method, [](BIO*, int command, auto, void*) {
        return command == BIO_CTRL_FLUSH ? 1L : 0L;
      });
      return method;
    }();
    return kMethod;
  }

  static int ReadBelow(BIO* bio, char* buffer, int size) {
    Stream& self = *static_cast<Stream*>(BIO_get_data(bio));
    BIO_clear_retry_flags(bio);
    const absl::StatusOr<size_t> got = self.below_->Read({buffer, static_cast<size_t>(size)});
    self.below_error_.Update(got.status());
    if (got.ok() && *got > 0) return static_cast<int>(*got);
    if (got.ok()) BIO_set_retry_read(bio);
    return -1;
  }

  // OK if the call that gave `result` only needs more bytes.
  absl::Status Failure(int result) const {
    const int error = SSL_get_error(ssl_.get(), result);
    if (error == SSL_ERROR_WANT_READ) return absl::OkStatus();
    MOORING_TRY(below_error_);
    if (error == SSL_ERROR_ZERO_RETURN) return absl::UnavailableError("the connection was closed");
    const bool refused = verify_ && ERR_GET_LIB(ERR_peek_last_error()) == ERR_LIB_SSL &&
                         ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED;
    if (!refused) return absl::UnavailableError(absl::StrCat("TLS failed: ", base::TlsError()));
    const auto verdict = SSL_get_verify_result(ssl_.get());
    const bool dates =
        verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID;
    return {dates ? absl::StatusCode::kOutOfRange : absl::StatusCode::kPermissionDenied,
            absl::StrCat("its certificate is not trusted for ", server_name_, ": ",
                         X509_verify_cert_error_string(verdict))};
  }

  const std::unique_ptr<ByteStream> below_;
  const bssl::UniquePtr<SSL> ssl_;
  const std::string server_name_;
  const bool verify_;
  const bool http2_;
  bool established_ = false;
  std::string early_;  // Written before the handshake was over.
  absl::Status below_error_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TlsStream>> TlsClient::Start(std::unique_ptr<ByteStream> below,
                                                            const TlsOptions& options) {
  MOORING_ASSIGN(SSL_CTX* const context, Context(options.ca_pem));
  bssl::UniquePtr<SSL> ssl(SSL_new(context));
  SSL_set_shed_handshake_config(ssl.get(), 1);
  SSL_set_verify(ssl.get(), options.verify ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
  MOORING_TRY(ExpectServer(ssl.get(), options.server_name));
  if (options.http2) SSL_set_alpn_protos(ssl.get(), kAlpnHttp2.data(), kAlpnHttp2.size());
  if (options.pair) MOORING_TRY(base::UseKeyPair(ssl.get(), options.pair));
  return std::make_unique<Stream>(std::move(below), std::move(ssl), options);
}

absl::StatusOr<SSL_CTX*> TlsClient::Context(const std::string& ca_pem) {
  if (const auto it = contexts_.find(ca_pem); it != contexts_.end()) return it->second.get();
  const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // The library's default leaves out Ed25519, which Go servers may use.
  constexpr std::array<uint16_t, 10> kSchemes = {
      SSL_SIGN_ECDSA_SECP256R1_SHA256, SSL_SIGN_ECDSA_SECP384R1_SHA384,
      SSL_SIGN_ECDSA_SECP521R1_SHA512, SSL_SIGN_ED25519,
      SSL_SIGN_RSA_PSS_RSAE_SHA256,    SSL_SIGN_RSA_PSS_RSAE_SHA384,
      SSL_SIGN_RSA_PSS_RSAE_SHA512,    SSL_SIGN_RSA_PKCS1_SHA256,
      SSL_SIGN_RSA_PKCS1_SHA384,       SSL_SIGN_RSA_PKCS1_SHA512};
  SSL_CTX_set_verify_algorithm_prefs(context.get(), kSchemes.data(), kSchemes.size());
  if (ca_pem.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());
  } else if (const absl::Status status = base::TrustRoots(context.get(), ca_pem); !status.ok()) {
    return absl::PermissionDeniedError(absl::StrCat("the CA is unusable: ", status.message()));
  }
  // Connections keep their own context alive.
  if (contexts_.size() == kMaxContexts) contexts_.clear();
  contexts_[ca_pem] = context;
  return context.get();
}

}  // namespace mooring::kube
