#pragma once

#include <cstdint>
#include <functional>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "kube/client/client.h"
#include "kube/informer/list.h"

namespace mooring::kube {

// Returns a resource version as a number, or 0 if it is not one.
uint64_t VersionNumber(absl::string_view resource_version);

// Notices that etcd has been restored from a backup under a watch. Resource versions then go
// backwards, and the API server accepts a watch from a version that it has not reached, but sends
// nothing on it.
//
// A node learns this from the versions of its own Lease, which cost nothing. Without heartbeats,
// the detector asks for the current version every kProbeInterval, with a list that selects nothing.
class RestoreDetector {
 public:
  static constexpr absl::Duration kProbeInterval = absl::Seconds(15);

  // `restored` is also called when the Lease is deleted. It must not destroy the detector.
  RestoreDetector(base::Loop& loop, Client& client, const ListOptions& collection,
                  std::function<void()> restored);
  RestoreDetector(const RestoreDetector&) = delete;
  RestoreDetector& operator=(const RestoreDetector&) = delete;

  // Sets the version that the watch has reached. An empty one stops the probes.
  void SetPosition(absl::string_view resource_version);
  // Whether the Lease was written after that version. A restore that undid anything the watch has
  // seen would then undo that write too, and the next heartbeat would reveal it.
  bool heartbeats_cover_position() const { return position_ != 0 && lease_version_ > position_; }

  // Asks for the version of the API server's watch cache. `done` receives 0 after an error.
  base::Handle ReadCacheVersion(std::function<void(uint64_t)> done);

 private:
  base::Handle ReadVersion(bool from_cache, std::function<void(uint64_t)> done);
  void OnLease(uint64_t version);
  void ProbeAfter(absl::Duration delay);

  base::Loop& loop_;
  Client& client_;
  const ListOptions empty_selection_;
  const std::function<void()> restored_;
  uint64_t position_ = 0;
  base::MonoTime position_set_at_;
  uint64_t lease_version_ = 0;
  bool was_in_order_ = false;  // The last heartbeat was newer than the position.
  uint64_t position_at_last_heartbeat_ = 0;
  base::Handle probe_;  // The timer, and then the request.
  base::Handle lease_subscription_;
};

}  // namespace mooring::kube
