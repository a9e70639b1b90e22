#pragma once

#include <string>

namespace mooring::e2e {

// Runs a bash script in `directory`, and returns what it prints. Throws, with all that it printed,
// if one of its commands fails.
std::string Shell(const std::string& directory, const std::string& script);

// Returns the variable's value if it is set, and otherwise DataPath(path).
std::string Artifact(const char* variable, const std::string& path);

}  // namespace mooring::e2e
