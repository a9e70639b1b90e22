#pragma once

#include <exception>
#include <new>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace mooring::base {

// Calls `body`, which returns a Status or a StatusOr, and turns an exception into an error. Every
// public function that returns a status, and every call of an embedder's code, goes through it.
template <typename Body>
auto NoThrow(Body&& body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(absl::StrCat("it threw: ", error.what()));
  } catch (...) {
    return absl::InternalError("it threw");
  }
}

// The same for a body that returns nothing.
template <typename Body>
absl::Status CatchExceptions(Body&& body) {
  return NoThrow([&] {
    body();
    return absl::OkStatus();
  });
}

}  // namespace mooring::base
