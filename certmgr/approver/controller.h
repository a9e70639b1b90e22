#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "certmgr/approver/client_approver.h"
#include "certmgr/approver/cluster_view.h"
#include "certmgr/approver/csr_queue.h"
#include "kube/client/client.h"
#include "mooring/approval.h"

namespace mooring::approver {

// Judges nodes' CSRs and records the verdicts, for as long as it lives. Used on the loop.
class Controller {
 public:
  struct Options {
    std::optional<Policy> serving;  // If it is unset, serving CSRs are left alone.
    ClusterView::Options view;
    std::optional<ClientApprover::Options> clients;  // Likewise for client CSRs.
    bool dry_run = false;
  };

  Controller(base::Env& env, kube::Client& client, Options options);
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;

  // OK if it has read the cluster and its watches work. Otherwise the error says what is missing.
  absl::Status Readiness() const;
  bool ready() const { return Readiness().ok(); }
  // Returns its metrics in Prometheus' text format.
  std::string Metrics() const;

 private:
  void StartServing(kube::Client& client, ClusterView::Options view, bool dry_run);
  void OnNodeChanged(const std::string& name);
  void OnHealth(const absl::Status& status);
  void NoteReadiness();

  base::Env& env_;
  const std::optional<Policy> policy_;
  Counters counters_;
  bool was_ready_ = false;
  absl::Status last_failure_;
  // These two are set if policy_ is. The lanes are named after their requesters.
  std::optional<ClusterView> view_;
  std::optional<CsrQueue> serving_;
  std::optional<ClientApprover> clients_;
  base::Handle waits_subscription_;
};

}  // namespace mooring::approver
