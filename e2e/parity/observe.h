#pragma once

#include <string>

#include "e2e/harness/harness.h"
#include "e2e/parity/machine.h"
#include "e2e/parity/parity.h"

namespace mooring::e2e::parity {

// Adds a fact for each value under `json`. An empty object or list adds none.
void Flatten(const std::string& name, const Json& json, Facts& facts);

// Waits until the machine's program has joined, has exited, or has logged why it stays out, and
// returns that result. If none of these happens in time, the result says so.
std::string AwaitResult(const Case& spec, Program program, Machine& machine);

// Returns the facts of the Node and the CSINode, without times, UIDs and the messages of
// conditions.
Facts ReadObjects(const Machine& machine);

// Returns the fields of /configz that the case names.
Facts ReadSettings(const Case& spec, const Machine& machine);

}  // namespace mooring::e2e::parity
