#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kube/api/quantity.h"

namespace mooring::nodestatus {

using Resources = std::map<std::string, kube::Quantity>;

// The resources that pods may not use: the reservations and the hard eviction thresholds.
class Reservations {
 public:
  // The kubelet's settings of these names, as written.
  struct Settings {
    std::map<std::string, std::string> kube_reserved;
    std::map<std::string, std::string> system_reserved;
    std::string reserved_system_cpus;
    std::map<std::string, std::string> eviction_hard;
    bool allocatable_ignores_eviction = false;
  };

  // An error names the setting.
  static absl::StatusOr<Reservations> Parse(const Settings& settings);

  // How much of `capacity` must stay free for an eviction signal such as memory.available.
  int64_t Threshold(const std::string& signal, int64_t capacity) const;
  // What is left for pods.
  Resources Allocatable(const Resources& capacity) const;

 private:
  struct Limit {
    int64_t amount = 0;
    float share = 0;  // A float, as in the kubelet, so that both round the same way.
  };

  absl::Status AddReserved(const std::map<std::string, std::string>& reserved);
  absl::Status AddLimit(const std::string& signal, absl::string_view text);

  std::multimap<std::string, kube::Quantity> reserved_;  // Everything except CPU.
  double reserved_millicpus_ = 0;
  std::map<std::string, Limit> limits_;
  bool allocatable_ignores_eviction_ = false;
};

}  // namespace mooring::nodestatus
