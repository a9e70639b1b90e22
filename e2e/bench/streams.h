#pragma once

#include "e2e/bench/report.h"

namespace mooring::bench {

// Measures how fast kubectl's exec and port-forward carry data from a pod of the toy runtime.
void MeasureStreams(int runs, Report& report);

}  // namespace mooring::bench
