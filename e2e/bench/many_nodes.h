// Benchmarks with many nodes. Each starts a control plane of its own.

#pragma once

#include "absl/time/time.h"
#include "e2e/bench/report.h"

namespace mooring::bench {

// Measures the time to approve a CSR, and the approver's memory, with `nodes` Nodes and, unless
// `quick`, with ten times as many.
void MeasureApprover(int nodes, bool quick, Report& report);
// Measures how fast the approver admits that many enrolled machines that all ask at once.
void MeasureMachines(int machines, Report& report);
// Measures examples/many_nodes.cc with that many devices, which join and then run for `period`.
void MeasureGateway(int devices, bool ports, absl::Duration period, Report& report);
// Measures a fleet that joins at `rate` nodes a second and then runs for `period`.
void MeasureFleet(int nodes, double rate, absl::Duration period, Report& report);

}  // namespace mooring::bench
