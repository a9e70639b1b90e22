#include "e2e/ship/shell.h"

#include <cstdlib>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "e2e/harness/harness.h"

namespace mooring::e2e {

std::string Shell(const std::string& directory, const std::string& script) {
  const Outcome outcome = Must(cluster::Run({.argv = {"bash", "-euo", "pipefail", "-c", script},
                                             .env = {{"MOORING_BIN", std::getenv("MOORING_BIN")}},
                                             .directory = directory},
                                            absl::Minutes(10)));
  if (outcome.code == 0) return outcome.out;
  throw std::runtime_error(absl::StrCat(script, "\nfailed:\n", outcome.out, outcome.err));
}

std::string Artifact(const char* variable, const std::string& path) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : DataPath(path);
}

}  // namespace mooring::e2e
