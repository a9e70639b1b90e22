#pragma once

#include <string>
#include <vector>

// Certificate requests for tests, among them the kinds that Mooring itself never makes.
namespace mooring::sim {

enum class TestKey { kP256, kP224, kRsa2048, kRsa1024, kEd25519 };

// A new private key of that kind, in PKCS #8.
std::string NewKeyPem(TestKey kind);

struct TestRequest {
  std::string common_name;
  // An IP address, "email:...", "uri:...", "dns:..." or else a DNS name.
  std::vector<std::string> sans;
  std::vector<std::string> organizations = {"system:nodes"};
  std::string organizational_unit;
  TestKey key = TestKey::kP256;
  bool ca = false;
  bool forged = false;  // Signed by another key.

  // Throws if BoringSSL fails.
  std::string Pem() const;
};

}  // namespace mooring::sim
