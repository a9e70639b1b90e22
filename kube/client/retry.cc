#include "kube/client/retry.h"

namespace mooring::kube {

Retry::Retry(base::Loop& loop, Client& client, base::Waker& waker)
    : loop_(loop), client_(client), waker_(waker) {}

bool Retry::Due() {
  if (!not_before_ || *not_before_ <= loop_.Mono()) return true;
  waker_.At(*not_before_);
  return false;
}

void Retry::Failed() {
  not_before_ = loop_.Mono() + backoff_.Next(loop_);
  waker_.At(*not_before_);
  if (recovered_) return;
  recovered_ = client_.OnRecovered([this] {
    if (!not_before_) return;
    not_before_.reset();
    waker_.Soon();
  });
}

void Retry::Succeeded() {
  recovered_.Reset();
  not_before_.reset();
  backoff_.Reset();
}

}  // namespace mooring::kube
