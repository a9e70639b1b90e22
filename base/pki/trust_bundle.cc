#include "base/pki/trust_bundle.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/pki/chain_certificate.h"
#include "base/pki/name_rules.h"
#include "base/pki/pem.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "openssl/err.h"

namespace mooring::base {
namespace {

// Go has the same limits.
constexpr int kMaxSignatureChecks = 100;
constexpr size_t kMaxNameComparisons = 250'000;
constexpr int kMaxRsaBits = 8192;
// A chain of up to this many certificates is cheap to search as it is, which gives better errors.
constexpr size_t kShortChain = 3;

// Where distributions keep their roots. Only the first file that exists counts.
constexpr char kSystemFiles[] =
    "/etc/ssl/certs/ca-certificates.crt:/etc/pki/tls/certs/ca-bundle.crt:/etc/ssl/ca-bundle.pem:"
    "/etc/pki/tls/cacert.pem:/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem:/etc/ssl/cert.pem";
constexpr char kSystemDirectories[] = "/etc/ssl/certs:/etc/pki/tls/certs";

using Certificates = std::vector<std::shared_ptr<const ChainCertificate>>;

bool Contains(const Certificates& certificates, absl::string_view der) {
  return std::ranges::any_of(certificates, [&](const auto& one) { return one->der == der; });
}

std::vector<std::string> SearchPath(const char* variable, const char* fallback) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): nothing sets it.
  return absl::StrSplit(value != nullptr && *value != '\0' ? value : fallback, ':');
}

absl::Status Distrust(const ChainCertificate& certificate, absl::string_view fault) {
  return absl::PermissionDeniedError(absl::StrCat(certificate.subject_text, " ", fault));
}

absl::Status CheckDates(const ChainCertificate& certificate, absl::Time now) {
  const bool early = now < certificate.not_before;
  if (!early && now <= certificate.not_after) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat(certificate.subject_text, early ? " is not valid before " : " expired at ",
                   Rfc3339(early ? certificate.not_before : certificate.not_after)));
}

bool HasWeakSignature(const ChainCertificate& certificate) {
  int digest = NID_undef;
  OBJ_find_sigid_algs(X509_get_signature_nid(certificate.x509.get()), &digest, nullptr);
  return digest == NID_sha1 || digest == NID_md5 || digest == NID_md4;
}

bool Signed(const ChainCertificate& issuer, const ChainCertificate& child) {
  return issuer.key && X509_verify(child.x509.get(), issuer.key.get()) == 1;
}

// Keeps the leaf, and the certificates that descend from an anchor. This loses no valid path, and
// uses only keys that a trusted CA has signed, so a stranger cannot choose keys that are slow.
Certificates WithoutUnrelated(const Certificates& anchors, const Certificates& sent) {
  Certificates kept = {sent.front()};
  Certificates issuers = anchors;
  Certificates rest(sent.begin() + 1, sent.end());
  int checks = 0;
  for (size_t i = 0; i < issuers.size(); ++i) {
    const std::shared_ptr<const ChainCertificate> issuer = issuers[i];
    for (auto child = rest.begin(); child != rest.end() && checks < kMaxSignatureChecks;) {
      const bool possible = (*child)->is_ca && (*child)->issuer == issuer->subject;
      if (possible) ++checks;
      if (possible && Signed(*issuer, **child)) {
        kept.push_back(*child);
        issuers.push_back(*child);
        child = rest.erase(child);
      } else {
        ++child;
      }
    }
  }
  return kept;
}

// A depth-first search for one valid path from a leaf to a trust anchor.
class PathSearch {
 public:
  enum class Dates { kCheck, kIgnore };

  PathSearch(const Certificates& anchors, const Certificates& sent, const VerifyOptions& options,
             Dates dates)
      : anchors_(anchors), sent_(sent), options_(options), dates_(dates) {}

  absl::Status Run() {
    const ChainCertificate& leaf = *sent_.front();
    MOORING_TRY(CheckAlone(leaf));
    path_ = {&leaf};
    return Contains(anchors_, leaf.der) ? absl::OkStatus() : Extend();
  }

  // After a success, this is the path that was found, leaf first.
  const std::vector<const ChainCertificate*>& path() const { return path_; }

 private:
  struct Candidate {
    const ChainCertificate* certificate;
    bool is_anchor;
  };

  // Tries each possible issuer of the last certificate on the path. The depth is bounded by
  // kMaxSignatureChecks.
  absl::Status Extend() {  // NOLINT(misc-no-recursion)
    const ChainCertificate& child = *path_.back();
    if (HasWeakSignature(child)) return Distrust(child, "is signed with SHA-1 or MD5");
    absl::Status first_fault;
    for (const auto& [issuer, is_anchor] : Candidates(child)) {
      if (++signature_checks_ > kMaxSignatureChecks)
        return absl::PermissionDeniedError("the chain has too many possible paths");
      if (!Signed(*issuer, child)) continue;
      absl::Status status = CheckAsIssuer(*issuer, is_anchor);
      if (status.ok()) {
        path_.push_back(issuer);
        if (!is_anchor) status = Extend();
        if (status.ok()) return status;
        path_.pop_back();
      }
      first_fault.Update(status);
    }
    MOORING_TRY(first_fault);
    return Distrust(child, "is signed by an unknown authority, " + child.issuer_text);
  }

  // Those with the right key identifier come first, and among those the anchors.
  std::vector<Candidate> Candidates(const ChainCertificate& child) const {
    std::vector<Candidate> candidates;
    std::vector<Candidate> less_likely;
    for (const Certificates* source : {&anchors_, &sent_}) {
      for (const auto& certificate : *source) {
        if (certificate->subject != child.issuer || IsOnPath(*certificate)) continue;
        auto& list = certificate->key_id == child.issuer_key_id ? candidates : less_likely;
        list.push_back({certificate.get(), source == &anchors_});
      }
    }
    candidates.insert(candidates.end(), less_likely.begin(), less_likely.end());
    return candidates;
  }

  // Compares identities and not bytes, since CAs that have signed each other would form a loop.
  bool IsOnPath(const ChainCertificate& candidate) const {
    return std::ranges::any_of(path_, [&](const ChainCertificate* one) {
      return one->subject == candidate.subject && one->public_key == candidate.public_key &&
             one->alternative_names == candidate.alternative_names;
    });
  }

  absl::Status CheckAlone(const ChainCertificate& certificate) const {
    if (!certificate.unhandled_critical_extension.empty()) {
      return Distrust(certificate, "has a critical extension that is not supported: " +
                                       certificate.unhandled_critical_extension);
    }
    if (options_.usage == CertificateUsage::kServer && !certificate.allows_server_auth)
      return Distrust(certificate, "has extended key usages without server authentication");
    if (options_.usage == CertificateUsage::kClient && !certificate.allows_client_auth)
      return Distrust(certificate, "has extended key usages without client authentication");
    return dates_ == Dates::kCheck ? CheckDates(certificate, options_.now) : absl::OkStatus();
  }

  absl::Status CheckAsIssuer(const ChainCertificate& issuer, bool is_anchor) {
    if (!issuer.is_ca && !(is_anchor && issuer.predates_extensions))
      return Distrust(issuer, "has signed a certificate but is not a CA");
    if (!issuer.may_sign_certificates)
      return Distrust(issuer, "has key usages without certificate signing");
    if (issuer.max_intermediates && std::ssize(path_) - 1 > *issuer.max_intermediates)
      return Distrust(issuer, "has more intermediates below it than its path length allows");
    MOORING_TRY(CheckAlone(issuer));
    return issuer.constraints.size() == 0 ? absl::OkStatus() : CheckNamesBelow(issuer);
  }

  // Constraints apply to every name on the path, and not only to the one that the caller wants.
  absl::Status CheckNamesBelow(const ChainCertificate& issuer) {
    for (const ChainCertificate* below : path_) {
      for (const GeneralName& name : below->alternative_names) {
        name_comparisons_ += issuer.constraints.size();
        if (name_comparisons_ > kMaxNameComparisons)
          return Distrust(issuer, "has too many name constraints to check");
        const absl::Status status = CheckConstraints(issuer.constraints, name);
        if (!status.ok())
          return Distrust(issuer, absl::StrCat("has name constraints that ", status.message()));
      }
    }
    return absl::OkStatus();
  }

  const Certificates& anchors_;
  const Certificates& sent_;
  const VerifyOptions& options_;
  const Dates dates_;
  std::vector<const ChainCertificate*> path_;
  int signature_checks_ = 0;
  size_t name_comparisons_ = 0;
};

absl::StatusOr<Certificates> ParseSentChain(const std::vector<std::string>& chain) {
  if (chain.empty()) return absl::PermissionDeniedError("there is no certificate");
  Certificates sent;
  for (const std::string& der : chain) {
    const auto certificate = ChainCertificate::Parse(der);
    if (!certificate.ok()) {
      return absl::PermissionDeniedError(absl::StrCat(
          "certificate ", sent.size() + 1, " of the chain: ", certificate.status().message()));
    }
    const EVP_PKEY* key = (*certificate)->key.get();
    if (key != nullptr && EVP_PKEY_bits(key) > kMaxRsaBits)
      return Distrust(**certificate, absl::StrCat("has a key of over ", kMaxRsaBits, " bits"));
    sent.push_back(*certificate);
  }
  return sent;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const TrustBundle>> TrustBundle::Parse(absl::string_view pem) {
  const auto bundle = std::make_shared<TrustBundle>();
  const absl::Status skipped = bundle->Add(pem);
  if (!bundle->anchors_.empty()) return bundle;
  MOORING_TRY(skipped);
  return absl::InvalidArgumentError("there is no certificate in PEM form");
}

absl::StatusOr<std::shared_ptr<const TrustBundle>> TrustBundle::System(Files& files) {
  const auto bundle = std::make_shared<TrustBundle>();
  const auto add_file = [&](const std::string& path) {
    const absl::StatusOr<std::string> pem = files.Read(path);
    if (pem.ok()) bundle->Add(*pem).IgnoreError();
    return pem.ok();
  };
  for (const std::string& path : SearchPath("SSL_CERT_FILE", kSystemFiles)) {
    if (add_file(path)) break;
  }
  for (const std::string& directory : SearchPath("SSL_CERT_DIR", kSystemDirectories)) {
    for (const std::string& name : files.List(directory).value_or(std::vector<std::string>()))
      add_file(JoinPath(directory, name));
  }
  if (!bundle->anchors_.empty()) return bundle;
  return absl::NotFoundError(
      "no CA is configured and the system has no root certificates; install ca-certificates, or "
      "set SSL_CERT_FILE");
}

absl::Status TrustBundle::Add(absl::string_view pem) {
  const absl::Cleanup clear_errors = ERR_clear_error;
  absl::Status skipped;
  int position = 0;
  for (const PemBlock& block : DecodePem(pem)) {
    if (block.label != "CERTIFICATE") continue;
    ++position;
    const std::string der = block.der.value_or("");
    if (Contains(anchors_, der)) continue;
    if (const auto anchor = ChainCertificate::Parse(der); anchor.ok()) {
      anchors_.push_back(*anchor);
    } else {
      skipped.Update(Within(absl::StrCat("certificate ", position), anchor.status()));
    }
  }
  return skipped;
}

absl::Status TrustBundle::Verify(const std::vector<std::string>& chain,
                                 const VerifyOptions& options) const {
  const absl::Cleanup clear_errors = ERR_clear_error;
  MOORING_ASSIGN(Certificates sent, ParseSentChain(chain));
  if (sent.size() > kShortChain) sent = WithoutUnrelated(anchors_, sent);
  // The first search ignores dates, so that a date is blamed only when nothing else is wrong. If
  // the path that it finds is out of date, a second search looks for one that is not.
  PathSearch undated(anchors_, sent, options, PathSearch::Dates::kIgnore);
  MOORING_TRY(undated.Run());
  if (!options.name.empty()) MOORING_TRY(CheckHost(sent.front()->alternative_names, options.name));
  absl::Status dates;
  for (const ChainCertificate* certificate : undated.path())
    dates.Update(CheckDates(*certificate, options.now));
  if (dates.ok() || PathSearch(anchors_, sent, options, PathSearch::Dates::kCheck).Run().ok())
    return absl::OkStatus();
  return dates;
}

}  // namespace mooring::base
