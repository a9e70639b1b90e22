#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "kube/config/kubeconfig.h"
#include "kube/transport/transport.h"
#include "kube/wire/request.h"

namespace mooring::kube {

// How many round trips a time limit allows for each request. One is for the request itself. The
// others cover a new connection, queueing and lost packets.
inline constexpr int kRoundTripsPerRequest = 4;

// The HTTP status behind an error from the client, or 0 if the server did not answer.
int HttpStatus(const absl::Status& status);

// Makes requests to the API server with one credential. It connects on demand, trying every server
// and every address, and replaces a connection that stalls. docs/connection.md shows its layers.
// Used on the loop. Callbacks never run inside the call that set them up, and may destroy the
// client.
//
// Errors carry the server's message, and their code says what to do:
//   NotFound 404, AlreadyExists 409, Aborted 409 Conflict: read again and redo;
//   OutOfRange 410 or a version too new: list again;
//   Unauthenticated 401, PermissionDenied 403, InvalidArgument other 4xx: wait for a repair;
//   ResourceExhausted 429, Internal 5xx, Unavailable, DeadlineExceeded: retry, though a write may
//   have landed; FailedPrecondition: there is no cluster or credential yet, and nothing was sent;
//   DataLoss: the reply is too large or cannot be decoded.
class Client {
 public:
  // While it cannot reach a server it says why in env.waits, under `part`.
  static std::unique_ptr<Client> Create(base::Env& env, Transport& transport, std::string part);
  virtual ~Client() = default;

  // SetCluster and SetCredential do nothing if the client already has that value. An empty
  // Credential makes anonymous requests.
  virtual void SetCluster(Cluster cluster) = 0;
  // Switches at once. Calls in flight finish on the old connection; its streams end with OK.
  virtual void SetCredential(Credential credential) = 0;
  // Sends `probe` with the credential on a connection of its own. A reply of 2xx, 403 or 404
  // proves that the server accepts the credential, and the client then switches to that
  // connection as SetCredential would. After any other outcome the client is unchanged. If
  // the client has no credential, its requests go along with the first probe instead of failing.
  virtual base::Handle ProveCredential(Credential credential, Request probe,
                                       std::function<void(absl::Status)> done) = 0;

  virtual bool has_credential() const { return true; }

  // Says that a client certificate is about to be obtained through this client. It then connects
  // as soon as it has a credential, with a spare for that certificate; see Dial::with_spare.
  virtual void ExpectCertificate() {}

  // Gives the body of a 2xx reply. Honours Retry-After, and resends what is safe to resend.
  virtual base::Handle Call(Request request,
                            std::function<void(absl::StatusOr<std::string>)> done) = 0;
  // Gives the body of a 2xx reply in pieces; the first, which is empty, says that it has begun.
  virtual base::Handle Stream(Request request, std::function<void(absl::string_view)> data,
                              std::function<void(absl::Status)> done) = 0;

  // Called when it is worth trying again: on a new credential, or a success after an outage.
  virtual base::Handle OnRecovered(std::function<void()> callback) = 0;
  // Called with the HTTP status of each answer to the current credential, except for answers to an
  // embedder's requests.
  virtual base::Handle OnAnswer(std::function<void(int)> callback) = 0;

  // The CAs that the client trusts now, in PEM. Empty if it has no cluster, or uses the system's.
  virtual base::SharedString ca_pem() const = 0;
  // Called when the cluster or its CAs have changed.
  virtual base::Handle OnClusterChanged(std::function<void()> callback) = 0;

  // False over HTTP/1.1, where only its time limit reveals that a stream has stalled.
  virtual bool has_pings() const { return true; }
  // The network's round-trip time as last measured, or zero before the first connection.
  virtual absl::Duration round_trip() const { return absl::ZeroDuration(); }
  // Extends a time limit that suits a fast link by what this link needs for `requests` requests in
  // a row. On a fast link the result is close to `limit`.
  absl::Duration AllowForLink(absl::Duration limit, int requests = 1) const {
    return limit + requests * kRoundTripsPerRequest * round_trip();
  }

  // The URL in use, or "".
  virtual std::string endpoint() const = 0;
  // Requests so far by method and HTTP status, which is 0 where there was no answer.
  using Counts = std::map<std::pair<std::string, int>, uint64_t>;
  virtual const Counts& counts() const = 0;

  // Carries the resourceVersion of each Lease that the node reads or writes, or "" when the Lease
  // is missing. Informers learn from it, without a request of their own, that etcd was restored.
  base::Signal<absl::string_view>& lease_versions() { return lease_versions_; }

 private:
  base::Signal<absl::string_view> lease_versions_;
};

}  // namespace mooring::kube
