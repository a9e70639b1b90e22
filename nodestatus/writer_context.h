#pragma once

#include "base/env/env.h"
#include "kube/client/client.h"
#include "nodestatus/duplicate_detector.h"
#include "nodestatus/node_view.h"

namespace mooring::nodestatus {

// What every writer of the Node, the Lease or the CSINode works with.
struct WriterContext {
  base::Env& env;
  kube::Client& client;
  NodeView& view;
  DuplicateDetector& duplicates;
};

}  // namespace mooring::nodestatus
