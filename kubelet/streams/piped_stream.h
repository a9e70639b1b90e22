#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/thread/mutex.h"
#include "mooring/streams.h"

namespace mooring::kubelet::streams {

// The Stream that a handler gets. Whatever speaks the client's protocol feeds its input, and
// supplies the functions that carry its output. Safe on any thread.
class PipedStream final : public Stream {
 public:
  // Feeding waits while the handler has this much input to read.
  static constexpr size_t kMaxBufferedBytes = size_t{256} << 10;

  // The first two block, and return false if the client has gone. A null one discards its data.
  struct Outputs {
    std::function<bool(absl::string_view)> output;
    std::function<bool(absl::string_view)> error;
    std::function<void()> end;
  };
  explicit PipedStream(Outputs outputs) : outputs_(std::move(outputs)) {}

  // Adds input, unless there is still no room for it after `timeout`.
  [[nodiscard]] bool Feed(absl::string_view data, absl::Duration timeout);
  void EndInput();
  void Resize(TerminalSize size);
  // Makes Closed() true. Input that has been fed can still be read.
  void Close();

  size_t Read(char* buffer, size_t size) override;
  bool Write(absl::string_view data) override { return Send(outputs_.output, data); }
  bool WriteError(absl::string_view data) override { return Send(outputs_.error, data); }
  void CloseOutput() override;
  void CloseInput() override;
  bool Closed() override;
  void OnClose(std::function<void()> closed) override;
  void OnResize(std::function<void(TerminalSize)> resized) override;

 private:
  bool Send(const std::function<bool(absl::string_view)>& output, absl::string_view data);

  const Outputs outputs_;

  base::Mutex mutex_;
  std::string input_ ABSL_GUARDED_BY(mutex_);
  size_t input_read_ ABSL_GUARDED_BY(mutex_) = 0;  // How much of `input_` has been read.
  bool input_ended_ ABSL_GUARDED_BY(mutex_) = false;
  bool output_ended_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;

  // This is held while a callback runs. It is recursive, so that a callback may replace itself.
  std::recursive_mutex callback_mutex_;
  std::function<void()> on_close_;
  std::function<void(TerminalSize)> on_resize_;
  std::optional<TerminalSize> size_;
};

}  // namespace mooring::kubelet::streams
