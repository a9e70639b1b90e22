#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace mooring::base {

// A library that is loaded on demand. It is never unloaded, since a call into it may be hanging.
class SharedLibrary {
 public:
  // Fails in a static program.
  static absl::Status CheckSupported();
  static absl::StatusOr<SharedLibrary> Open(const std::string& name);

  template <typename Function>
  absl::Status Find(const char* symbol, Function*& function) const {
    const absl::StatusOr<void*> address = Address(symbol);
    function = reinterpret_cast<Function*>(address.value_or(nullptr));
    return address.status();
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  absl::StatusOr<void*> Address(const char* symbol) const;

  void* handle_;
};

}  // namespace mooring::base
