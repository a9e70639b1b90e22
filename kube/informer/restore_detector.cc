#include "kube/informer/restore_detector.h"

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace mooring::kube {
namespace {

// A watch event that came this shortly before the reply to a heartbeat may be the later write.
constexpr absl::Duration kHeartbeatTime = absl::Seconds(1);

// Naming one object lets the server read one key of etcd, and the label selector keeps that object
// out of the reply. The caller's own field selector stays, since its permission may depend on it.
ListOptions EmptySelection(const ListOptions& collection) {
  ListOptions options{.resource = collection.resource,
                      .field_selector = collection.field_selector,
                      .label_selector = "none,!none"};
  if (!absl::StrContains(options.field_selector, "metadata.name=")) {
    absl::StrAppend(&options.field_selector, options.field_selector.empty() ? "" : ",",
                    "metadata.name=none");
  }
  if (options.resource.path == kPods.path)
    options.resource.path = "/api/v1/namespaces/default/pods";
  return options;
}

}  // namespace

uint64_t VersionNumber(absl::string_view resource_version) {
  uint64_t number = 0;
  return absl::SimpleAtoi(resource_version, &number) ? number : 0;
}

RestoreDetector::RestoreDetector(base::Loop& loop, Client& client, const ListOptions& collection,
                                 std::function<void()> restored)
    : loop_(loop),
      client_(client),
      empty_selection_(EmptySelection(collection)),
      restored_(std::move(restored)),
      lease_subscription_(client.lease_versions().Subscribe(
          [this](absl::string_view version) { OnLease(VersionNumber(version)); })) {}

void RestoreDetector::SetPosition(absl::string_view resource_version) {
  position_ = VersionNumber(resource_version);
  position_set_at_ = loop_.Mono();
  if (position_ == 0) {
    position_at_last_heartbeat_ = 0;
    probe_.Reset();
  } else if (!probe_) {
    ProbeAfter(client_.AllowForLink(kProbeInterval));
  }
}

base::Handle RestoreDetector::ReadCacheVersion(std::function<void(uint64_t)> done) {
  return ReadVersion(/*from_cache=*/true, std::move(done));
}

base::Handle RestoreDetector::ReadVersion(bool from_cache, std::function<void(uint64_t)> done) {
  ListOptions options = empty_selection_;
  options.from_cache = from_cache;
  const auto version = std::make_shared<uint64_t>();
  return List(loop_, client_, std::move(options),
              {.done = [version, done = std::move(done)](const absl::Status&) { done(*version); },
               .version = [version](const std::string& text) { *version = VersionNumber(text); }});
}

void RestoreDetector::OnLease(uint64_t version) {
  const uint64_t previous = std::exchange(lease_version_, version);
  if (version < previous) return restored_();
  if (version == previous || position_ == 0) return;
  // A heartbeat should be newer than all that the watch had seen when it was sent. If heartbeats
  // never are, the Leases have an etcd of their own, and only a probe can reveal a restore.
  const bool settled = loop_.Mono() - position_set_at_ > client_.AllowForLink(kHeartbeatTime);
  const bool in_order = version > (settled ? position_ : position_at_last_heartbeat_);
  position_at_last_heartbeat_ = position_;
  if (std::exchange(was_in_order_, version > position_) && !in_order) return restored_();
  ProbeAfter(in_order ? client_.AllowForLink(kProbeInterval) : absl::ZeroDuration());
}

void RestoreDetector::ProbeAfter(absl::Duration delay) {
  probe_ = loop_.After(delay, [this] {
    probe_ = ReadVersion(/*from_cache=*/false, [this, position = position_](uint64_t current) {
      ProbeAfter(client_.AllowForLink(kProbeInterval));
      if (current != 0 && current < position) restored_();
    });
  });
}

}  // namespace mooring::kube
