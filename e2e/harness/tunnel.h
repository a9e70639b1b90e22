#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "base/pki/x509.h"
#include "base/util/descriptor.h"
#include "e2e/harness/raw_client.h"

namespace mooring::e2e {

// A proxy on loopback that speaks HTTP CONNECT and SOCKS 5. Whatever host it is asked for, it dials
// 127.0.0.1, if `allow` agrees.
class Tunnel {
 public:
  using Allow = std::function<bool(const std::string& host, int port)>;

  // With `login` ("user:password"), CONNECT needs it. With `pair`, it is an https proxy.
  explicit Tunnel(Allow allow, std::string login = "",
                  std::shared_ptr<const base::KeyPair> pair = nullptr);
  ~Tunnel();

  int port() const { return port_; }

 private:
  void Serve(base::Descriptor client) const;
  void Carry(RawClient client) const;

  const Allow allow_;
  const std::string login_;
  const std::shared_ptr<const base::KeyPair> pair_;
  const int port_;
  const base::Descriptor listener_;
  std::atomic<bool> stopping_ = false;
  std::jthread acceptor_;
};

}  // namespace mooring::e2e
