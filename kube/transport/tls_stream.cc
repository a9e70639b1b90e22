#include "kube/transport/tls_stream.h"

#include "openssl/err.h"
#include "openssl/ssl.h"

#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/tls/tls.h"
#include "base/util/try.h"

namespace mooring::kube {
namespace {

// The server can read only whole records. Small ones let it show progress on a slow link.
constexpr size_t kMaxRecordSize = size_t{4} << 10;

class Stream final : public TlsStream {
 public:
  Stream(std::unique_ptr<ByteStream> below, bssl::UniquePtr<SSL> ssl)
      : below_(std::move(below)), ssl_(std::move(ssl)) {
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
    established_ = true;
    Write(std::exchange(early_, {}));
    return true;
  }

  base::SignatureWork TakeSignatureWork() override { return base::TakeSignatureWork(ssl_.get()); }
  void SupplySignature(std::string signature) override {
    base::SupplySignature(ssl_.get(), std::move(signature));
  }

  bool awaits_pair() const override {
    return SSL_get_error(ssl_.get(), -1) == SSL_ERROR_WANT_X509_LOOKUP;
  }
  absl::Status SupplyPair(std::shared_ptr<const base::KeyPair> pair) override {
    return base::SupplyClientPair(ssl_.get(), std::move(pair));
  }

  bool negotiated_http2() const override {
    const uint8_t* protocol = nullptr;
    unsigned size = 0;
    SSL_get0_alpn_selected(ssl_.get(), &protocol, &size);
    return absl::string_view(reinterpret_cast<const char*>(protocol), size) == "h2";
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

  base::MonoTime last_received() const override { return below_->last_received(); }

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

  // Explains the `result` of an SSL call. It returns OK if the call only needs more input.
  absl::Status Failure(int result) const {
    const int error = SSL_get_error(ssl_.get(), result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_PRIVATE_KEY_OPERATION ||
        error == SSL_ERROR_WANT_X509_LOOKUP)
      return absl::OkStatus();
    MOORING_TRY(below_error_);
    if (error == SSL_ERROR_ZERO_RETURN) return absl::UnavailableError(kClosedByPeer);
    MOORING_TRY(base::ServerCertificateError(ssl_.get()));
    // Go skips this check, but BoringSSL cannot be told to.
    if (ERR_GET_LIB(ERR_peek_error()) == ERR_LIB_SSL &&
        ERR_GET_REASON(ERR_peek_error()) == SSL_R_KEY_USAGE_BIT_INCORRECT) {
      return absl::PermissionDeniedError(
          "its certificate's key usage lacks digitalSignature (KEY_USAGE_BIT_INCORRECT); issue the "
          "certificate again with that usage");
    }
    return absl::UnavailableError(absl::StrCat("TLS failed: ", base::TlsError()));
  }

  const std::unique_ptr<ByteStream> below_;
  const bssl::UniquePtr<SSL> ssl_;
  bool established_ = false;
  std::string early_;  // Bytes that were written before the handshake was over.
  absl::Status below_error_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TlsStream>> StartTls(std::unique_ptr<ByteStream> below,
                                                    const base::TlsClientOptions& options) {
  MOORING_ASSIGN(bssl::UniquePtr<SSL> ssl, base::NewTlsClient(options));
  SSL_set_max_send_fragment(ssl.get(), kMaxRecordSize);
  return std::make_unique<Stream>(std::move(below), std::move(ssl));
}

}  // namespace mooring::kube
