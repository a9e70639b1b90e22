#include "certmgr/approver/client_rules.h"

#include <functional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/pki/testing/seeded_keys.h"
#include "base/pki/testing/test_certificates.h"
#include "base/pki/testing/test_requests.h"
#include "certmgr/approver/objects.h"
#include "certmgr/machine/evidence.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::approver {
namespace {

using testing::HasSubstr;

constexpr int64_t kNow = 1'800'000'000;
constexpr int32_t kLimit = 86'400;

class ClientRules : public testing::Test {
 protected:
  static api::Csr Unsigned(const sim::TestRequest& request = {.common_name = "system:node:edge"}) {
    api::Csr csr;
    csr.mutable_metadata()->set_name("csr-1");
    csr.mutable_metadata()->mutable_creation_timestamp()->set_seconds(kNow);
    api::CsrSpec& spec = *csr.mutable_spec();
    spec.set_signer_name(std::string(kClientSigner));
    spec.set_username("system:bootstrap:abcdef");
    spec.add_usages("digital signature");
    spec.add_usages("client auth");
    spec.set_request(request.Pem());
    return csr;
  }

  static std::string& Annotation(api::Csr& csr) {
    return (*csr.mutable_metadata()->mutable_annotations())[certmgr::kEvidenceAnnotation];
  }

  api::Csr Attested(api::Csr csr = Unsigned(), const std::vector<std::string>& chain = {}) {
    Annotation(csr) =
        certmgr::Evidence::Sign(csr, *key_, chain, absl::FromUnixSeconds(kNow))->Format();
    return csr;
  }

  void List(const std::string& text) {
    machines_ = Machines::Parse({.list_file = "m"}, {text}).value();
  }
  Verdict Judge(const api::Csr& csr) const {
    return JudgeClientCsr(csr, machines_, kLimit).verdict;
  }
  std::string Result(const api::Csr& csr) const {
    const Verdict verdict = Judge(csr);
    return absl::StrCat(DecisionName(verdict.decision), verdict.rule.empty() ? "" : " ",
                        verdict.rule);
  }

  void SetUp() override { List(line_); }

  const std::shared_ptr<const base::Signer> key_ = sim::KeyFromSeed("machine");
  const std::string line_ = certmgr::MachineLine("edge", key_->public_key());
  Machines machines_;
};

TEST_F(ClientRules, AListedMachineIsApprovedWithATokenOrAsItself) {
  api::Csr csr = Attested();
  EXPECT_EQ(Result(csr), "approve");
  csr.mutable_spec()->set_username("system:node:edge");
  EXPECT_EQ(Result(csr), "approve");
  csr.mutable_spec()->set_username("system:node:other");
  EXPECT_EQ(Result(csr), "deny Requester");
}

TEST_F(ClientRules, EvidenceFitsNoOtherCsr) {
  const api::Csr original = Attested();
  const std::vector<std::function<void(api::Csr&)>> changes = {
      [](api::Csr& csr) { csr.mutable_metadata()->set_name("csr-2"); },
      [](api::Csr& csr) { csr.mutable_spec()->set_request(Unsigned().spec().request()); },
      [](api::Csr& csr) { csr.mutable_spec()->set_expiration_seconds(kLimit); },
      [](api::Csr& csr) { csr.mutable_spec()->set_signer_name("example.com/other"); },
      [](api::Csr& csr) { Annotation(csr).replace(3, 10, absl::StrCat(kNow + 1)); },
      [](api::Csr& csr) { Annotation(csr).resize(20); }};
  for (const auto& change : changes) {
    api::Csr csr = original;
    change(csr);
    EXPECT_EQ(Result(csr), "deny Evidence");
  }
}

TEST_F(ClientRules, OldEvidenceDoesNotReviveAKey) {
  api::Csr csr = Attested();
  for (const auto& [age, result] : std::vector<std::pair<int, std::string>>{
           {300, "approve"}, {301, "deny EvidenceTime"}, {-301, "deny EvidenceTime"}}) {
    csr.mutable_metadata()->mutable_creation_timestamp()->set_seconds(kNow + age);
    EXPECT_EQ(Result(csr), result);
  }
}

TEST_F(ClientRules, GoodEvidenceExcusesNoBadRequest) {
  const std::string name = "system:node:edge";
  const std::vector<std::pair<sim::TestRequest, std::string>> cases = {
      {{.common_name = "admin"}, "deny Requester"},
      {{.common_name = "system:node:"}, "deny Requester"},
      {{.common_name = "system:node:other"}, "pending Machine"},
      {{.common_name = name, .sans = {"edge"}}, "deny AlternativeNames"},
      {{.common_name = name, .organizations = {"system:nodes", "system:masters"}},
       "deny Organization"},
      {{.common_name = name, .key = sim::TestKey::kRsa1024}, "deny KeyStrength"},
      {{.common_name = name, .ca = true}, "deny NotCA"},
      {{.common_name = name, .forged = true}, "deny Signature"}};
  for (const auto& [request, result] : cases)
    EXPECT_EQ(Result(Attested(Unsigned(request))), result);
  api::Csr csr = Unsigned();
  csr.mutable_spec()->set_expiration_seconds(kLimit + 1);
  EXPECT_EQ(Result(Attested(csr)), "deny Lifetime");
  csr.mutable_spec()->add_usages("server auth");
  EXPECT_EQ(Result(Attested(csr)), "deny Usages");
}

TEST_F(ClientRules, WhatMayYetBeRightStaysPendingAndNamesTheLine) {
  EXPECT_EQ(Result(Unsigned()), "pending Evidence");
  api::Csr later = Unsigned();
  Annotation(later) = "v2.whatever";
  EXPECT_EQ(Result(later), "pending Evidence");
  for (const std::string& list : {std::string(), certmgr::MachineLine("edge", "another key")}) {
    List(list);
    EXPECT_EQ(Result(Attested()), "pending Machine");
    EXPECT_THAT(Judge(Attested()).message, HasSubstr(line_));
  }
}

TEST_F(ClientRules, AFactorysCaAdmitsOnlyTheKeyAndNameThatItCertified) {
  const sim::TestCertificate root = sim::MakeCa({.common_name = "root"});
  const sim::TestCertificate line = sim::MakeCa({.common_name = "line"}, &root);
  const sim::TestCertificate stranger = sim::MakeCa({.common_name = "line"});
  const auto result = [&](const sim::TestCertificateSpec& spec,
                          const sim::TestCertificate& issuer) {
    return Result(Attested(Unsigned(), {sim::MakeCertificate(spec, &issuer).der, issuer.der}));
  };
  machines_ = Machines::Parse({.ca_file = "ca"}, {root.pem}).value();
  const sim::TestCertificateSpec good{.common_name = "edge", .key = key_};
  EXPECT_EQ(result(good, line), "approve");
  EXPECT_EQ(result(good, stranger), "pending Machine");
  EXPECT_EQ(result({.common_name = "other", .key = key_}, line), "pending Machine");
  EXPECT_EQ(result({.common_name = "edge"}, line), "pending Machine");
  EXPECT_EQ(
      result({.common_name = "edge", .not_after = absl::FromUnixSeconds(kNow - 1), .key = key_},
             line),
      "pending Machine");
  EXPECT_EQ(Result(Attested()), "pending Machine");

  machines_ = Machines::Parse({"m", "ca"}, {std::string("edge: revoked"), root.pem}).value();
  EXPECT_EQ(result(good, line), "pending Machine");
}

TEST_F(ClientRules, TheListIsReadAsPeopleSaveIt) {
  const std::string old = certmgr::MachineLine("edge", "old key");
  for (const std::string& text :
       {"\xef\xbb\xbf# Rack 7\r\n\r\n" + line_ + "  # new\r\n", absl::AsciiStrToUpper(line_),
        absl::StrCat(old, "\n", line_, "\n"),
        absl::StrCat("---\n", old, "\n\xef\xbb\xbf--- # more\n", line_),
        absl::StrCat(line_, "\n", line_, "\n")}) {
    List(text);
    EXPECT_EQ(Result(Attested()), "approve") << text;
  }
  for (const std::string text :
       {"a: revoked\nedge: sha256:12", "a: revoked\nedge:", "a: revoked\ne dge: revoked"}) {
    EXPECT_THAT(std::string(Machines::Parse({.list_file = "m"}, {text}).status().message()),
                HasSubstr("m:2"));
  }
}

}  // namespace
}  // namespace mooring::approver
