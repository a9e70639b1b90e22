#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nodestatus/config/resources.h"

namespace mooring::nodestatus {
namespace {

kube::Quantity Amount(const char* text) { return kube::Quantity::Parse(text).value(); }

TEST(Reservations, AllocatableIsCapacityMinusWhatIsReserved) {
  const struct {
    const char* situation;
    Reservations::Settings settings;
    const char* expected;  // CPUs, memory and storage.
  } cases[] = {
      {"only huge pages", {}, "4 7Gi 1000"},
      {"both reservations add up",
       {.kube_reserved = {{"cpu", "100m"}, {"memory", "1Gi"}},
        .system_reserved = {{"cpu", "1"}, {"ephemeral-storage", "1"}, {"pid", "100"}}},
       "2900m 6Gi 999"},
      {"a fraction of a millicore",
       {.kube_reserved = {{"cpu", "70m"}}, .system_reserved = {{"cpu", "0.0305"}}},
       "3900m 7Gi 1000"},
      {"a CPU list replaces reserved CPU",
       {.kube_reserved = {{"cpu", "100m"}}, .reserved_system_cpus = "0-1,1,3"},
       "1 7Gi 1000"},
      {"more is reserved than exists", {.kube_reserved = {{"memory", "9Gi"}}}, "4 0 1000"},
      {"thresholds",
       {.eviction_hard = {{"memory.available", "1Gi"}, {"nodefs.available", "10%"}}},
       "4 6Gi 900"},
      {"100% turns a threshold off",
       {.eviction_hard = {{"nodefs.available", "100%"}}},
       "4 7Gi 1000"},
      {"imagefs does not count", {.eviction_hard = {{"imagefs.available", "15%"}}}, "4 7Gi 1000"},
      {"thresholds are ignored on request",
       {.eviction_hard = {{"memory.available", "1Gi"}}, .allocatable_ignores_eviction = true},
       "4 7Gi 1000"},
  };
  for (const auto& row : cases) {
    Resources left = Reservations::Parse(row.settings)
                         .value()
                         .Allocatable({{"cpu", Amount("4")},
                                       {"memory", Amount("8Gi")},
                                       {"hugepages-2Mi", Amount("1Gi")},
                                       {"ephemeral-storage", Amount("1000")}});
    EXPECT_EQ(absl::StrCat(left["cpu"].ToString(), " ", left["memory"].ToString(), " ",
                           left["ephemeral-storage"].units()),
              row.expected)
        << row.situation;
    EXPECT_EQ(left["hugepages-2Mi"], Amount("1Gi")) << row.situation;
  }
}

TEST(Reservations, APercentageRoundsAsTheKubeletsFloatDoes) {
  const auto parsed = Reservations::Parse({.eviction_hard = {{"nodefs.available", "10%"}}});
  EXPECT_EQ(parsed->Threshold("nodefs.available", 100'000'000'000), 10'000'000'149);
}

TEST(Reservations, AnErrorNamesTheSetting) {
  const struct {
    Reservations::Settings settings;
    const char* named;
  } cases[] = {
      {{.kube_reserved = {{"gpu", "1"}}}, "--kube-reserved"},
      {{.system_reserved = {{"cpu", "-1"}}}, "--system-reserved"},
      {{.reserved_system_cpus = "3-1"}, "--reserved-cpus"},
      {{.eviction_hard = {{"memory.free", "1"}}}, "memory.free"},
      {{.eviction_hard = {{"memory.available", "101%"}}}, "--eviction-hard"},
  };
  for (const auto& row : cases) {
    EXPECT_THAT(std::string(Reservations::Parse(row.settings).status().message()),
                testing::HasSubstr(row.named));
  }
}

}  // namespace
}  // namespace mooring::nodestatus
