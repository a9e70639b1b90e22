#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/rate_limiter.h"
#include "base/event/waker.h"
#include "kube/client/client.h"
#include "kube/client/retry.h"
#include "mooring/approval.h"
#include "proto/csr.pb.h"

namespace mooring::approver {

struct Counters {
  // By decision and the rule behind it. A CSR counts again only when its verdict changes.
  std::map<std::pair<Decision, std::string>, uint64_t> verdicts;
  uint64_t write_errors = 0;
  uint64_t dropped = 0;
};

// The unsettled CSRs of one requester or machine. Each lane has its own rate limit, memory limit,
// back-off and one write in flight, so that none can hold up another.
class Lane {
 public:
  static constexpr size_t kMaxBytes = size_t{1} << 20;
  static constexpr int kBurst = 20;
  static constexpr absl::Duration kPace = absl::Milliseconds(20);
  // A CSR often arrives just before the Node update that lets it pass, which is not worth an Event.
  static constexpr absl::Duration kEventDelay = absl::Seconds(2);

  // Returns nothing while what a verdict depends on is out of date.
  using Judge = std::function<std::optional<Verdict>(const api::Csr&)>;

  // What all lanes share. It outlives them.
  struct Shared {
    base::Env& env;
    kube::Client& client;
    Judge judge;
    bool dry_run = false;
    Counters& counters;
    // Called with a lane's name when it may no longer be in use. It may destroy that lane.
    std::function<void(const std::string&)> check_use;
    // The name of the lane of each CSR that is in one, by the name of the CSR.
    std::map<std::string, std::string> lane_names;
    bool dropped_any = false;
  };

  Lane(Shared& shared, std::string name);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;

  // Adds or updates a CSR. Over kMaxBytes, the oldest CSRs are dropped.
  void Put(api::Csr csr);
  void Remove(const std::string& name);
  // Judges every CSR again.
  void Reconsider();
  // Whether a CSR waits on what other Nodes claim.
  bool contested() const;

  void CopyCsrsTo(std::vector<api::Csr>& csrs) const;
  bool in_use() const { return !entries_.empty() || settled_write_; }

 private:
  struct Entry {
    api::Csr csr;
    size_t bytes = 0;
    uint64_t arrival = 0;
    std::optional<base::MonoTime> due;  // When to judge it next.
    int failed_writes = 0;
    base::MonoTime first_seen;
    std::pair<Decision, std::string> last_verdict;
    std::set<std::string> reported_rules;  // The rules for which it has an Event.
  };

  void Reconcile();
  // Returns the CSR to judge now, if any, and sets the waker for those that are due later.
  Entry* PickNext();
  void Act(Entry& entry, const Verdict& verdict);
  void CountAndLog(Entry& entry, const Verdict& verdict);
  void OnWritten(Entry& entry, const Verdict& verdict, const absl::Status& status);
  void Drop(const api::Csr& csr);
  const api::Csr& Oldest() const;

  Shared& shared_;
  const std::string name_;
  base::Loop& loop_;
  std::map<std::string, Entry> entries_;
  size_t bytes_ = 0;
  uint64_t arrivals_ = 0;
  bool drop_logged_ = false;
  base::RateLimiter limiter_{kBurst, kPace};
  base::Waker waker_;
  kube::Retry retry_;
  base::Handle write_;
  // The CSR that `write_` is for, by its arrival.
  uint64_t writing_ = 0;
  // The watch can settle a CSR before the reply to its write has come. That write then holds up no
  // other, but is left to finish, since the audit log would record a cancelled one as a failure.
  base::Handle settled_write_;
};

}  // namespace mooring::approver
