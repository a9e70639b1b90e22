#pragma once

#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/pki/x509.h"
#include "kube/transport/byte_stream.h"

struct ssl_ctx_st;

namespace mooring::kube {

class TlsStream : public ByteStream {
 public:
  // Whether the handshake is over. Fails with the codes of Transport::Connect.
  virtual absl::StatusOr<bool> Handshake() = 0;
};

struct TlsOptions {
  std::string server_name;  // A name or an IP address.
  std::string ca_pem;       // Empty: the system's roots.
  bool verify = true;
  bool http2 = false;  // Whether the server must agree to it.
  std::shared_ptr<const base::KeyPair> pair;
};

// Makes client connections. Those that trust the same roots share one parsed copy of them.
class TlsClient {
 public:
  absl::StatusOr<std::unique_ptr<TlsStream>> Start(std::unique_ptr<ByteStream> below,
                                                   const TlsOptions& options);

 private:
  absl::StatusOr<ssl_ctx_st*> Context(const std::string& ca_pem);

  std::map<std::string, std::shared_ptr<ssl_ctx_st>> contexts_;
};

}  // namespace mooring::kube
