#pragma once

#include <string>

#include "base/env/env.h"
#include "base/event/handle.h"
#include "certmgr/rotation/rotator.h"

namespace mooring::certmgr {

// An operator's pair, to use while the store has none that is valid. Both paths may be empty.
struct FallbackFiles {
  std::string certificate;
  std::string key;
};

// Reads the rotator's store off the loop, and starts the rotator with the best pair there that is
// for `common_name`. If the store's current pair is damaged, that pair takes its place.
base::Handle LoadBestPair(base::Env& env, Rotator& rotator, std::string common_name,
                          FallbackFiles fallback = {});

}  // namespace mooring::certmgr
