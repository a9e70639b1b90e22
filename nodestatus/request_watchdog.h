#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/env/watchdog.h"
#include "kube/client/client.h"

namespace mooring::nodestatus {

// How long it may take to write an object of this size on the slowest link that is supported.
absl::Duration TransferAllowance(size_t bytes);

// A base::Watchdog for an outcome that takes requests to the API server. It shows its wait
//   at once, if the server refuses a request;
//   after 20 s, if attempts keep failing in any other way;
//   after 30 s plus the time that a slow link needs, if there is not even an error.
// A slow link that works causes no errors, so only the last limit applies to it.
class RequestWatchdog {
 public:
  RequestWatchdog(base::Env& env, const kube::Client& client, std::string part,
                  std::function<Wait()> overdue);

  // The outcome is due. `object_bytes` is the size of the object that the reply will carry.
  void Expect(size_t object_bytes = 0);
  // The outcome has happened, or is no longer wanted.
  void Satisfy();
  void NoteError(const absl::Status& error);

 private:
  base::Loop& loop_;
  const kube::Client& client_;
  base::Watchdog watchdog_;
  std::optional<base::MonoTime> due_since_;
};

// The remedy for a failing request. `access` is the arguments of `kubectl auth can-i`.
std::string RequestRemedy(const std::string& node_name, const std::string& access);

}  // namespace mooring::nodestatus
