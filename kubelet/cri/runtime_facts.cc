#include "kubelet/cri/runtime_facts.h"

#include <algorithm>
#include <cstdint>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "nodestatus/config/config.h"
#include "re2/re2.h"

namespace mooring::kubelet {

std::string RuntimeProblem(const cri::StatusResponse& status, const std::string& type) {
  const std::string subject = absl::StrCat(
      "container runtime ", type == kNetworkReady ? "network " : "", "not ready: ", type);
  for (const cri::RuntimeCondition& condition : status.status().conditions()) {
    if (condition.type() != type) continue;
    if (condition.status()) return "";
    return absl::StrCat(subject, "=false reason:", condition.reason(),
                        " message:", condition.message());
  }
  return subject + " is not reported";
}

std::string RuntimeVersion(const cri::VersionResponse& version) {
  std::string text = version.runtime_version();
  static const LazyRE2 kSemantic = {R"(\s*v?(\d+\.\d+\.\d+(?:[-+][-+.0-9A-Za-z]+)?)\s*)"};
  static const LazyRE2 kNumbers = {R"(^\s*v?(\d+(?:\.\d+)+))"};
  if (!RE2::FullMatch(version.runtime_version(), *kSemantic, &text))
    RE2::PartialMatch(version.runtime_version(), *kNumbers, &text);
  return absl::StrCat(version.runtime_name(), "://", text);
}

std::vector<RuntimeHandler> RuntimeHandlers(const cri::StatusResponse& status) {
  std::vector<RuntimeHandler> handlers;
  for (const cri::Handler& handler : status.runtime_handlers()) {
    handlers.push_back(
        {.name = handler.name(),
         .recursive_read_only_mounts = handler.features().recursive_read_only_mounts(),
         .user_namespaces = handler.features().user_namespaces()});
  }
  std::sort(handlers.begin(), handlers.end(),
            [](const auto& a, const auto& b) { return a.name < b.name; });
  return handlers;
}

std::vector<Image> NodeImages(const cri::ListImagesResponse& list) {
  std::vector<Image> images;
  for (const cri::StoredImage& stored : list.images()) {
    Image& image = images.emplace_back(Image{.size_bytes = static_cast<int64_t>(stored.size())});
    for (const auto* names : {&stored.repo_digests(), &stored.repo_tags()}) {
      // The names are sorted so that the same images never look like a change.
      const auto first = image.names.insert(image.names.end(), names->begin(), names->end());
      std::sort(first, image.names.end());
    }
    image.names.resize(std::min(image.names.size(), nodestatus::kMaxImageNames));
  }
  std::sort(images.begin(), images.end(), [](const Image& a, const Image& b) {
    return std::tie(b.size_bytes, a.names) < std::tie(a.size_bytes, b.names);
  });
  return images;
}

}  // namespace mooring::kubelet
