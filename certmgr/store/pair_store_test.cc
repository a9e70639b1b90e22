#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/fs/memory_files.h"
#include "base/pki/testing/seeded_keys.h"
#include "certmgr/store/pair_store.h"
#include "certmgr/store/pending.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::certmgr {
namespace {

std::shared_ptr<const base::KeyPair> Pair(int day) {
  const auto key = sim::KeyFromSeed(absl::StrCat(day));
  const absl::Time start = absl::UnixEpoch() + absl::Hours(24 * day);
  const std::string pem = base::SignCertificate({.names = {.common_name = "n"},
                                                 .public_key = key->public_key(),
                                                 .not_before = start,
                                                 .not_after = start + absl::Hours(1)},
                                                *key, nullptr)
                              .value();
  return base::LoadKeyPair(pem, key->StoredForm()).value();
}

TEST(PairStore, KeepsTheCurrentAndPreviousPairsUnderTheKubeletsNames) {
  const auto files = std::make_shared<base::MemoryFiles>();
  const PairStore store(files, "/pki", kClientPrefix);
  for (int day = 0; day < 3; ++day)
    ASSERT_TRUE(store.Save(*Pair(day), absl::UnixEpoch() + absl::Hours(24 * day)).ok());
  EXPECT_THAT(
      files->List("/pki").value(),
      testing::ElementsAre("kubelet-client-1970-01-02-00-00-00.pem",
                           "kubelet-client-1970-01-03-00-00-00.pem", "kubelet-client-current.pem"));
  EXPECT_EQ(store.Read().current.value().pair->key->public_key(), Pair(2)->key->public_key());
}

TEST(PairStore, SetsDamageAsideWhole) {
  const auto files = std::make_shared<base::MemoryFiles>();
  const PairStore store(files, "/pki", kClientPrefix);
  ASSERT_TRUE(files->Put(store.current_path(), "half a key").ok());
  EXPECT_EQ(store.Read().problems.size(), 1U);
  ASSERT_TRUE(store.Save(*Pair(0), absl::UnixEpoch()).ok());
  EXPECT_EQ(files->Read(store.current_path() + ".damaged-1").value(), "half a key");
}

TEST(Pending, ARefusalOutlastsTheFileWhateverItsText) {
  const Pending stored{sim::KeyFromSeed("k"), 3,
                       Refusal{Refusal::Kind::kFailed, "csr-1", absl::FromUnixSeconds(5),
                               "no\n-----BEGIN EC PRIVATE KEY-----\n"}};
  const Pending loaded = ParsePending(FormatPending(stored)).value();
  EXPECT_EQ(loaded.key->public_key(), stored.key->public_key());
  EXPECT_EQ(loaded.failures, 3);
  EXPECT_EQ(loaded.refusal.value().message, stored.refusal->message);
  EXPECT_EQ(loaded.refusal->time, stored.refusal->time);
}

}  // namespace
}  // namespace mooring::certmgr
