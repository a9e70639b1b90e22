#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/fs/files.h"
#include "base/pki/trust_bundle.h"

namespace mooring::approver {

// The values of --machines and --machine-ca. Either may be empty.
struct MachineSources {
  std::string list_file;
  std::string ca_file;

  bool empty() const { return list_file.empty() && ca_file.empty(); }
  std::vector<std::string> Paths() const;
};

// Which machine keys may have which nodes' client certificates.
struct Machines {
  // By node name. "revoked" stands in for a fingerprint to shut out a machine that the CA admits.
  std::optional<std::map<std::string, std::string, std::less<>>> fingerprints;
  std::shared_ptr<const base::TrustBundle> ca;
  std::vector<std::string> warnings;

  // `texts` has the content of each of sources.Paths(). Errors name the file and the line.
  static absl::StatusOr<Machines> Parse(const MachineSources& sources,
                                        const std::vector<absl::StatusOr<std::string>>& texts);
  static absl::StatusOr<Machines> Read(base::Files& files, const MachineSources& sources);
};

inline constexpr absl::string_view kRevoked = "revoked";

}  // namespace mooring::approver
