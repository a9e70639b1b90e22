#pragma once

#include <set>
#include <string>

#include "base/event/waker.h"
#include "nodestatus/config/config.h"
#include "nodestatus/csi_drivers.h"
#include "nodestatus/node_writer.h"
#include "nodestatus/sources.h"
#include "nodestatus/writer_context.h"

namespace mooring::nodestatus {

// Keeps the Node's labels and annotations. They are patched separately from the status, because
// the server refuses a whole patch for one forbidden label.
//
// The operating system, the architecture and whatever a source sets are restored if someone changes
// them. --node-labels is applied once for each Node and each start, after which an administrator
// may change those labels.
class Labeller {
 public:
  Labeller(const WriterContext& context, Sources& sources, CsiDrivers& drivers,
           const Config& config);

  // Labels a Node that is about to be created.
  void ApplyToNewNode(api::ObjectMeta& metadata);

 private:
  void Reconcile();
  void Apply(api::ObjectMeta& metadata) const;
  void RememberOwnKeys();

  NodeView& view_;
  Sources& sources_;
  CsiDrivers& drivers_;
  const Config& config_;
  // The UID of the Node on which --node-labels has been seen.
  std::string labelled_uid_;
  // The keys that a source has set. Each is removed from the Node when no source sets it any more.
  std::set<std::string> own_labels_;
  std::set<std::string> own_annotations_;
  base::Waker waker_;
  NodeWriter writer_;
  base::Handle node_changed_;
  base::Handle facts_changed_;
  base::Handle drivers_changed_;
};

}  // namespace mooring::nodestatus
