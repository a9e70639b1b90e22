#pragma once

#include <memory>
#include <string>

#include "base/event/handle.h"
#include "base/log/metrics.h"
#include "base/pki/x509.h"
#include "kubelet/server/served_node.h"

namespace mooring::kubelet {

// Renders a node's /metrics, which docs/metrics.md describes. Used on the loop.
class NodeMetrics {
 public:
  explicit NodeMetrics(const ServedNode& node);
  NodeMetrics(const NodeMetrics&) = delete;
  NodeMetrics& operator=(const NodeMetrics&) = delete;

  std::string Text() const;

 private:
  void AddCertificates(base::MetricsText& metrics) const;

  const ServedNode node_;
  std::shared_ptr<const base::KeyPair> serving_pair_;
  base::Distribution serving_ages_;
  base::Handle subscription_;
};

}  // namespace mooring::kubelet
