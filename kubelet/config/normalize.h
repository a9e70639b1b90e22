#pragma once

#include "mooring/options.h"

namespace mooring::kubelet {

// Rewrites the unusual values that a kubelet starts with, such as an IP address with leading zeros,
// to ordinary ones with the same meaning. Anything that it drops is reported in options.warnings.
void NormalizeKubeletValues(Options& options);

}  // namespace mooring::kubelet
