#include "kubelet/csi/plugin_sockets.h"

#include <sys/stat.h>

#include <memory>
#include <vector>

#include "absl/time/time.h"
#include "base/fs/files.h"
#include "base/util/try.h"

namespace mooring::kubelet {
namespace {

absl::Status Search(base::Files& files, const std::string& directory, PluginSockets& found,
                    std::vector<std::string>& unsearched) {
  MOORING_ASSIGN(const std::vector<std::string> names, files.List(directory));
  for (const std::string& name : names) {
    const std::string path = base::JoinPath(directory, name);
    struct stat entry{};
    if (name.front() == '.' || lstat(path.c_str(), &entry) != 0) continue;
    if (S_ISDIR(entry.st_mode)) {
      found.directories.insert(path);
      unsearched.push_back(path);
    } else if (stat(path.c_str(), &entry) == 0 && S_ISSOCK(entry.st_mode)) {
      found.sockets[path] = {entry.st_ino,
                             absl::ToUnixNanos(absl::TimeFromTimespec(entry.st_mtim))};
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PluginSockets> FindPluginSockets(const std::string& registry) {
  const std::shared_ptr<base::Files> files = base::RealFiles();
  MOORING_TRY(files->MakeDirectories(registry, 0750));
  PluginSockets found;
  std::vector<std::string> unsearched;
  MOORING_TRY(Search(*files, registry, found, unsearched));
  while (!unsearched.empty()) {
    const std::string directory = std::move(unsearched.back());
    unsearched.pop_back();
    // One plugin's unreadable directory must not hide the others.
    Search(*files, directory, found, unsearched).IgnoreError();
  }
  return found;
}

}  // namespace mooring::kubelet
