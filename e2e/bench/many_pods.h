#pragma once

#include "e2e/bench/report.h"

namespace mooring::bench {

// Measures an agent that starts with that many pods, saves them, runs them and deletes them.
void MeasurePods(int count, Report& report);

}  // namespace mooring::bench
