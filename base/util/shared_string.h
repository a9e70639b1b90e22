#pragma once

#include <memory>
#include <string>

namespace mooring::base {

// Shares a string that may be very large, and returns its pages to the system when its last owner
// lets go. Freeing alone would not: glibc keeps up to 64 MiB at the top of each thread's heap,
// where even malloc_trim leaves it.
std::shared_ptr<const std::string> ShareLargeString(std::string text);

}  // namespace mooring::base
