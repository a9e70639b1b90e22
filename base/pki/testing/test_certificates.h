#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "base/pki/keys.h"

// Certificates for tests, among them the kinds that Mooring itself never makes.
namespace mooring::sim {

struct TestCertificate {
  std::string der;
  std::string pem;
  std::shared_ptr<const base::Signer> key;  // StoredForm() gives its PEM.
};

struct TestCertificateSpec {
  std::string common_name;
  // Names and values as in an OpenSSL configuration file, such as {"subjectAltName",
  // "IP:10.0.0.1"},
  // {"nameConstraints", "critical,permitted;IP:10.0.0.0/255.0.0.0"} or {"1.2.3", "DER:05:00"}.
  std::vector<std::pair<std::string, std::string>> extensions;
  absl::Time not_before = absl::FromUnixSeconds(946'684'800);   // The year 2000.
  absl::Time not_after = absl::FromUnixSeconds(4'102'444'800);  // The year 2100.
  // Null makes a new key. Give another certificate's key to renew or cross-sign that certificate.
  std::shared_ptr<const base::Signer> key;
  std::string organization;
  bool sha1 = false;
  bool version_1 = false;
};

// Without an `issuer`, the certificate is self-signed. Both throw if BoringSSL fails.
TestCertificate MakeCertificate(const TestCertificateSpec& spec,
                                const TestCertificate* issuer = nullptr);
// Adds basic constraints that make it a CA.
TestCertificate MakeCa(TestCertificateSpec spec, const TestCertificate* issuer = nullptr);

}  // namespace mooring::sim
