#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "absl/time/time.h"

namespace mooring::fleet {

// Durations, kept to two or three digits so that a long run needs no more memory than a short one.
class Samples {
 public:
  void Add(absl::Duration duration);
  int64_t count() const { return count_; }
  // Returns seconds, by the nearest-rank method, or 0 if there are no samples.
  double Quantile(double share) const;

 private:
  std::map<int64_t, int64_t> by_millisecond_;
  int64_t count_ = 0;
};

// The milestones of a join. Each is timed from the node's start.
inline constexpr std::array<const char*, 5> kPhases = {"clientCertificate", "registered",
                                                       "firstLease", "ready", "servingCertificate"};

// What a fleet has seen so far.
struct Tally {
  int wanted = 0;
  int started = 0;
  int ready = 0;
  absl::Duration elapsed;
  std::array<Samples, kPhases.size()> joins;
  Samples heartbeat_gaps;
  int64_t lapsed_leases = 0;              // Gaps longer than the Lease, ended or not.
  std::map<std::string, int64_t> errors;  // Requests, by method and outcome.
  std::map<std::string, int64_t> waits;   // Nodes, by what they are waiting for now.
  int64_t added_rss_bytes = 0;
  absl::Duration cpu;
  // The time, and the CPU time, since all nodes were first Ready.
  absl::Duration held;
  absl::Duration cpu_while_held;
};

std::string FormatProgress(const Tally& tally);
std::string FormatTable(const Tally& tally);
std::string FormatJson(const Tally& tally);

}  // namespace mooring::fleet
