#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/env/env.h"
#include "base/event/handle.h"
#include "mooring/facts.h"
#include "nodestatus/config/config.h"
#include "nodestatus/machine/host.h"

namespace mooring::nodestatus {

using Publish = std::function<void(const std::string& source, Facts)>;

// Publishes the machine's description, capacity, pressure and addresses. They are pending at first,
// and are then read off the loop every nodeStatusUpdateFrequency.
//
// The system's files, /proc, the disk, the network and the resolver are each read on their own, so
// one that hangs delays no other and is named in a wait. After a reading fails or hangs, the last
// good one stays in force.
base::Handle MonitorMachine(base::Env& env, const std::shared_ptr<Host>& host, const Config& config,
                            const Publish& publish);

}  // namespace mooring::nodestatus
