#include "kubelet/streams/routes.h"

namespace mooring::kubelet::streams {

Routes MakeRoutes(Routes raw, const StreamHandlers&, absl::Duration, base::HookRunner&) {
  return raw;
}

}  // namespace mooring::kubelet::streams
