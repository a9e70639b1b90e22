#pragma once

#include <memory>

#include "base/env/cluster_clock.h"
#include "base/env/waits.h"
#include "base/event/loop.h"
#include "base/fs/files.h"
#include "base/log/log.h"
#include "base/pki/keys.h"

namespace mooring::base {

// The services that every component of one node is given. It outlives those components. The files
// and the key generator are shared pointers because off-loop work may outlive all of them.
struct Env {
  Env(Loop& loop, std::shared_ptr<Files> files, std::shared_ptr<KeyGenerator> keys,
      const Logger& log)
      : loop(loop),
        files(std::move(files)),
        keys(std::move(keys)),
        log(log),
        waits(loop, log),
        cluster_clock(loop) {}

  Loop& loop;
  const std::shared_ptr<Files> files;
  const std::shared_ptr<KeyGenerator> keys;
  const Logger log;
  Waits waits;
  ClusterClock cluster_clock;
};

}  // namespace mooring::base
