#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "base/tls/tls.h"

namespace mooring::base {

// Signs a server's handshakes with a key that is in a key store, one at a time, on another thread.
// However many clients connect, the node's own signatures therefore wait for at most one of theirs.
// Addresses take turns, so that one client's flood delays another by one signature. Used on the
// server's thread.
class SigningQueue {
 public:
  // `post` runs a task on the server's thread, from any thread, unless the server has gone.
  // `done` receives a connection's signature, or "" if signing failed.
  SigningQueue(std::function<void(std::function<void()>)> post,
               std::function<void(uint64_t id, std::string signature)> done);

  void Add(uint64_t id, const std::string& address, SignatureWork work);
  // Drops the work unless it has begun.
  void Remove(uint64_t id) { waiting_.erase(id); }

 private:
  struct Job {
    std::string address;
    SignatureWork work;
  };

  void StartNext();

  const std::function<void(std::function<void()>)> post_;
  const std::function<void(uint64_t, std::string)> done_;
  std::map<uint64_t, Job> waiting_;
  std::map<std::string, uint64_t> last_turns_;  // By address.
  uint64_t turns_ = 0;
  bool signing_ = false;
};

}  // namespace mooring::base
