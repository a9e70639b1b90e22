#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/waker.h"
#include "certmgr/csr/csr.h"
#include "certmgr/csr/csr_signer.h"
#include "certmgr/store/pending.h"
#include "kube/client/client.h"
#include "kube/client/retry.h"
#include "kube/informer/informer.h"
#include "mooring/status.h"
#include "proto/csr.pb.h"

namespace mooring::certmgr {

inline constexpr char kTokenUserPrefix[] = "system:bootstrap:";

// Who files a CSR.
struct Requester {
  kube::Client* client = nullptr;
  std::string kubeconfig;  // The file that its credential came from, for naming in remedies.
  std::string token_user;  // Its user name, if the credential is a bootstrap token.

  bool operator==(const Requester&) const = default;
};

// Sees one CSR through to an answer. It has the request signed, files it or finds it filed
// already, and watches it. If the CSR is deleted before it is answered, it files it again.
class CsrTracker {
 public:
  struct Answer {
    enum class Kind {
      kIssued,
      kRefused,
      // Nobody has approved it, and a new one may fare better, because the bootstrap token or the
      // machine key has changed.
      kSuperseded,
    };

    Kind kind = Kind::kIssued;
    Refusal::Kind refusal = Refusal::Kind::kDenied;
    std::string text;  // The chain that was issued, or why none will be.
  };

  // `changed` is called when wait() or answer() changes, and must not destroy the tracker.
  // `machine_directory` is as for CsrSigner. An `urgent` CSR is watched without waiting for the
  // reply to its filing, which saves a round trip.
  CsrTracker(base::Env& env, Requester requester, CsrTemplate request,
             const std::string& machine_directory, bool urgent, std::function<void()> changed);
  CsrTracker(const CsrTracker&) = delete;
  CsrTracker& operator=(const CsrTracker&) = delete;

  const CsrTemplate& request() const { return request_; }
  const std::string& name() const { return name_; }
  // Whether the CSR was there already, from an earlier process or a request whose reply was lost.
  bool resumed() const { return resumed_; }
  // What the CSR is waiting for. Unset until the first reply.
  const std::optional<Wait>& wait() const { return wait_; }
  const std::optional<Answer>& answer() const { return answer_; }

 private:
  void Reconcile();
  void AskTime();
  void JudgeUnapproved();
  void OnFiled(const absl::StatusOr<api::Csr>& reply);
  void ListAndWatch();
  void StartInformer(const std::string& resource_version);
  void OnSeen(const api::Csr& csr);
  void OnDeleted();
  void OnError(const absl::Status& error);
  void Show(Wait wait);
  void Finish(Answer answer);

  base::Env& env_;
  const Requester requester_;
  const CsrTemplate request_;
  const std::string name_;
  const std::function<void()> changed_;

  CsrSigner signer_;
  bool asked_time_ = false;
  // While the CSR waits for approval, this is what was sent, or if it was resumed, what was found.
  std::optional<api::Csr> unapproved_;
  api::Csr sent_;
  bool watch_early_;
  std::optional<api::Csr> seen_early_;  // What the watch brought before the reply did.
  bool filed_ = false;
  bool resumed_ = false;
  std::optional<Wait> progress_;  // What wait_ goes back to once an error has passed.
  std::optional<Wait> wait_;
  std::optional<Answer> answer_;

  base::Waker waker_;
  kube::Retry retry_;
  base::Handle work_;
  base::Handle relist_;
  std::optional<kube::Informer<api::Csr>> informer_;
};

}  // namespace mooring::certmgr
