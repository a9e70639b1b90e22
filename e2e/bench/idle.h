#pragma once

#include "absl/time/time.h"
#include "e2e/bench/report.h"
#include "e2e/bench/stage.h"

namespace mooring::bench {

// Measures what a node uses while it is idle for `period`. The programs idle at the same time.
void MeasureIdle(const Programs& programs, absl::Duration period, Report& report);

}  // namespace mooring::bench
