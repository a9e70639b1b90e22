// Benchmarks of one node, run by Mooring and by the stock kubelet, on the harness's control plane.

#pragma once

#include "absl/time/time.h"
#include "e2e/bench/report.h"

namespace mooring::bench {

// Joins, restarts and changes an address `runs` times, and measures the fastest possible join.
void MeasureJoin(int runs, Report& report);
// Measures a node's resource use in its first 30 s, and then while it is idle for `period`.
void MeasureIdle(absl::Duration period, Report& report);
// Measures Mooring's memory over many rotations, each followed by a cut connection.
void MeasureSoak(int rounds, Report& report);

}  // namespace mooring::bench
