#include "nodestatus/duplicate_detector.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/env/wait_reasons.h"
#include "base/util/text.h"

namespace mooring::nodestatus {
namespace {

constexpr char kPart[] = "duplicate-node-name";
// A description of a machine that is older than this is not used for a new alarm.
constexpr absl::Duration kDescriptionLife = absl::Minutes(10);
constexpr absl::Duration kMaxRenewInterval = absl::Minutes(10);
constexpr size_t kMaxDescriptionBytes = 500;

}  // namespace

std::string DescribeMachine(const api::NodeStatus& status) {
  std::vector<std::string> parts;
  for (const api::NodeAddress& address : status.addresses()) {
    if (address.type() != "Hostname") parts.push_back("address " + address.address());
  }
  parts.push_back(absl::StrCat("port ", status.daemon_endpoints().kubelet_endpoint().port()));
  const api::NodeInfo& info = status.node_info();
  if (!info.machine_id().empty()) parts.push_back("machine ID " + info.machine_id());
  if (!info.boot_id().empty()) parts.push_back("boot ID " + info.boot_id());
  return absl::StrJoin(parts, ", ");
}

DuplicateDetector::DuplicateDetector(base::Env& env, std::string node_name,
                                     absl::Duration lease_duration)
    : env_(env), node_name_(std::move(node_name)), own_renew_interval_(lease_duration / 4) {}

void DuplicateDetector::NoteForeignRenewal(const api::Lease& lease) {
  other_renew_interval_ =
      std::min(absl::Seconds(lease.spec().lease_duration_seconds()) / 4, kMaxRenewInterval);
  NoteEvidence(last_foreign_renewal_);
}

void DuplicateDetector::NoteForeignReport(const api::NodeStatus& status) {
  NotePreviousReport(status);
  NoteEvidence(last_foreign_report_);
}

void DuplicateDetector::NotePreviousReport(const api::NodeStatus& status) {
  other_machine_ = base::Truncated(DescribeMachine(status), kMaxDescriptionBytes);
  other_machine_seen_ = env_.loop.Mono();
}

void DuplicateDetector::NoteEvidence(std::optional<base::MonoTime>& last_of_its_kind) {
  const base::MonoTime now = env_.loop.Mono();
  const absl::Duration window =
      3 * std::max({own_renew_interval_, other_renew_interval_, kMinRenewInterval});
  const bool repeated = last_of_its_kind && now - *last_of_its_kind < window;
  last_of_its_kind = now;
  if (!active_ && !repeated) return;

  if (!active_ && now - other_machine_seen_ > kDescriptionLife) other_machine_.clear();
  env_.waits.Set(
      kPart,
      {.reason = base::Reason("DuplicateNodeName"),
       .message = absl::StrCat("another machine is running as Node ", node_name_, ": it reports ",
                               other_machine_.empty()
                                   ? "the same address, machine ID and boot ID as this one, so it "
                                     "is probably a clone"
                                   : other_machine_),
       .remedy = "stop one of the two, or give it its own name with --hostname-override and a new "
                 "--cert-dir and --kubeconfig"});
  expiry_ = env_.loop.After(window, [this] { Deactivate(); });
  if (active_) return;
  active_ = true;
  changed_.Emit();
}

void DuplicateDetector::Deactivate() {
  active_ = false;
  env_.waits.Clear(kPart);
  changed_.Emit();
}

}  // namespace mooring::nodestatus
