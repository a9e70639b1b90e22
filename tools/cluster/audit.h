#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/time/time.h"
#include "base/thread/mutex.h"
#include "tools/cluster/json.h"

namespace mooring::cluster {

// One request, as the API server saw it.
struct AuditEvent {
  absl::Time time;      // When the server received the request.
  absl::Time answered;  // When the server answered it.
  std::string user;
  std::string verb;      // get, list, watch, create, update, patch or delete.
  std::string resource;  // Includes the subresource, as in "nodes/status".
  std::string name;
  int code = 0;
  Json raw;  // The whole event. raw["requestObject"] is the body or patch.
};

// An empty field matches everything.
struct AuditQuery {
  std::string user;
  std::string verb;  // "write" matches create, update, patch and delete.
  std::string resource;
  std::string name;
  absl::Time since = absl::InfinitePast();
};

// Reads the API server's audit log. A request can appear there just after its reply was sent, and a
// watch appears once, when it starts. Any thread may use it.
class AuditLog {
 public:
  explicit AuditLog(std::string path) : path_(std::move(path)) {}

  // Returns the matching events, oldest first.
  std::vector<AuditEvent> Find(const AuditQuery& query);

 private:
  void ReadNewEvents() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string path_;
  base::Mutex mutex_;
  size_t offset_ ABSL_GUARDED_BY(mutex_) = 0;
  std::set<std::string> ids_ ABSL_GUARDED_BY(mutex_);
  std::vector<AuditEvent> events_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mooring::cluster
