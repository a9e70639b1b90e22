#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "base/tls/client_tls.h"
#include "base/tls/tls.h"
#include "kube/transport/byte_stream.h"

namespace mooring::kube {

// The client's side of TLS, on top of another stream.
class TlsStream : public ByteStream {
 public:
  // Advances the handshake, and returns whether it is over. Fails with the codes of
  // Transport::Connect.
  virtual absl::StatusOr<bool> Handshake() = 0;
  // After Handshake has returned false, these work as their namesakes in base/tls/tls.h do.
  virtual base::SignatureWork TakeSignatureWork() = 0;
  virtual void SupplySignature(std::string signature) = 0;
  // These two are for TlsClientOptions::pair_comes_later.
  virtual bool awaits_pair() const = 0;
  virtual absl::Status SupplyPair(std::shared_ptr<const base::KeyPair> pair) = 0;
  // After the handshake, whether the server chose h2 from the protocols that were offered.
  virtual bool negotiated_http2() const = 0;
};

absl::StatusOr<std::unique_ptr<TlsStream>> StartTls(std::unique_ptr<ByteStream> below,
                                                    const base::TlsClientOptions& options);

}  // namespace mooring::kube
