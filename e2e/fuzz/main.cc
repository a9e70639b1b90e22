// Runs libFuzzer on one of the targets: fuzz --target=NAME [LIBFUZZER-FLAGS]

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string>

#include "e2e/fuzz/targets.h"

namespace {

mooring::fuzz::Target& Chosen() {
  static mooring::fuzz::Target target;
  return target;
}

}  // namespace

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  std::string names;
  for (const mooring::fuzz::Target& target : mooring::fuzz::Targets()) {
    Chosen() = target;
    if (std::find(*argv, *argv + *argc, "--target=" + target.name) != *argv + *argc) return 0;
    names += " " + target.name;
  }
  std::cerr << "give --target=NAME, one of" << names << "\n";
  std::exit(2);
}

// Returns the target's seed in place of one mutation in a hundred, so no corpus directory is
// needed.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned random) {
  if (random % 100 != 0) return LLVMFuzzerMutate(data, size, max_size);
  return Chosen().seed.copy(reinterpret_cast<char*>(data), max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Chosen().run({reinterpret_cast<const char*>(data), size});
  return 0;
}
