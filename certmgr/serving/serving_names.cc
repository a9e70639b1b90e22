#include "certmgr/serving/serving_names.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "base/net/ip.h"
#include "base/net/url.h"
#include "base/util/text.h"
#include "certmgr/csr/csr.h"

namespace mooring::certmgr {
namespace {

constexpr absl::string_view kFlappingPart = "serving-names";
// The cloud controller removes its taint first, and writes the addresses just after.
constexpr absl::Duration kCloudGrace = absl::Seconds(2);

}  // namespace

base::Names NamesOf(const api::Node& node) {
  std::set<std::string> dns_names;
  std::set<std::string> ips;
  for (const api::NodeAddress& address : node.status().addresses()) {
    const std::string& type = address.type();
    const bool ip_type = type == "InternalIP" || type == "ExternalIP";
    if (!ip_type && type != "Hostname" && type != "InternalDNS" && type != "ExternalDNS") continue;
    if (const auto ip = base::IpAddress::Parse(address.address())) {
      ips.insert(ip->ToString());
    } else if (!ip_type && !address.address().empty() && base::IsVisibleAscii(address.address())) {
      dns_names.insert(address.address());
    }
  }
  base::Names names = NodeNames(node.metadata().name());
  names.dns_names.assign(dns_names.begin(), dns_names.end());
  names.ip_addresses.assign(ips.begin(), ips.end());
  return names;
}

ServingNames::ServingNames(base::Env& env, kube::NodeInformer& informer,
                           bool wait_for_cloud_provider, std::function<void()> changed)
    : env_(env),
      informer_(informer),
      wait_for_cloud_provider_(wait_for_cloud_provider),
      changed_(std::move(changed)),
      waker_(env.loop, [this] { Reconcile(); }),
      // At once, so that no version with the taint is missed, and no CSR slips out after one.
      subscription_(informer.Subscribe([this] { Reconcile(); })) {
  waker_.Soon();
}

void ServingNames::Reconcile() {
  TrackCloudProvider();
  obstacle_ = FindObstacle();
  if (!obstacle_) AcceptNames(NamesOf(*informer_.node()));
  if (!obstacle_ && accepted_ != latest_) {
    waker_.At(damper_.due());
    env_.waits.Set(kFlappingPart,
                   {.reason = base::Reason("AddressesFlapping"),
                    .message = "the Node's addresses keep changing; the serving certificate will "
                               "follow once they hold still",
                    .remedy = absl::StrCat("find what rewrites them: kubectl get node ",
                                           informer_.name(), " --show-managed-fields -o yaml")});
  } else {
    env_.waits.Clear(kFlappingPart);
  }
  changed_();
}

std::optional<Wait> ServingNames::FindObstacle() const {
  const std::string& name = informer_.name();
  const api::Node* node = informer_.node();
  if (node == nullptr) {
    return Wait{.reason = base::Reason("NoNodeForCertificate"),
                .message = absl::StrCat("a serving certificate takes its names from Node ", name,
                                        ", which has not been seen"),
                .remedy =
                    "the node must register first; if something keeps it from that, another wait "
                    "will name it"};
  }
  const base::Names names = NamesOf(*node);
  if (tainted_names_) {
    return Wait{
        .reason = base::Reason("WaitingForCloudProvider"),
        .message =
            absl::StrCat("no serving CSR is filed until the cloud provider has initialised Node ",
                         name, " and removed the taint ", kube::kCloudProviderTaint),
        .remedy =
            "check the cloud controller manager, or start with --wait-for-cloud-provider=false"};
  }
  if (names.ip_addresses.empty()) {
    return Wait{
        .reason = base::Reason("NodeHasNoIp"),
        .message =
            absl::StrCat("Node ", name, " has no IP address to put in a serving certificate"),
        .remedy = "start with --node-ip, or have the cloud provider write the Node's addresses"};
  }
  return std::nullopt;
}

void ServingNames::TrackCloudProvider() {
  const api::Node* node = informer_.node();
  if (!wait_for_cloud_provider_ || node == nullptr) return;
  const base::Names names = NamesOf(*node);
  if (kube::HasTaint(*node, kube::kCloudProviderTaint)) {
    tainted_names_ = names;
    grace_end_.reset();
    return;
  }
  if (!tainted_names_) return;
  const base::MonoTime now = env_.loop.Mono();
  if (!grace_end_) grace_end_ = now + kCloudGrace;
  if (names == *tainted_names_ && now < *grace_end_) return waker_.At(*grace_end_);
  tainted_names_.reset();
}

void ServingNames::AcceptNames(const base::Names& names) {
  const base::MonoTime now = env_.loop.Mono();
  if (names != latest_) damper_.NoteChange(now);
  latest_ = names;
  if (accepted_ == names || now < damper_.due()) return;
  if (accepted_) damper_.NoteResponse();
  accepted_ = names;
}

}  // namespace mooring::certmgr
