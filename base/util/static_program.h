#pragma once

#include <sys/auxv.h>

namespace mooring::base {

// Whether the program was linked statically, so that it cannot safely load a shared library.
inline bool IsStaticProgram() { return getauxval(AT_BASE) == 0; }

}  // namespace mooring::base
