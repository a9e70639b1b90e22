#include "base/keys/key_ring.h"

#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/fs/memory_files.h"
#include "base/keys/testing/memory_key_store.h"
#include "base/pki/p256.h"
#include "base/thread/testing/latch.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

using testing::HasSubstr;

class KeyRingTest : public testing::Test {
 protected:
  std::shared_ptr<KeyRing> NewProcess(const std::string& key_store = "") {
    return std::make_shared<KeyRing>(files_, RandomKeys(),
                                     KeyStoreConfig{key_store, token_, "/pki"});
  }
  void Store(const std::string& name, const Signer& key) {
    ASSERT_TRUE(ReplaceFile(*files_, "/pki/" + name, key.StoredForm(), 0600).ok());
  }

  const std::shared_ptr<Files> files_ = std::make_shared<MemoryFiles>();
  const std::shared_ptr<sim::MemoryKeyStore> token_ = std::make_shared<sim::MemoryKeyStore>();
  const std::shared_ptr<KeyRing> ring_ = NewProcess();
};

TEST_F(KeyRingTest, AStoredReferenceLoadsWithoutTheTokenAndSignsOnceItIsBound) {
  const std::string text = ring_->Generate().value()->StoredForm();
  token_->absent = true;
  const auto key = LoadKey(text).value();
  EXPECT_EQ(key->StoredForm(), text);
  EXPECT_TRUE(absl::IsFailedPrecondition(key->Sign(kEcdsaP256Sha256, "m").status()));

  const auto bound = NewProcess()->Bind(key);
  EXPECT_TRUE(absl::IsUnavailable(bound->Sign(kEcdsaP256Sha256, "m").status()));
  token_->absent = false;
  EXPECT_TRUE(
      VerifyP256(key->public_key(), Sha256("m"), bound->Sign(kEcdsaP256Sha256, "m").value()));
  token_->Clear();
  EXPECT_TRUE(absl::IsNotFound(bound->Sign(kEcdsaP256Sha256, "m").status()));
}

TEST_F(KeyRingTest, AReferenceThatIsCutShortNeverLoads) {
  const std::string text = ring_->Generate().value()->StoredForm();
  // The last three bytes are the line's end and base64's padding.
  for (size_t size = 0; size < text.size() - 3; ++size)
    EXPECT_FALSE(LoadKey(text.substr(0, size)).ok()) << size;
}

TEST_F(KeyRingTest, OnlyKeysThatNeitherAFileNorTheProcessUsesAreDestroyed) {
  const auto in_memory = ring_->Generate().value();
  Store("a.pem", *ring_->Generate().value());
  Store("b.key.damaged-1", *ring_->Generate().value());
  Store(".c.pem.tmp", *ring_->Generate().value());
  ASSERT_TRUE(ring_->DestroyUnused("/pki").ok());
  EXPECT_EQ(token_->size(), 3);
  EXPECT_TRUE(in_memory->Sign(kEcdsaP256Sha256, "m").ok());

  ASSERT_TRUE(NewProcess("file")->DestroyUnused("/pki").ok());
  EXPECT_EQ(token_->size(), 2);
}

TEST_F(KeyRingTest, AKeyWhoseReferenceNeverArrivedIsDestroyedByTheNextProcess) {
  token_->after_generating = [] { return absl::UnavailableError("the reply was lost"); };
  for (int i = 0; i < 5; ++i) EXPECT_FALSE(ring_->Generate().ok());
  EXPECT_EQ(token_->size(), 1);
  EXPECT_EQ(files_->List("/pki")->size(), 1);

  token_->absent = true;
  EXPECT_FALSE(NewProcess()->DestroyUnused("/pki").ok());
  token_->absent = false;
  EXPECT_TRUE(NewProcess()->DestroyUnused("/pki").ok());
  EXPECT_EQ(token_->size(), 0);
  EXPECT_THAT(*files_->List("/pki"), testing::IsEmpty());
}

TEST_F(KeyRingTest, AnExceptionFromAnEmbeddersStoreIsAnError) {
  token_->after_generating = []() -> absl::Status { throw std::runtime_error("no driver"); };
  EXPECT_THAT(std::string(ring_->Generate().status().message()), HasSubstr("no driver"));
}

TEST_F(KeyRingTest, ACallThatHangsIsVisibleAndOthersGiveUpOnIt) {
  Latch entered;
  Latch release;
  token_->while_signing = [&] {
    entered.Open();
    release.Wait();
  };
  const auto key = ring_->Generate().value();
  std::thread first([&] { EXPECT_TRUE(key->Sign(kEcdsaP256Sha256, "m").ok()); });
  ASSERT_TRUE(entered.Wait());
  EXPECT_TRUE(ring_->stores().OldestCall().has_value());
  EXPECT_THAT(std::string(key->Sign(kEcdsaP256Sha256, "m").status().message()),
              HasSubstr("does not answer"));
  release.Open();
  first.join();
  EXPECT_FALSE(ring_->stores().OldestCall().has_value());
}

TEST_F(KeyRingTest, AKeyIsSoughtWhereItCouldBe) {
  const auto locations = [&](const std::string& configured, const std::string& recorded) {
    return NewProcess(configured)->stores().LocationsFor(recorded);
  };
  using List = std::vector<std::string>;
  EXPECT_EQ(locations("file", "tpm:swtpm:path=/a"), List{"tpm:swtpm:path=/a"});
  EXPECT_EQ(locations("tpm", "tpm:swtpm:path=/a"), List{"tpm"});
  EXPECT_EQ(locations("pkcs11:token=b", "pkcs11:token=a"),
            (List{"pkcs11:token=b", "pkcs11:token=a"}));
}

}  // namespace
}  // namespace mooring::base
