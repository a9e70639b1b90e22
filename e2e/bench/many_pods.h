#pragma once

#include "e2e/bench/report.h"

namespace mooring::bench {

// Measures an agent that starts with 100 and with 1,000 pods, saves them, runs them and deletes
// them.
void MeasurePods(Report& report);

}  // namespace mooring::bench
