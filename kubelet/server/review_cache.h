#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/event/loop.h"

namespace mooring::kubelet {

// Remembers the API server's verdicts, and limits how many questions it is asked at once, so that
// the port's clients cannot crowd out a heartbeat. Safe on any thread.
class ReviewCache {
 public:
  static constexpr size_t kMaxEntries = 1024;
  static constexpr size_t kMaxInFlight = 8;
  static constexpr absl::Duration kPatience = absl::Seconds(5);

  struct Verdict {
    bool yes = false;
    std::string detail;
  };
  using Ask = std::function<absl::StatusOr<Verdict>(absl::Duration timeout)>;

  ReviewCache(const base::Loop& clock, absl::Duration yes_ttl, absl::Duration no_ttl)
      : clock_(clock), yes_ttl_(yes_ttl), no_ttl_(no_ttl) {}

  // Blocks for at most kPatience. The same question is never in flight twice, and only its digest
  // is kept. Errors are not remembered.
  absl::StatusOr<Verdict> Get(absl::string_view question, const Ask& ask);

 private:
  struct Entry {
    Verdict verdict;
    base::MonoTime expiry;
  };

  const Verdict* Find(const std::string& key) const;
  void Remember(const std::string& key, const Verdict& verdict);

  const base::Loop& clock_;
  const absl::Duration yes_ttl_;
  const absl::Duration no_ttl_;
  std::mutex mutex_;  // Guards what follows.
  std::condition_variable landed_;
  std::map<std::string, Entry> entries_;
  std::set<std::string> in_flight_;
};

}  // namespace mooring::kubelet
