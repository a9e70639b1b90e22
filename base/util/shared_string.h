#pragma once

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"

namespace mooring::base {

// A string that cannot be changed, and whose copies share its bytes.
class SharedString {
 public:
  SharedString() = default;
  explicit SharedString(std::string text)
      : text_(std::make_shared<const std::string>(std::move(text))) {}

  absl::string_view view() const { return text_ ? absl::string_view(*text_) : ""; }
  bool empty() const { return view().empty(); }
  bool operator==(const SharedString& other) const { return view() == other.view(); }

 private:
  std::shared_ptr<const std::string> text_;
};

// Shares a string that may be very large, and returns its pages to the system when its last owner
// lets go. Freeing alone would not: glibc keeps up to 64 MiB at the top of each thread's heap,
// where even malloc_trim leaves it.
std::shared_ptr<const std::string> ShareLargeString(std::string text);

}  // namespace mooring::base
