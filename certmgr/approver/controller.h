#pragma once

#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "certmgr/approver/cluster_view.h"
#include "certmgr/approver/lane.h"
#include "kube/client/client.h"
#include "mooring/approval.h"

namespace mooring::approver {

// Judges every kubelet serving CSR and records the verdicts, for as long as it lives. On the loop.
class Controller {
 public:
  Controller(base::Env& env, kube::Client& client, Policy policy, ClusterView::Options view,
             bool dry_run);
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;

  // Whether it has read the cluster and is in touch with it.
  bool ready() const { return view_.current() && csrs_listed_ && csrs_healthy_; }
  // In Prometheus' text format.
  std::string Metrics() const;

 private:
  base::Handle FollowCsrs();
  std::optional<Verdict> Judge(const Request& request) const;
  void OnCsr(absl::string_view object, bool deleted);
  void OnCsrsListed();
  void OnCsrHealth(const absl::Status& status);
  void OnNodeChanged(const std::string& name);
  void OnClusterChanged();
  void OnFailure(const absl::Status& error);
  void NoteReadiness();

  base::Env& env_;
  const Policy policy_;
  Lane::Shared shared_;
  std::map<std::string, Lane> lanes_;  // By requester. None is empty.
  bool csrs_listed_ = false;
  bool csrs_healthy_ = true;
  bool was_ready_ = false;
  ClusterView view_;
  base::Handle csrs_;
};

}  // namespace mooring::approver
