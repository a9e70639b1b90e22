#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/event/handle.h"
#include "base/event/signal.h"

namespace mooring::kubelet {

// What a pod can learn of its Node.
struct NodeFacts {
  std::vector<std::string> ips;  // The primary address, and then any of the other family.
  std::map<std::string, std::string> allocatable;  // Quantities, by the name of the resource.
  bool operator==(const NodeFacts&) const = default;
};

// Holds the latest NodeFacts. Used on the loop.
class NodeFactsSource {
 public:
  // It is unset until the Node has been read with a status.
  const std::optional<NodeFacts>& facts() const { return facts_; }
  base::Handle Subscribe(std::function<void()> changed) {
    return changed_.Subscribe(std::move(changed));
  }
  void Set(NodeFacts facts) {
    if (facts_ == facts) return;
    facts_ = std::move(facts);
    changed_.Emit();
  }

 private:
  std::optional<NodeFacts> facts_;
  base::Signal<> changed_;
};

}  // namespace mooring::kubelet
