// Benchmarks of one node, run by Mooring and by the stock kubelet, on the harness's control plane.

#pragma once

#include "e2e/bench/report.h"
#include "e2e/bench/stage.h"

namespace mooring::bench {

// Joins, restarts and changes an address `runs` times, and measures the fastest possible join.
void MeasureJoin(const Programs& programs, int runs, Report& report);
// Joins and restarts `runs` times through a relay that delays and counts.
void MeasureLink(const Programs& programs, int runs, Report& report);
// Measures Mooring's memory over many rotations, each followed by a cut connection.
void MeasureSoak(int rounds, Report& report);

}  // namespace mooring::bench
