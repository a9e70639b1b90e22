#include <map>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kubelet/cri/runtime_facts.h"

namespace mooring::kubelet {
namespace {

TEST(RuntimeFacts, TheVersionIsSpelledAsByTheKubelet) {
  for (const auto& [given, shown] : std::map<std::string, std::string>{{"v2.1.4", "2.1.4"},
                                                                       {"1.7.2-k3s1", "1.7.2-k3s1"},
                                                                       {"1.6.20~ds1", "1.6.20"},
                                                                       {"dev", "dev"}}) {
    cri::VersionResponse version;
    version.set_runtime_name("r");
    version.set_runtime_version(given);
    EXPECT_EQ(RuntimeVersion(version), "r://" + shown);
  }
}

TEST(RuntimeFacts, ImagesComeLargestFirstWithFiveNamesAtMost) {
  cri::ListImagesResponse list;
  list.add_images()->add_repo_tags("small");
  cri::StoredImage& large = *list.add_images();
  large.set_size(9);
  large.add_repo_digests("z@sha256:1");
  for (const char* tag : {"e", "d", "c", "b", "a"}) large.add_repo_tags(tag);
  EXPECT_THAT(NodeImages(list).at(0).names, testing::ElementsAre("z@sha256:1", "a", "b", "c", "d"));
}

TEST(RuntimeFacts, AMissingConditionDoesNotHold) {
  EXPECT_THAT(RuntimeProblem({}, kNetworkReady), testing::HasSubstr("not reported"));
}

}  // namespace
}  // namespace mooring::kubelet
