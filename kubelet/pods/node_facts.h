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
  const std::optional<NodeFacts>& Read() {
    in_use_ = true;
    if (derive_) facts_ = std::exchange(derive_, nullptr)();
    return facts_;
  }
  // Called when Read would give something else than it last did.
  base::Handle Subscribe(std::function<void()> changed) {
    return changed_.Subscribe(std::move(changed));
  }
  void Set(NodeFacts facts) {
    if (facts_ == facts) return;
    facts_ = std::move(facts);
    changed_.Emit();
  }
  // The same, except that `derive` is not called before the first Read, since many nodes run no
  // pod.
  void SetLazily(std::function<NodeFacts()> derive) {
    if (in_use_) return Set(derive());
    derive_ = std::move(derive);
  }

 private:
  bool in_use_ = false;
  std::function<NodeFacts()> derive_;
  std::optional<NodeFacts> facts_;
  base::Signal<> changed_;
};

}  // namespace mooring::kubelet
