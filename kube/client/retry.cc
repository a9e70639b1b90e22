#include "kube/client/retry.h"

namespace mooring::kube {

Retry::Retry(base::Loop& loop, Client& client, base::Waker& waker)
    : loop_(loop), waker_(waker), recovered_(client.OnRecovered([this] {
        if (!not_before_) return;
        not_before_.reset();
        waker_.Soon();
      })) {}

bool Retry::Due() {
  if (!not_before_ || *not_before_ <= loop_.Mono()) return true;
  waker_.At(*not_before_);
  return false;
}

void Retry::Failed() {
  not_before_ = loop_.Mono() + backoff_.Next(loop_);
  waker_.At(*not_before_);
}

void Retry::Succeeded() {
  not_before_.reset();
  backoff_.Reset();
}

}  // namespace mooring::kube
