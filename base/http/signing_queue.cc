#include "base/http/signing_queue.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/thread/no_throw.h"
#include "base/thread/start_thread.h"

namespace mooring::base {
namespace {

constexpr size_t kMaxRememberedAddresses = 1024;

}  // namespace

SigningQueue::SigningQueue(std::function<void(std::function<void()>)> post,
                           std::function<void(uint64_t, std::string)> done)
    : post_(std::move(post)), done_(std::move(done)) {}

void SigningQueue::Add(uint64_t id, const std::string& address, SignatureWork work) {
  waiting_[id] = {address, std::move(work)};
  StartNext();
}

void SigningQueue::StartNext() {
  if (signing_) return;
  if (waiting_.empty() || last_turns_.size() > kMaxRememberedAddresses) last_turns_.clear();
  if (waiting_.empty()) return;
  const auto next = waiting_.extract(std::ranges::min_element(
      waiting_, {}, [this](const auto& job) { return last_turns_[job.second.address]; }));
  last_turns_[next.mapped().address] = ++turns_;

  const auto finish = [this, post = post_, id = next.key()](const std::string& signature) {
    post([this, id, signature] {
      signing_ = false;
      StartNext();
      done_(id, signature);
    });
  };
  absl::StatusOr<std::thread> thread = StartThread([finish, work = next.mapped().work] {
    CatchExceptions([&] { finish(NoThrow(work).value_or("")); }).IgnoreError();
  });
  signing_ = true;
  // The store may hang, so nothing ever waits for the thread.
  thread.ok() ? thread->detach() : finish("");
}

}  // namespace mooring::base
