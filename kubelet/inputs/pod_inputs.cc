#include "kubelet/inputs/pod_inputs.h"

namespace mooring::kubelet {

std::unique_ptr<PodInputs> PodInputs::Create(Wiring) { return nullptr; }

}  // namespace mooring::kubelet
