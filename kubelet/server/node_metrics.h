#pragma once

#include <memory>
#include <string>

#include "base/event/handle.h"
#include "base/log/metrics.h"
#include "base/pki/x509.h"
#include "kubelet/core/member.h"

namespace mooring::kubelet {

// What /metrics says of a Member; docs/metrics.md is the reference. Used on the loop.
class NodeMetrics {
 public:
  explicit NodeMetrics(Member& member);
  NodeMetrics(const NodeMetrics&) = delete;
  NodeMetrics& operator=(const NodeMetrics&) = delete;

  std::string Text() const;

 private:
  void AddCertificates(base::MetricsText& metrics) const;

  Member& member_;
  std::shared_ptr<const base::KeyPair> serving_pair_;
  base::Distribution serving_ages_;
  base::Handle subscription_;
};

}  // namespace mooring::kubelet
