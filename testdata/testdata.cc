#include "testdata/testdata.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>

namespace mooring::testdata {

std::string Path(const std::string& name) {
  // Bazel sets the variable for a test. Any other program has its runfiles beside it.
  const char* variable = std::getenv("TEST_SRCDIR");
  const std::string runfiles =
      variable != nullptr ? variable
                          : std::filesystem::read_symlink("/proc/self/exe").string() + ".runfiles";
  return runfiles + "/mooring/testdata/" + name;
}

std::string Read(const std::string& name) {
  std::ifstream file(Path(name), std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + Path(name));
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace mooring::testdata
