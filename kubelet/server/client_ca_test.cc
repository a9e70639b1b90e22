#include <memory>
#include <string>

#include "absl/strings/match.h"
#include "base/event/testing/sim_loop.h"
#include "base/fs/testing/sim_disk.h"
#include "base/pki/testing/test_certificates.h"
#include "gtest/gtest.h"
#include "kubelet/server/client_ca.h"

namespace mooring::kubelet {
namespace {

using sim::MakeCa;
using sim::MakeCertificate;
using sim::TestCertificate;

class ClientCaTest : public testing::Test {
 protected:
  void Put(const std::string& pem) {
    disk_->Put("/pki/ca.crt", pem);
    loop_.RunReady();
  }
  bool Accepts(const TestCertificate& leaf) {
    return client_ca_.Verify({leaf.der}, loop_.Now()).ok();
  }

  const TestCertificate ca_ = MakeCa({.common_name = "ca"});
  const TestCertificate client_ = MakeCertificate({.common_name = "u", .organization = "g"}, &ca_);
  sim::SimLoop loop_;
  const std::shared_ptr<sim::SimDisk> disk_ = std::make_shared<sim::SimDisk>(loop_);
  base::Env env_{loop_, disk_, nullptr, {}};
  ClientCa client_ca_;
  const base::Handle following_ = client_ca_.Follow(env_, "/pki/ca.crt");
};

TEST_F(ClientCaTest, AcceptsOnlyNamedClientsOfItsCas) {
  EXPECT_FALSE(Accepts(client_));
  Put(ca_.pem);
  EXPECT_EQ(client_ca_.Verify({client_.der}, loop_.Now()).value(), (base::Names{"u", {"g"}}));
  EXPECT_FALSE(Accepts(MakeCertificate({.common_name = "u"})));
  EXPECT_FALSE(Accepts(MakeCertificate({.organization = "g"}, &ca_)));
  EXPECT_FALSE(Accepts(MakeCertificate(
      {.common_name = "u", .extensions = {{"extendedKeyUsage", "serverAuth"}}}, &ca_)));
  Put(MakeCa({.common_name = "next"}).pem);
  EXPECT_FALSE(Accepts(client_));
}

TEST_F(ClientCaTest, AnUnusableFileIsAWaitAndTheOldCasStay) {
  for (const char* damage : {"", "not PEM"}) {
    Put(ca_.pem);
    EXPECT_TRUE(env_.waits.List().empty());
    Put(damage);
    EXPECT_TRUE(env_.waits.List().empty());
    loop_.RunFor(absl::Seconds(3));
    ASSERT_EQ(env_.waits.List().size(), 1U);
    EXPECT_EQ(env_.waits.List()[0].reason, "ClientCaUnusable");
    EXPECT_TRUE(absl::StrContains(env_.waits.List()[0].remedy, "/pki/ca.crt"));
    EXPECT_TRUE(Accepts(client_));
  }
}

TEST_F(ClientCaTest, AReadThatHangsIsAWaitAndTheOldCasStay) {
  Put(ca_.pem);
  loop_.set_offload_time(absl::Hours(10'000));
  Put(ca_.pem + "\n");
  loop_.RunFor(absl::Seconds(45));
  ASSERT_EQ(env_.waits.List().size(), 1U);
  EXPECT_TRUE(absl::StrContains(env_.waits.List()[0].message, "reading /pki/ca.crt"));
  EXPECT_TRUE(Accepts(client_));
}

TEST_F(ClientCaTest, DatesAreJudgedByTheClustersClock) {
  Put(ca_.pem);
  const auto valid_for_an_hour_from = [&](absl::Time start) {
    return MakeCertificate(
        {.common_name = "u", .not_before = start, .not_after = start + absl::Hours(1)}, &ca_);
  };
  loop_.StepWall(absl::Hours(2));
  env_.cluster_clock.Observe(loop_.TrueNow(), absl::ZeroDuration());
  EXPECT_TRUE(Accepts(valid_for_an_hour_from(loop_.TrueNow() - absl::Minutes(5))));
  EXPECT_FALSE(Accepts(valid_for_an_hour_from(loop_.Now() - absl::Minutes(5))));

  // The clock is set right while the API server is away.
  loop_.StepWall(-absl::Hours(2));
  loop_.RunFor(absl::Seconds(31));
  EXPECT_TRUE(Accepts(valid_for_an_hour_from(loop_.TrueNow() - absl::Minutes(5))));
  EXPECT_FALSE(Accepts(valid_for_an_hour_from(loop_.TrueNow() - absl::Minutes(125))));
}

}  // namespace
}  // namespace mooring::kubelet
