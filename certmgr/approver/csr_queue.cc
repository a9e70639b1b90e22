#include "certmgr/approver/csr_queue.h"

#include <utility>
#include <vector>

#include "base/util/try.h"
#include "certmgr/approver/objects.h"

namespace mooring::approver {

CsrQueue::CsrQueue(base::Env& env, kube::Client& client, absl::string_view signer, bool dry_run,
                   Counters& counters, Callbacks callbacks)
    : signer_(signer),
      callbacks_(std::move(callbacks)),
      shared_{.env = env,
              .client = client,
              .judge = callbacks_.judge,
              .dry_run = dry_run,
              .counters = counters,
              .check_use = [this](const std::string& lane) { RemoveIfUnused(lane); }} {
  Watch();
}

void CsrQueue::Watch() {
  kube::Informer<api::Csr>::Callbacks callbacks;
  callbacks.changed = [this](const std::string&, api::Csr csr) { Put(std::move(csr)); };
  callbacks.deleted = [this](const std::string& name, const api::Csr*) { Remove(name); };
  callbacks.listed = [this] {
    listed_ = true;
    callbacks_.health(absl::OkStatus());
  };
  callbacks.health = [this](const absl::Status& status) {
    callbacks_.health(status.ok() ? status : base::Within("cannot watch CSRs", status));
  };
  csrs_.emplace(shared_.env, shared_.client,
                kube::ReflectOptions{.resource = kube::kCsrs,
                                     .field_selector = "spec.signerName=" + signer_,
                                     // One requester can make this list very long.
                                     .watch_while_listing = true},
                std::move(callbacks));
}

void CsrQueue::Put(api::Csr csr) {
  const std::string name = csr.metadata().name();
  if (Settlement(csr) != nullptr) return Remove(name);
  const std::string lane_name = callbacks_.lane_of(csr);
  // While no watch was open, another requester may have taken the name.
  const auto known = shared_.lane_names.find(name);
  if (known != shared_.lane_names.end() && known->second != lane_name) Remove(name);
  lanes_.try_emplace(lane_name, shared_, lane_name).first->second.Put(std::move(csr));
  RemoveIfUnused(lane_name);
}

void CsrQueue::Remove(const std::string& name) {
  const auto known = shared_.lane_names.find(name);
  if (known == shared_.lane_names.end()) return;
  const std::string lane_name = known->second;
  lanes_.at(lane_name).Remove(name);
  RemoveIfUnused(lane_name);
}

void CsrQueue::RemoveIfUnused(const std::string& lane_name) {
  if (!lanes_.at(lane_name).in_use()) lanes_.erase(lane_name);
}

void CsrQueue::Reconsider(const std::function<bool(const std::string&, const Lane&)>& affected) {
  for (auto& [name, lane] : lanes_) {
    if (affected(name, lane)) lane.Reconsider();
  }
}

void CsrQueue::SortAgain() {
  if (std::exchange(shared_.dropped_any, false)) {
    // A new watch would not report the deletion of a CSR that only the old one has seen.
    lanes_.clear();
    shared_.lane_names.clear();
    return Watch();
  }
  std::vector<api::Csr> csrs;
  for (const auto& [name, lane] : lanes_) lane.CopyCsrsTo(csrs);
  for (api::Csr& csr : csrs) Put(std::move(csr));
}

}  // namespace mooring::approver
