#include <string>

#include "base/pki/testing/seeded_keys.h"
#include "certmgr/csr/csr.h"
#include "certmgr/testing/pairs.h"
#include "gtest/gtest.h"

namespace mooring::certmgr {
namespace {

CsrTemplate Serving(const std::string& key, std::vector<std::string> dns_names) {
  base::Names names = NodeNames("n");
  names.dns_names = std::move(dns_names);
  return {ServingPurpose(), names, sim::KeyFromSeed(key)};
}

TEST(CsrTemplate, ItsNameDependsOnTheKeyAndTheNamesButNotTheirOrder) {
  const CsrTemplate request = Serving("key", {"a", "b"});
  EXPECT_EQ(request.Name(), Serving("key", {"b", "a"}).Name());
  EXPECT_TRUE(request.Matches(Serving("key", {"b", "a"}).ToCsr().value()));
  for (const CsrTemplate& other :
       {Serving("other", {"a", "b"}), Serving("key", {"ab"}), Serving("key", {"a", "b", "c"})}) {
    EXPECT_NE(request.Name(), other.Name());
    EXPECT_FALSE(request.Matches(other.ToCsr().value()));
  }
}

TEST(CsrTemplate, AcceptsOnlyACertificateForItsKeyWithAllItsNames) {
  const auto accepts = [](const std::string& key, const std::vector<std::string>& dns_names) {
    const auto issued = sim::TestPair{.key = key, .names = Serving(key, dns_names).names}.Make();
    return Serving("key", {"a"}).Accept(base::ToPem(issued->chain)).ok();
  };
  EXPECT_TRUE(accepts("key", {"A", "added-by-the-signer"}));
  EXPECT_FALSE(accepts("other", {"a"}));
  EXPECT_FALSE(accepts("key", {"b"}));
}

}  // namespace
}  // namespace mooring::certmgr
