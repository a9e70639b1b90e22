#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "base/event/signal.h"
#include "proto/csi_node.pb.h"
#include "proto/node.pb.h"

namespace mooring::nodestatus {

struct CsiDriver {
  std::string name;
  std::string node_id;
  std::map<std::string, std::string> topology;
  int max_volumes = 0;  // 0: no limit.
  bool operator==(const CsiDriver&) const = default;
};

// The CSI drivers of this node, and what they put on its Node and its CSINode.
class CsiDrivers {
 public:
  // Refuses a driver that could not be published. `node` may be null.
  absl::Status Add(const CsiDriver& driver, const api::Node* node);
  void Remove(const std::string& name);
  // Drivers from before the start stay published until this is called.
  void AllKnown();

  void ApplyTo(api::ObjectMeta& node) const;
  // Tells whether it changed anything. The server refuses to edit a driver's entry, so one that
  // differs is dropped, and added by the next call.
  bool ApplyTo(api::CsiNodeSpec& spec) const;

  base::Handle Subscribe(std::function<void()> changed) {
    return changed_.Subscribe(std::move(changed));
  }

 private:
  std::map<std::string, CsiDriver> drivers_;
  std::set<std::string> removed_;  // Until all are known.
  bool all_known_ = false;
  base::Signal<> changed_;
};

}  // namespace mooring::nodestatus
