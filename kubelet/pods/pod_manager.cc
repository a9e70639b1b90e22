#include "kubelet/pods/pod_manager.h"

namespace mooring::kubelet {

std::unique_ptr<PodManager> PodManager::Create(Wiring) { return nullptr; }

}  // namespace mooring::kubelet
