#include "e2e/harness/csrs.h"

#include <algorithm>
#include <set>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "base/thread/mutex.h"
#include "tools/cluster/authority.h"

namespace mooring::e2e {
namespace {

std::string Decoded(const Json& field) {
  std::string bytes;
  absl::Base64Unescape(field.str(), &bytes);
  return bytes;
}

Csr ToCsr(const Json& object) {
  return {.name = object["metadata"]["name"].str(),
          .object = object,
          .request = base::ParseCertificateRequest(Decoded(object["spec"]["request"]))
                         .value_or(base::CertificateRequest()),
          .certificate = Decoded(object["status"]["certificate"])};
}

std::string BySigner(const std::string& signer) {
  return absl::StrCat(kCsrs, "?fieldSelector=spec.signerName=", signer);
}

absl::Status SetCondition(const Csr& csr, const std::string& type, const std::string& reason,
                          const std::string& message) {
  constexpr char kPatch[] = R"({"status": {"conditions":
      [{"type": "$0", "status": "True", "reason": $1, "message": $2}]}})";
  return TheCluster()
      .Call("PATCH", absl::StrCat(kCsrs, "/", csr.name, "/approval"),
            absl::Substitute(kPatch, type, Json::Quote(reason), Json::Quote(message)))
      .status();
}

// Watches serving CSRs for as long as the program runs.
class ServingApprover {
 public:
  ServingApprover() {
    std::thread([this] {
      while (true) Watch();
    }).detach();
  }

  void Set(const std::string& node, bool on) {
    const base::MutexLock lock(mutex_);
    subjects_.erase("system:node:" + node);
    if (on) subjects_.insert("system:node:" + node);
  }

  void Consider(const Csr& csr) {
    const base::MutexLock lock(mutex_);
    if (!csr.pending() || !subjects_.contains(csr.request.names.common_name)) return;
    // It may be gone, or the API server down, in which case the next watch brings it again.
    SetCondition(csr, "Approved", "Test", "").IgnoreError();
  }

 private:
  void Watch() {
    const auto on_line = [this](const std::string& line) {
      const Json event = Json::Parse(line);
      if (event["type"].str() == "ADDED") Consider(ToCsr(event["object"]));
      return true;
    };
    TheCluster().admin().Send({.path = BySigner(kServingSigner) + "&watch=true",
                               .timeout = absl::Hours(1),
                               .on_line = on_line});
    absl::SleepFor(absl::Milliseconds(200));
  }

  base::Mutex mutex_;
  std::set<std::string> subjects_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::string NewCsr::ToJson() const {
  return absl::Substitute(
      R"({"metadata":{$0},"spec":{"signerName":"$1","request":"$2","usages":["$3"]$4}})",
      name.empty() ? R"("generateName":"test-")" : R"("name":)" + Json::Quote(name), signer,
      absl::Base64Escape(request), absl::StrJoin(usages, R"(",")"),
      expiration_seconds == 0 ? "" : absl::StrCat(R"(,"expirationSeconds":)", expiration_seconds));
}

bool Csr::Has(const std::string& condition) const {
  return static_cast<bool>(object["status"]["conditions"].Find("type", condition));
}

std::vector<Csr> Csrs(const std::string& node, const std::string& signer) {
  std::vector<Csr> found;
  for (const Json& object : Get(BySigner(signer))["items"].items()) {
    Csr csr = ToCsr(object);
    if (csr.request.names.common_name == "system:node:" + node) found.push_back(std::move(csr));
  }
  std::ranges::sort(found, {}, [](const Csr& csr) {
    const Json metadata = csr.object["metadata"];
    return std::pair(metadata["creationTimestamp"].str(),
                     std::stoll(metadata["resourceVersion"].str()));
  });
  return found;
}

Csr AwaitPendingCsr(const std::string& node, const std::string& signer) {
  Csr newest;
  Await(absl::StrCat("a pending CSR from ", node, " to ", signer), [&] {
    for (const Csr& csr : Csrs(node, signer)) {
      if (csr.pending()) newest = csr;
    }
    return !newest.name.empty();
  });
  return newest;
}

void Approve(const Csr& csr) { Must(SetCondition(csr, "Approved", "Test", "")); }

void Deny(const Csr& csr, const std::string& reason, const std::string& message) {
  Must(SetCondition(csr, "Denied", reason, message));
}

void Fail(const Csr& csr, const std::string& reason, const std::string& message) {
  Must(SetCondition(csr, "Failed", reason, message));
}

std::string Sign(const Csr& csr, const std::function<void(base::CertificateSpec&)>& edit) {
  const std::string usages = csr.object["spec"]["usages"].Dump();
  base::CertificateSpec spec{.names = csr.request.names,
                             .public_key = csr.request.public_key,
                             .not_before = absl::Now() - absl::Minutes(5),
                             .not_after = absl::Now() + absl::Hours(24),
                             .client_auth = absl::StrContains(usages, "client auth"),
                             .server_auth = absl::StrContains(usages, "server auth")};
  if (edit) edit(spec);
  std::string certificate = Must(TheCluster().authority().Sign(spec));
  Answer(csr, certificate);
  return certificate;
}

void Answer(const Csr& csr, const std::string& certificate) {
  // The real signer skips a CSR that has its certificate before it is approved.
  Patch(absl::StrCat(kCsrs, "/", csr.name, "/status"),
        absl::Substitute(R"({"status": {"certificate": "$0"}})", absl::Base64Escape(certificate)));
  Approve(csr);
}

void AutoApproveServing(const std::string& node, bool on) {
  TheCluster();  // Fails here, and not on the approver's thread.
  static auto* const kApprover = new ServingApprover;
  kApprover->Set(node, on);
  if (!on) return;
  for (const Csr& csr : Csrs(node, kServingSigner)) kApprover->Consider(csr);
}

}  // namespace mooring::e2e
