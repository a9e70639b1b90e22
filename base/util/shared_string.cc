#include "base/util/shared_string.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <utility>

namespace mooring::base {

std::shared_ptr<const std::string> ShareLargeString(std::string text) {
  return std::shared_ptr<std::string>(new std::string(std::move(text)), [](std::string* owned) {
    // Only whole pages inside the string may be discarded.
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    void* start = owned->data();
    size_t size = owned->size();
    if (std::align(page, page, start, size) != nullptr) {
      madvise(start, size - size % page, MADV_DONTNEED);
    }
    delete owned;
  });
}

}  // namespace mooring::base
