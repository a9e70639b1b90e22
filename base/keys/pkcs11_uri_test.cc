#include "base/keys/pkcs11_uri.h"

#include <string>
#include <utility>
#include <vector>

#include "base/keys/key_stores.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Pkcs11Uri, ReadsWhatP11toolPrintsWithAQueryAdded) {
  for (const std::string pin : {"/etc/a%20pin", "file:/etc/a%20pin", "file:///etc/a%20pin"}) {
    const auto uri = Pkcs11Uri::Parse(
        "pkcs11:model=SoftHSM%20v2;serial=01;token=my%3Bnode?module-path=/m.so&pin-source=" + pin);
    ASSERT_TRUE(uri.ok()) << uri.status();
    EXPECT_EQ(uri->module_path, "/m.so");
    EXPECT_EQ(uri->pin_file, "/etc/a pin");
    EXPECT_THAT(uri->wanted, testing::ElementsAre(testing::Pair("model", "SoftHSM v2"),
                                                  testing::Pair("serial", "01"),
                                                  testing::Pair("token", "my;node")));
  }
}

TEST(KeyStoreFlag, ErrorsNameTheCauseAndNeverAPin) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"pkcs11:token=a?module-path=/m.so&pin-value=4711", "pin-source"},
      {"pkcs11:token=a?module-path=/m.so&pin-source=4711", "absolute path"},
      {"pkcs11:token=a?module-path=/m.so&pin=4711", "\"pin\" is not supported"},
      {"pkcs11:token=a;4711?module-path=/m.so", "NAME=VALUE"},
      {"pkcs11:token=a;token=b?module-path=/m.so", "twice"},
      {"pkcs11:object=k?module-path=/m.so", "names a token"},
      {"pkcs11:token=a?module-name=softhsm2", "module-path"},
      {"pkcs11:token=a", "module-path"},
      {"pkcs12:?pin-value=4711", "must be file, tpm"},
      {"custom", "must be file, tpm"},
      {"tpm:/dev/tpm0", "tpm:device:"}};
  for (const auto& [value, cause] : cases) {
    EXPECT_THAT(std::string(CheckKeyStore(value).message()),
                testing::AllOf(HasSubstr(cause), Not(HasSubstr("4711"))));
  }
}

}  // namespace
}  // namespace mooring::base
