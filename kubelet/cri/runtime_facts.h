#pragma once

#include <string>
#include <vector>

#include "mooring/facts.h"
#include "proto/cri.pb.h"

// What a runtime's replies mean for the Node.
namespace mooring::kubelet {

inline constexpr char kRuntimeReady[] = "RuntimeReady";
inline constexpr char kNetworkReady[] = "NetworkReady";

// Returns why the condition does not hold, in the kubelet's words, or "" if it holds. A condition
// that the runtime does not report does not hold.
std::string RuntimeProblem(const cri::StatusResponse& status, const std::string& type);

// Returns NAME://VERSION. As in the kubelet, a version that is not semantic keeps only its numbers.
std::string RuntimeVersion(const cri::VersionResponse& version);

// Returns them sorted by name, since runtimes list them in any order.
std::vector<RuntimeHandler> RuntimeHandlers(const cri::StatusResponse& status);

// Returns the largest first. Each has at most five names, with digests before tags.
std::vector<Image> NodeImages(const cri::ListImagesResponse& list);

}  // namespace mooring::kubelet
