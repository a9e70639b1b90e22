#include "base/util/heap_optional.h"

#include <string>

#include "gtest/gtest.h"

namespace mooring::base {
namespace {

using Text = HeapOptional<std::string>;

TEST(HeapOptional, ACopyKeepsTheValueAndEqualsTheOriginal) {
  Text original(std::string("a"));
  const Text copy = original;
  EXPECT_EQ(copy, original);
  original = std::string("b");
  EXPECT_EQ(*copy, "a");
  EXPECT_NE(copy, original);
  original = {};
  EXPECT_NE(copy, original);
  EXPECT_EQ(original, Text());
  EXPECT_EQ(original.optional(), std::nullopt);
}

}  // namespace
}  // namespace mooring::base
