#pragma once

#include <cstddef>

#include "nghttp2/nghttp2.h"

namespace mooring::kube {

// The allocator of one nghttp2 session, which it must outlive.
//
// A new session asks for about 22 KiB, and a node uses a sixth of that: the session's state and the
// start of its frame buffer. Those are put side by side on pages of the session's own, so that the
// rest never becomes resident. The layout only saves memory, and any other pattern of use works
// too.
class SessionMemory {
 public:
  SessionMemory();
  SessionMemory(const SessionMemory&) = delete;
  SessionMemory& operator=(const SessionMemory&) = delete;
  ~SessionMemory();

  nghttp2_mem functions();
  // Call this once the session has been made. Later blocks come and go, so they belong on the heap.
  void UseHeapFromNowOn() { unused_end_ = unused_begin_; }

 private:
  void* Allocate(size_t size, bool zeroed);
  void* Reallocate(void* block, size_t size);
  bool Owns(const void* block) const;

  std::byte* pages_ = nullptr;  // Null if the system had none to give.
  size_t unused_begin_ = 0;
  size_t unused_end_ = 0;
};

}  // namespace mooring::kube
