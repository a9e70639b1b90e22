#pragma once

#include <string>
#include <vector>

#include "e2e/harness/node.h"

namespace mooring::e2e {

// Starts the node's program with a limit on its threads, and waits until it serves.
void StartWithTaskLimit(Node& node, const std::vector<std::string>& program, int tasks);

// Changes that limit, to at most its first value. Threads that are running carry on.
void SetTaskLimit(Node& node, int tasks);

}  // namespace mooring::e2e
