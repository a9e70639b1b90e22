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

// Publishes the machine's capacity, pressure and addresses: as pending at once, then as they are
// read off the loop, every nodeStatusUpdateFrequency. A failed reading leaves the last good one.
base::Handle MonitorMachine(base::Env& env, std::shared_ptr<Host> host, const Config& config,
                            Publish publish);

}  // namespace mooring::nodestatus
