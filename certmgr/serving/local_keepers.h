#pragma once

#include <memory>

#include "base/env/env.h"
#include "certmgr/rotation/keeper.h"
#include "certmgr/serving/serving_keeper.h"
#include "kube/informer/node_informer.h"

// The keepers of serving certificates that the cluster does not issue.
namespace mooring::certmgr {

// Serves the last good pair that tls_cert_file and tls_private_key_file have held.
std::unique_ptr<Keeper> StartOperatorKeeper(base::Env& env, const ServingConfig& config);

// Serves the pair in kubelet.crt and kubelet.key. If an operator put it there, it is followed.
// Otherwise it is self-signed for the Node's addresses, renewed, and put back if it is deleted.
std::unique_ptr<Keeper> StartSelfSignedKeeper(base::Env& env, kube::NodeInformer& informer,
                                              ServingConfig config);

}  // namespace mooring::certmgr
