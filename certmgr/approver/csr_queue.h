#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "certmgr/approver/lane.h"
#include "kube/client/client.h"
#include "kube/informer/informer.h"
#include "proto/csr.pb.h"

namespace mooring::approver {

// Watches one signer's CSRs, and sorts the unsettled ones into lanes, where they are judged. It
// does so as each arrives, without waiting for the end of a list. Used on the loop.
class CsrQueue {
 public:
  struct Callbacks {
    Lane::Judge judge;
    std::function<std::string(const api::Csr&)> lane_of;
    // Receives the error when the watch fails, and OK when current() may have become true.
    std::function<void(const absl::Status&)> health;
  };

  // `counters` outlives it.
  CsrQueue(base::Env& env, kube::Client& client, absl::string_view signer, bool dry_run,
           Counters& counters, Callbacks callbacks);
  CsrQueue(const CsrQueue&) = delete;
  CsrQueue& operator=(const CsrQueue&) = delete;

  // Whether the CSRs have been listed and the watch works.
  bool current() const { return listed_ && csrs_->health().ok(); }
  size_t size() const { return shared_.lane_names.size(); }

  // Judges again the CSRs in the lanes that `affected` chooses.
  void Reconsider(const std::function<bool(const std::string& name, const Lane&)>& affected);
  // Asks `lane_of` about every CSR again, including those that a full lane has dropped.
  void SortAgain();

 private:
  void Watch();
  void Put(api::Csr csr);
  void Remove(const std::string& name);
  void RemoveIfUnused(const std::string& lane_name);

  const std::string signer_;
  const Callbacks callbacks_;
  Lane::Shared shared_;
  std::map<std::string, Lane> lanes_;
  bool listed_ = false;
  std::optional<kube::Informer<api::Csr>> csrs_;
};

}  // namespace mooring::approver
