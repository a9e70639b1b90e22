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
#include "kube/informer/informer.h"
#include "mooring/approval.h"
#include "proto/csr.pb.h"

namespace mooring::approver {

// Judges every kubelet serving CSR and records the verdicts, for as long as it lives. It judges
// each CSR as it arrives, without waiting for the end of a list. Used on the loop.
class Controller {
 public:
  Controller(base::Env& env, kube::Client& client, Policy policy, ClusterView::Options view,
             bool dry_run);
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;

  // OK if it has read the cluster and its watches work. Otherwise the error says what is missing.
  absl::Status Readiness() const;
  bool ready() const { return Readiness().ok(); }
  // Returns its metrics in Prometheus' text format.
  std::string Metrics() const;

 private:
  std::optional<Verdict> Judge(const Request& request) const;
  void OnCsr(const std::string& name, api::Csr csr);
  void RemoveCsr(const std::string& name);
  void OnCsrsListed();
  void OnCsrHealth(const absl::Status& status);
  void OnNodeChanged(const std::string& name);
  void OnClusterChanged();
  void OnFailure(const absl::Status& error);
  void NoteReadiness();

  base::Env& env_;
  const Policy policy_;
  Lane::Shared shared_;
  std::map<std::string, Lane> lanes_;  // By requester. An empty lane is removed.
  bool csrs_listed_ = false;
  bool was_ready_ = false;
  absl::Status last_failure_;
  ClusterView view_;
  kube::Informer<api::Csr> csrs_;
  base::Handle waits_subscription_;
};

}  // namespace mooring::approver
