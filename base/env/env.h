#pragma once

#include <memory>

#include "base/env/cluster_clock.h"
#include "base/env/key_monitor.h"
#include "base/env/waits.h"
#include "base/event/loop.h"
#include "base/fs/files.h"
#include "base/keys/key_ring.h"
#include "base/log/log.h"
#include "base/pki/keys.h"

namespace mooring::base {

// The services that every component of one node is given. It outlives those components. The files
// and the key ring are shared pointers because off-loop work may outlive all of them.
struct Env {
  // `software_keys` makes the keys that are kept in files.
  Env(Loop& loop, std::shared_ptr<Files> files, std::shared_ptr<KeyGenerator> software_keys,
      const Logger& log, KeyStoreConfig key_store = {})
      : loop(loop),
        files(std::move(files)),
        keys(
            std::make_shared<KeyRing>(this->files, std::move(software_keys), std::move(key_store))),
        log(log),
        waits(loop, log),
        cluster_clock(loop),
        key_monitor(loop, waits, log, keys) {}

  Loop& loop;
  const std::shared_ptr<Files> files;
  const std::shared_ptr<KeyRing> keys;
  const Logger log;
  Waits waits;
  ClusterClock cluster_clock;
  KeyMonitor key_monitor;
};

}  // namespace mooring::base
