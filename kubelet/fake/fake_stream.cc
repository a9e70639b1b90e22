#include <memory>
#include <string>

#include "absl/strings/match.h"
#include "base/thread/mutex.h"
#include "kubelet/streams/piped_stream.h"
#include "mooring/fake_agent.h"

namespace mooring::kubelet {

struct FakeStream::State {
  bool Append(bool to_error, absl::string_view data) {
    const base::MutexLock lock(mutex);
    (to_error ? error : output).append(data.data(), data.size());
    mutex.NotifyAll();
    return true;
  }

  base::Mutex mutex;
  std::string output ABSL_GUARDED_BY(mutex);
  std::string error ABSL_GUARDED_BY(mutex);
  streams::PipedStream stream{
      {.output = [this](absl::string_view data) { return Append(false, data); },
       .error = [this](absl::string_view data) { return Append(true, data); }}};
};

FakeStream::FakeStream() : state_(std::make_unique<State>()) {}
FakeStream::~FakeStream() = default;

Stream& FakeStream::stream() { return state_->stream; }

void FakeStream::Send(absl::string_view data) {
  while (!state_->stream.Feed(data, absl::InfiniteDuration())) continue;
}

void FakeStream::EndInput() { state_->stream.EndInput(); }
void FakeStream::Resize(TerminalSize size) { state_->stream.Resize(size); }
void FakeStream::Disconnect() { state_->stream.Close(); }

std::string FakeStream::output() const {
  const base::MutexLock lock(state_->mutex);
  return state_->output;
}

std::string FakeStream::error() const {
  const base::MutexLock lock(state_->mutex);
  return state_->error;
}

bool FakeStream::WaitForOutput(absl::string_view part, absl::Duration timeout) const {
  State& state = *state_;
  const base::MutexLock lock(state.mutex);
  return state.mutex.Await([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(
                               state.mutex) { return absl::StrContains(state.output, part); },
                           timeout);
}

}  // namespace mooring::kubelet
