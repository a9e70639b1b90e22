#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/thread/no_throw.h"
#include "base/thread/start_thread.h"
#include "base/thread/watched.h"

namespace mooring::base {

// Runs a step that may hang on another thread, and returns its result, or nothing if it has not
// ended within `limit`. It then goes on by itself, so it must own all that it touches. If no thread
// can be started, the step runs on the caller's.
inline std::optional<absl::Status> RunWithLimit(const std::function<absl::Status()>& step,
                                                absl::Duration limit) {
  const auto result = std::make_shared<Watched<std::optional<absl::Status>>>();
  absl::StatusOr<std::thread> thread = StartThread([step, result] { result->Set(NoThrow(step)); });
  if (!thread.ok()) return NoThrow(step);
  std::optional<absl::Status> status =
      result->Await([](const auto& value) { return value.has_value(); }, limit);
  if (status) {
    thread->join();
  } else {
    thread->detach();
  }
  return status;
}

}  // namespace mooring::base
