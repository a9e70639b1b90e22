#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "kube/transport/byte_stream.h"

namespace mooring::sim {

// The other end of a ByteStream, for a test to play the server or the proxy. It outlives the
// stream.
class FakePeer {
 public:
  std::unique_ptr<kube::ByteStream> NewStream() { return std::make_unique<Stream>(*this); }

  void Send(const std::string& bytes) {
    unread_ += bytes;
    Wake();
  }
  void Close(absl::string_view why = kube::kClosedByPeer) {
    end_ = absl::UnavailableError(why);
    Wake();
  }
  // Returns what has been written to the stream since the last call.
  std::string Take() { return std::exchange(written_, {}); }

 private:
  class Stream final : public kube::ByteStream {
   public:
    explicit Stream(FakePeer& peer) : peer_(peer) {}
    ~Stream() override { peer_.ready_ = nullptr; }

    absl::StatusOr<size_t> Read(absl::Span<char> buffer) override {
      if (peer_.unread_.empty() && !peer_.end_.ok()) return peer_.end_;
      const size_t size = peer_.unread_.copy(buffer.data(), buffer.size());
      peer_.unread_.erase(0, size);
      return size;
    }
    void Write(absl::string_view bytes) override {
      peer_.written_.append(bytes.data(), bytes.size());
    }
    void WhenReadable(std::function<void()> ready) override { peer_.ready_ = std::move(ready); }
    base::MonoTime last_received() const override { return {}; }

   private:
    FakePeer& peer_;
  };

  void Wake() {
    const std::function<void()> ready = std::exchange(ready_, nullptr);
    if (ready) ready();
  }

  std::string unread_;
  std::string written_;
  absl::Status end_;
  std::function<void()> ready_;
};

}  // namespace mooring::sim
