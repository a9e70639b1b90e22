#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "mooring/key_store.h"
#include "mooring/log.h"
#include "mooring/status.h"

namespace mooring {

// A certificate with its private key, for a TLS library to use.
struct Identity {
  CertificateInfo certificate;  // Its `chain_pem` begins with the leaf.
  // The private key, which is secret. With a key store, it is what is stored in the key's place.
  std::string key_pem;
  // With a key store, this signs, on any thread and also after the manager has gone. Otherwise it
  // is null. The manager does not destroy a key in the store while a copy of this pointer lives.
  std::shared_ptr<const Key> key;
};

// Keeps one certificate issued through the cluster's CSR API and renewed, for a daemon that wants
// an identity but no Node. The chain and its key are in DIRECTORY/NAME-current.pem.
//
// Every method is safe on any thread, and none throws.
class CertificateManager {
 public:
  struct Options {
    // The kubeconfig of a user who may create, list and watch CSRs. An empty string means the pod's
    // service account. The text "$KUBECONFIG" means the files in that variable, as for kubectl.
    std::string kubeconfig;
    std::string directory;  // Where the files are kept. It is locked against any other manager.
    std::string name = "identity";  // The prefix of the names of the files and the CSRs.

    std::string signer_name;  // The CSR's spec.signerName.
    std::vector<std::string> usages = {"digital signature", "client auth"};  // Its spec.usages.
    std::string common_name;  // The subject's CN, which Kubernetes takes as the user name.
    std::vector<std::string> organizations;  // The subject's O fields, which become groups.
    std::vector<std::string> dns_names;      // The DNS names among the subject alternative names.
    std::vector<std::string> ip_addresses;   // The IP addresses among them.
    // The lifetime to ask for. It is at least 10 minutes, or zero to let the signer choose.
    absl::Duration lifetime;

    // Receives the log. If it is unset, the log goes to stderr in klog's format.
    LogSink log;
    // Called with each certificate once it is stored, on a thread of its own. It may block.
    std::function<void(const CertificateInfo&)> on_certificate;

    // Called like `on_certificate`, just before it, but with the key.
    std::function<void(const Identity&)> on_identity;
    // Makes `kubeconfig` a bootstrap credential. While the manager has a valid certificate, it asks
    // for the next one as that certificate's user. The API server must accept it as a client's.
    bool renew_as_self = false;
    // Keeps the key in memory alone, and needs no `directory`. Each start asks for a new
    // certificate.
    bool in_memory = false;
    // Where new keys are made: "file", "tpm", "tpm:TCTI" or a pkcs11: URI. If empty, it is
    // `custom_key_store`, or else "file". A key store needs a `directory`.
    std::string key_store;
    // A key store of your own. If `key_store` is set too, it only signs with the keys that it has.
    std::shared_ptr<KeyStore> custom_key_store;
  };

  // Fails only for bad options or files, or if the process has no thread or descriptor to spare.
  // Any later trouble shows in Waits().
  static absl::StatusOr<std::unique_ptr<CertificateManager>> Start(Options options);
  // Waits for the callbacks and `log`, so they must not call it. None is called afterwards.
  ~CertificateManager();

  // Waits for a stored certificate that has not expired, that has the names last asked for, and for
  // which the two callbacks have returned. Inside them, it returns the certificate that they were
  // given. DeadlineExceeded says what is missing.
  absl::StatusOr<CertificateInfo> WaitForCertificate(
      absl::Duration timeout = absl::InfiniteDuration()) const;
  // Does the same, and also returns the key.
  absl::StatusOr<Identity> WaitForIdentity(absl::Duration timeout = absl::InfiniteDuration()) const;
  // Replaces the subject alternative names. If the certificate has others, a renewal begins, and
  // until it ends that certificate stays in use. After InvalidArgument nothing has changed.
  absl::Status SetNames(std::vector<std::string> dns_names, std::vector<std::string> ip_addresses);
  // Begins a renewal now.
  void Rotate();
  // Returns what the manager is waiting for, with the root cause first.
  std::vector<Wait> Waits() const;

 private:
  struct State;
  explicit CertificateManager(std::unique_ptr<State> state);
  const std::unique_ptr<State> state_;
};

}  // namespace mooring
