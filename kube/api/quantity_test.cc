#include <map>
#include <string>

#include "gtest/gtest.h"
#include "kube/api/quantity.h"

namespace mooring::kube {
namespace {

TEST(Quantity, HasTheApiServersCanonicalForm) {
  for (const auto& [text, canonical] : std::map<std::string, std::string>{{"1.5", "1500m"},
                                                                          {"1.5Gi", "1536Mi"},
                                                                          {"1000", "1k"},
                                                                          {"1024Ki", "1Mi"},
                                                                          {"0.0001", "1m"},
                                                                          {"12e3", "12e3"},
                                                                          {"+0Gi", "0"}}) {
    EXPECT_EQ(Quantity::Parse(text).value().ToString(), canonical);
  }
}

TEST(Quantity, RefusesWhatIsNoneOrTooLarge) {
  for (const char* text : {"", "1GB", "1 Gi", "Gi", "1..2", "8Ei", "1e999999999999"})
    EXPECT_FALSE(Quantity::Parse(text).ok()) << text;
}

TEST(Quantity, SubtractsDownToZero) {
  EXPECT_EQ(Quantity(2).SaturatingSub(*Quantity::Parse("250m")).ToString(), "1750m");
  EXPECT_EQ(Quantity(2).SaturatingSub(Quantity(3)), Quantity(0));
}

}  // namespace
}  // namespace mooring::kube
