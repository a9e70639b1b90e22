#include "kube/transport/session_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>

namespace mooring::kube {
namespace {

constexpr size_t kSize = size_t{32} << 10;
constexpr size_t kMinBlockSize = size_t{1} << 10;
constexpr size_t kMinFrameBufferSize = size_t{16} << 10;
constexpr size_t kAlignment = alignof(std::max_align_t);

SessionMemory& Of(void* self) { return *static_cast<SessionMemory*>(self); }

}  // namespace

SessionMemory::SessionMemory() {
  void* const pages =
      mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return;
  // The kernel joins neighbouring mappings, and a huge page would make all of them resident.
  madvise(pages, kSize, MADV_NOHUGEPAGE);
  pages_ = static_cast<std::byte*>(pages);
  unused_end_ = kSize;
}

SessionMemory::~SessionMemory() {
  if (pages_ != nullptr) munmap(pages_, kSize);
}

nghttp2_mem SessionMemory::functions() {
  return {.mem_user_data = this,
          .malloc = [](size_t size, void* self) { return Of(self).Allocate(size, false); },
          .free =
              [](void* block, void* self) {
                if (!Of(self).Owns(block)) std::free(block);
              },
          .calloc = [](size_t count, size_t size,
                       void* self) { return Of(self).Allocate(count * size, true); },
          .realloc = [](void* block, size_t size,
                        void* self) { return Of(self).Reallocate(block, size); }};
}

void* SessionMemory::Allocate(size_t size, bool zeroed) {
  if (size < kMinBlockSize || size > unused_end_ - unused_begin_)
    return zeroed ? std::calloc(1, size) : std::malloc(size);
  size = (size + kAlignment - 1) / kAlignment * kAlignment;
  // The state is zeroed, and comes before the frame buffer. The other blocks are HPACK's tables,
  // which a connection may never use.
  if (zeroed || size >= kMinFrameBufferSize) {
    unused_begin_ += size;
    return pages_ + unused_begin_ - size;
  }
  unused_end_ -= size;
  return pages_ + unused_end_;
}

void* SessionMemory::Reallocate(void* block, size_t size) {
  if (block == nullptr) return Allocate(size, false);
  if (!Owns(block)) return std::realloc(block, size);
  void* const moved = std::malloc(size);
  const auto most = static_cast<size_t>(pages_ + kSize - static_cast<std::byte*>(block));
  return moved == nullptr ? nullptr : std::memcpy(moved, block, std::min(size, most));
}

bool SessionMemory::Owns(const void* block) const {
  const std::less<const void*> before;
  return pages_ != nullptr && !before(block, pages_) && before(block, pages_ + kSize);
}

}  // namespace mooring::kube
