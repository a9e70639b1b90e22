#include "certmgr/client/acceptance.h"

#include <memory>
#include <utility>

#include "base/event/waker.h"
#include "base/util/try.h"
#include "kube/client/retry.h"

namespace mooring::certmgr {
namespace {

constexpr int kRunLength = 3;
constexpr absl::Duration kRunTime = absl::Seconds(4);

// A front end that refuses a certificate in the handshake looks like an outage.
constexpr absl::Duration kProofLimit = absl::Minutes(10);

class Prover {
 public:
  Prover(base::Loop& loop, kube::Client& client, kube::Credential credential,
         std::function<void(absl::Status)> done)
      : loop_(loop),
        client_(client),
        credential_(std::move(credential)),
        done_(std::move(done)),
        waker_(loop, [this] { Try(); }),
        retry_(loop, client, waker_) {
    Try();
  }

 private:
  void Try() {
    if (probe_ || !retry_.Due()) return;
    probe_ = client_.ProveCredential(credential_,
                                     {.target = "/version", .accept = std::string(kube::kJson)},
                                     [this](const absl::Status& status) { OnAnswer(status); });
  }

  void OnAnswer(const absl::Status& status) {
    if (status.ok()) return Finish(status);
    if (kube::HttpStatus(status) == 401 && run_.Add(loop_.Mono())) {
      return Finish(absl::UnauthenticatedError("the API server rejects it"));
    }
    if (loop_.Mono() >= give_up_)
      return Finish(base::Within("the API server cannot be reached with it", status));
    retry_.Failed();
    probe_.Reset();
  }

  // The callback may destroy this.
  void Finish(const absl::Status& status) { std::exchange(done_, nullptr)(status); }

  base::Loop& loop_;
  kube::Client& client_;
  const kube::Credential credential_;
  std::function<void(absl::Status)> done_;
  const base::MonoTime give_up_ = loop_.Mono() + kProofLimit;
  RejectionRun run_;
  base::Waker waker_;
  kube::Retry retry_;
  base::Handle probe_;
};

}  // namespace

bool RejectionRun::Add(base::MonoTime now) {
  if (count_ == 0) first_ = now;
  if (count_ < kRunLength) ++count_;
  return count_ == kRunLength && now - first_ >= kRunTime;
}

base::Handle Prove(base::Loop& loop, kube::Client& client, kube::Credential credential,
                   std::function<void(absl::Status)> done) {
  return base::Handle::Own(
      std::make_unique<Prover>(loop, client, std::move(credential), std::move(done)));
}

}  // namespace mooring::certmgr
