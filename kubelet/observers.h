#pragma once

#include <functional>

#include "base/event/handle.h"
#include "base/thread/hook_runner.h"
#include "certmgr/rotation/slot.h"
#include "kube/informer/node_informer.h"
#include "kubelet/pods/node_facts.h"
#include "mooring/agent.h"

// These pass what happens on the loop to the embedder's `on_` hooks. They are called on the loop.
// Each `hook` must outlive its queue.
namespace mooring::kubelet {

base::Handle ObserveNode(kube::NodeInformer& informer, base::HookQueue& queue,
                         const std::function<void(const Node*)>& hook);

base::Handle ObserveCertificate(
    CertificateKind kind, const certmgr::CertificateSlot& slot, base::HookQueue& queue,
    const std::function<void(CertificateKind, const CertificateInfo&)>& hook);

// Keeps what pods can learn of the Node up to date.
base::Handle ObserveNodeFacts(kube::NodeInformer& informer, NodeFactsSource& facts);

}  // namespace mooring::kubelet
