#pragma once

#include <set>
#include <string>

#include "base/env/env.h"
#include "base/event/waker.h"
#include "kube/client/client.h"
#include "nodestatus/config/config.h"
#include "nodestatus/csi_drivers.h"
#include "nodestatus/node_view.h"
#include "nodestatus/node_writer.h"
#include "nodestatus/sources.h"

namespace mooring::nodestatus {

// Keeps the Node's labels and annotations. They go in patches of their own, since one label that is
// refused would take a whole status report with it.
class Labeller {
 public:
  Labeller(base::Env& env, kube::Client& client, NodeView& view, Sources& sources,
           CsiDrivers& drivers, const Config& config);

  // For a Node that is about to be created.
  void ApplyToNewNode(api::ObjectMeta& metadata);

 private:
  void Reconcile();
  void Apply(api::ObjectMeta& metadata) const;
  void Claim();

  NodeView& view_;
  Sources& sources_;
  CsiDrivers& drivers_;
  const Config& config_;
  // The Node that has had --node-labels. From then on they are an administrator's to change.
  std::string labelled_uid_;
  // What a source has said, and so goes when none does.
  std::set<std::string> own_labels_;
  std::set<std::string> own_annotations_;
  base::Waker waker_;
  NodeWriter writer_;
  base::Handle node_changed_;
  base::Handle facts_changed_;
  base::Handle drivers_changed_;
};

}  // namespace mooring::nodestatus
