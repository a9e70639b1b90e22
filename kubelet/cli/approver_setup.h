#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/config/flags.h"
#include "base/log/log.h"
#include "certmgr/approver/controller.h"
#include "kube/session/session.h"
#include "mooring/approval.h"

// What `mooring approve` and `mooring explain` share.
namespace mooring::cli {

struct ApproverFlags {
  void AddTo(base::FlagSet& flags);

  std::string kubeconfig;
  std::string inventory;
  approver::MachineSources machines;
  approver::PolicyOptions policy;
  bool dry_run = false;
  std::string metrics_address;
  int verbosity = 0;
};

struct ApproverSetup {
  approver::Controller::Options options;
  std::unique_ptr<kube::Session> session;
};

// Checks the flags and the files that they name. Sends nothing.
absl::StatusOr<ApproverSetup> LoadApproverSetup(const ApproverFlags& flags,
                                                const base::Logger& log);

}  // namespace mooring::cli
