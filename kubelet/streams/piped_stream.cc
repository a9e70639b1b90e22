#include "kubelet/streams/piped_stream.h"

#include "base/thread/no_throw.h"

namespace mooring::kubelet::streams {

bool PipedStream::Feed(absl::string_view data, absl::Duration timeout) {
  const base::MutexLock lock(mutex_);
  const auto has_room = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return input_ended_ || input_.size() - input_read_ < kMaxBufferedBytes;
  };
  if (!mutex_.Await(has_room, timeout)) return false;
  if (input_ended_) return true;
  if (input_read_ >= input_.size() / 2) input_.erase(0, std::exchange(input_read_, 0));
  input_.append(data.data(), data.size());
  mutex_.NotifyAll();
  return true;
}

void PipedStream::EndInput() {
  const base::MutexLock lock(mutex_);
  input_ended_ = true;
  mutex_.NotifyAll();
}

void PipedStream::Resize(TerminalSize size) {
  const std::lock_guard lock(callback_mutex_);
  size_ = size;
  if (const auto resized = on_resize_) base::CatchExceptions([&] { resized(size); }).IgnoreError();
}

void PipedStream::Close() {
  {
    const base::MutexLock lock(mutex_);
    closed_ = input_ended_ = true;
    mutex_.NotifyAll();
  }
  const std::lock_guard lock(callback_mutex_);
  if (on_close_) base::CatchExceptions(std::exchange(on_close_, nullptr)).IgnoreError();
}

size_t PipedStream::Read(char* buffer, size_t size) {
  const base::MutexLock lock(mutex_);
  mutex_.Await([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return input_ended_ || input_read_ < input_.size();
  });
  size = input_.copy(buffer, size, input_read_);
  input_read_ += size;
  mutex_.NotifyAll();
  return size;
}

bool PipedStream::Send(const std::function<bool(absl::string_view)>& output,
                       absl::string_view data) {
  {
    const base::MutexLock lock(mutex_);
    if (closed_ || output_ended_) return false;
  }
  return data.empty() || !output || output(data);
}

void PipedStream::CloseOutput() {
  {
    const base::MutexLock lock(mutex_);
    if (std::exchange(output_ended_, true) || closed_) return;
  }
  if (outputs_.end) outputs_.end();
}

void PipedStream::CloseInput() {
  const base::MutexLock lock(mutex_);
  std::string().swap(input_);
  input_read_ = 0;
  input_ended_ = true;
  mutex_.NotifyAll();
}

bool PipedStream::Closed() {
  const base::MutexLock lock(mutex_);
  return closed_;
}

void PipedStream::OnClose(std::function<void()> closed) {
  const std::lock_guard lock(callback_mutex_);
  on_close_ = std::move(closed);
  if (Closed()) Close();
}

void PipedStream::OnResize(std::function<void(TerminalSize)> resized) {
  const std::lock_guard lock(callback_mutex_);
  on_resize_ = std::move(resized);
  if (size_) Resize(*size_);
}

}  // namespace mooring::kubelet::streams
