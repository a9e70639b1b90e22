// Builds outside projects with GCC against the SDK alone.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "e2e/harness/node.h"
#include "e2e/ship/shell.h"
#include "gmock/gmock.h"

namespace mooring::e2e {
namespace {

class Sdk : public testing::Test {
 protected:
  Sdk() {
    Shell(directory_, absl::StrCat("mkdir sdk; tar -xzf ", DataPath("mooring-sdk.tar.gz"),
                                   " -C sdk --strip-components=1"));
  }
  std::vector<std::string> Lines(const std::string& script) const {
    return absl::StrSplit(Shell(directory_, script), '\n', absl::SkipEmpty());
  }

  const std::string directory_ = Must(cluster::NewDirectory("sdk"));
};

TEST_F(Sdk, ACMakeProjectThatAlsoCallsOpenSslJoinsANode) {
  Shell(directory_,
        absl::StrCat("cp ", DataPath("tools/outside"), "/{CMakeLists.txt,beside_openssl.cc} ",
                     DataPath("examples/minimal_node.cc"), R"( .
      CXX=g++ cmake -B build -DCMAKE_PREFIX_PATH="$PWD/sdk" && cmake --build build)"));
  Node node("cmake");
  node.Start({directory_ + "/build/node"});
  node.AwaitServing();
  EXPECT_TRUE(node.Logged("OpenSSL 3"));
}

TEST_F(Sdk, EveryHeaderCompilesAndAProgramLinksThroughPkgConfig) {
  Shell(directory_,
        absl::StrCat(R"(printf '#include <%s>\n' $(cd sdk/include && ls mooring/*.h) >all.cc
      export PKG_CONFIG_PATH=sdk/lib/pkgconfig
      g++ -std=c++20 -Wall -Werror all.cc )",
                     DataPath("examples/minimal_node.cc"),
                     " $(pkg-config --cflags --libs mooring) -Wl,-rpath,$PWD/sdk/lib"));
  EXPECT_THAT(Lines("ldd a.out"),
              testing::Contains(testing::ContainsRegex("libmooring.so.[0-9.]+ => /")));
}

TEST_F(Sdk, ExportsOnlyItsApiAndNeedsOnlyAbseil) {
  const auto symbols = Lines("nm -DC --defined-only --format=just-symbols sdk/lib/libmooring.so");
  EXPECT_THAT(symbols,
              testing::Each(testing::MatchesRegex("mooring::(kubelet::|approver::)?[A-Z].*")));
  for (const std::string name : {"Agent::Create(", "CertificateManager::Start(", "Policy::Judge(",
                                 "FakeAgent::", "PortGate::", "ListPods(", "Relay(",
                                 "OptionsFromFlags(", "HttpRequest::Header(", "ParseInventory("}) {
    EXPECT_THAT(symbols, testing::Contains(testing::HasSubstr(name)));
  }
  EXPECT_THAT(Lines("readelf -d sdk/lib/libmooring.so | sed -n 's/.*Shared library: .//p'"),
              testing::Each(
                  testing::MatchesRegex("(libabsl_|libstdc|libgcc_s|libm\\.|libc\\.|ld-linux).*")));
}

}  // namespace
}  // namespace mooring::e2e
