#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fs/files.h"
#include "mooring/status.h"

namespace mooring::certmgr {

struct StoredCertificates {
  std::optional<CertificateInfo> client;
  std::optional<CertificateInfo> serving;
  std::vector<std::string> problems;  // Files that are there but do not load.
};

// The pairs in a certificate directory, for when no agent is there to ask. Without its settings
// nothing can be said of the next rotation. Blocks, and changes nothing.
StoredCertificates ReadStoredCertificates(const std::shared_ptr<base::Files>& files,
                                          const std::string& cert_dir);

}  // namespace mooring::certmgr
