// Benchmarks with many nodes. Each starts a control plane of its own.

#pragma once

#include "absl/time/time.h"
#include "e2e/bench/report.h"

namespace mooring::bench {

// Measures the time to approve a CSR, and the approver's memory, with 1,000 and 10,000 Nodes.
void MeasureApprover(Report& report);
// Measures a fleet that joins at `rate` nodes a second and then runs for `period`.
void MeasureFleet(int nodes, double rate, absl::Duration period, Report& report);

}  // namespace mooring::bench
