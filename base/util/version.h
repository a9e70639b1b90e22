#pragma once

namespace mooring::base {

inline constexpr char kVersion[] = "0.2.0";

// The kubelet release whose behaviour Mooring follows. Tools that check version skew read it from
// the Node as a semantic version, so Mooring's own version goes after it, as build metadata.
inline constexpr char kKubeletRelease[] = "v1.34.3";

}  // namespace mooring::base
