#pragma once

#include <functional>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "kube/client/client.h"

// What the API server thinks of a credential. One 401 proves nothing, since a server that is
// starting gives those to everyone.
namespace mooring::certmgr {

// A run of 401s with no sign of acceptance between them.
class RejectionRun {
 public:
  // Counts a 401, and says whether the run is now long enough to believe.
  bool Add(base::MonoTime now);

 private:
  int count_ = 0;
  base::MonoTime first_;
};

// What the answers to the node's own requests say about the credential in use.
class Acceptance {
 public:
  // Whether the server's last answer accepted it.
  bool accepted() const { return accepted_; }
  // The fingerprints of the credentials that the server has kept refusing since it last accepted
  // one.
  const std::set<std::string>& rejected() const { return rejected_; }

  void NoteAccepted() {
    *this = Acceptance();
    accepted_ = true;
  }
  void NoteUnauthorized(const std::string& fingerprint, base::MonoTime now) {
    accepted_ = false;
    if (run_.Add(now)) rejected_.insert(fingerprint);
  }
  // Another credential is in use, about which nothing is known yet.
  void NoteSwitched() {
    accepted_ = false;
    run_ = {};
  }

 private:
  bool accepted_ = false;
  RejectionRun run_;
  std::set<std::string> rejected_;
};

// Tries the credential until the server accepts it, upon which `client` uses it, or has kept
// rejecting it, or ten minutes have brought no answer.
base::Handle Prove(base::Loop& loop, kube::Client& client, kube::Credential credential,
                   std::function<void(absl::Status)> done);

}  // namespace mooring::certmgr
