#pragma once

#include <string>

#include "absl/status/status.h"
#include "base/fs/files.h"
#include "kubelet/config/draft.h"

namespace mooring::kubelet {

// Applies the KubeletConfiguration at `path`, then the drop-ins under `directory`. Either may be
// empty. It blocks on the disk.
absl::Status ReadConfigFiles(base::Files& files, const std::string& path,
                             const std::string& directory, Draft& draft);

}  // namespace mooring::kubelet
