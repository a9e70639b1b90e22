#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/fs/absolute_path.h"
#include "base/fs/directory_lock.h"
#include "base/fs/files.h"
#include "base/keys/key_ring.h"
#include "base/pki/x509.h"
#include "base/thread/run_with_limit.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "certmgr/machine/evidence.h"
#include "certmgr/machine/machine_key.h"
#include "kubelet/cli/command.h"
#include "kubelet/cli/commands.h"
#include "kubelet/config/complete.h"
#include "mooring/options.h"
#include "nodestatus/config/checks.h"

namespace mooring::cli {
namespace {

using MachineKey = std::shared_ptr<const base::Signer>;

constexpr absl::Duration kLimit = absl::Seconds(20);

struct EnrollFlags {
  std::string root_dir = kubelet::Options().root_dir;
  std::string node_name;
  std::string key_store;
  std::string certificate;
  bool csr = false;
  bool replace = false;
};

class Enrollment {
 public:
  explicit Enrollment(const EnrollFlags& flags)
      : flags_(flags),
        paths_(certmgr::MachineFiles::DirectoryUnder(base::AbsolutePath(flags.root_dir))),
        keys_(std::make_shared<base::KeyRing>(
            files_, base::RandomKeys(),
            base::KeyStoreConfig{.key_store = flags.key_store, .directory = paths_.directory})) {}

  // Returns what to print.
  absl::StatusOr<std::string> Run() {
    MOORING_ASSIGN(const base::Descriptor lock, base::LockDirectory(paths_.directory, 0755));
    MOORING_ASSIGN(const MachineKey key, FindOrMakeKey());
    if (!flags_.certificate.empty()) MOORING_TRY(StoreCertificate(*key));
    if (flags_.csr) return base::MakeCertificateRequest({.common_name = flags_.node_name}, *key);
    return certmgr::MachineLine(flags_.node_name, key->public_key()) + "\n";
  }

 private:
  absl::StatusOr<MachineKey> FindOrMakeKey() {
    const absl::StatusOr<std::string> text = files_->Read(paths_.key);
    if (absl::IsNotFound(text.status()) && flags_.certificate.empty())
      return MakeKey(keys_->location());
    if (!text.ok()) return base::Within("there is no machine key under --root-dir", text.status());
    const absl::StatusOr<MachineKey> stored = certmgr::ParseMachineKey(*text);
    if (!stored.ok() && flags_.replace) return MakeKey(keys_->location());
    if (!stored.ok())
      return base::Within(paths_.key + " does not load; --replace makes a new key",
                          stored.status());

    const std::string recorded = base::KeyRing::LocationOf(**stored);
    const std::string location = keys_->stores().LocationsFor(recorded).front();
    const std::string wanted = flags_.key_store.empty() ? location : flags_.key_store;
    if (flags_.replace) return MakeKey(wanted);
    if (location != wanted) {
      return absl::FailedPreconditionError(
          absl::StrCat("this machine's key is in the key store ", recorded, ", not ", wanted,
                       "; --replace makes a new key there, which the approver must then be given"));
    }
    // A line for a key that cannot sign would be of no use.
    const MachineKey key = keys_->Bind(*stored);
    const absl::Status signs = certmgr::TrySigning(*key);
    if (signs.ok()) return key;
    if (!absl::IsNotFound(signs)) return signs;
    Fail(base::Within("the machine key is lost, so the line or request is for another key", signs));
    return certmgr::ReplaceLostMachineKey(*files_, *keys_, location, paths_);
  }

  absl::StatusOr<MachineKey> MakeKey(const std::string& location) {
    return certmgr::MakeMachineKey(*files_, *keys_, location, paths_);
  }

  absl::Status StoreCertificate(const base::Signer& key) {
    MOORING_ASSIGN(const std::string pem, files_->Read(flags_.certificate));
    if (const auto chain = certmgr::ParseMachineChain(pem, key); !chain.ok())
      return base::Within(flags_.certificate, chain.status());
    MOORING_ASSIGN(const std::vector<base::Certificate> chain, base::ParseCertificates(pem));
    const std::string& name = chain.front().names.common_name;
    if (absl::StripPrefix(name, "system:node:") != flags_.node_name) {
      return absl::InvalidArgumentError(absl::StrCat(flags_.certificate, ": its common name is ",
                                                     base::Quoted(name), ", not ", flags_.node_name,
                                                     "; check --hostname-override"));
    }
    return base::ReplaceFile(*files_, paths_.certificate, base::ToPem(chain), 0644);
  }

  const EnrollFlags flags_;
  const certmgr::MachineFiles paths_;
  const std::shared_ptr<base::Files> files_ = base::RealFiles();
  const std::shared_ptr<base::KeyRing> keys_;
};

absl::Status CheckFlags(const EnrollFlags& flags) {
  if (flags.root_dir.empty()) return absl::InvalidArgumentError("--root-dir must not be empty");
  if (flags.replace && !flags.certificate.empty())
    return absl::InvalidArgumentError("--certificate cannot be for the key that --replace makes");
  if (const absl::Status store = base::CheckKeyStore(flags.key_store); !store.ok())
    return base::Within("--key-store", store);
  return nodestatus::CheckConfig({.node_name = flags.node_name});
}

}  // namespace

int Enroll(const std::vector<std::string>& args) {
  EnrollFlags flags;
  base::FlagSet flag_set(
      "mooring enroll [FLAGS]",
      "Makes this machine's long-lived key, or finds it, and prints the line that\n"
      "`mooring approve --machines` needs. It needs no cluster, and the agent may be running.");
  flag_set.Add("root-dir", &flags.root_dir, "The `DIRECTORY` that mooring run will be given.");
  flag_set.Add("hostname-override", &flags.node_name,
               "The node's `NAME`, if it is not the host name.");
  flag_set.Add("key-store", &flags.key_store,
               "Keep the key in this `STORE`: file (the default), tpm, tpm:TCTI or a pkcs11: URI.");
  flag_set.Add("replace", &flags.replace, "Make a new key, and destroy the one that is there.");
  flag_set.Section("For a factory's CA (mooring approve --machine-ca)");
  flag_set.Add("csr", &flags.csr, "Print a certificate request for the key instead of the line.");
  flag_set.Add("certificate", &flags.certificate,
               "Store the key's certificate, and any intermediates, from this PEM `FILE`.");
  if (const std::optional<int> code = ParseFlags(flag_set, args)) return *code;
  flags.node_name = kubelet::NodeName(flags.node_name);
  if (const absl::Status checked = CheckFlags(flags); !checked.ok())
    return Fail(checked, kExitUsage);

  const auto enroll = [flags]() -> absl::Status {
    MOORING_ASSIGN(const std::string output, Enrollment(flags).Run());
    Print(output);
    return absl::OkStatus();
  };
  const absl::Status status =
      base::RunWithLimit(enroll, kLimit)
          .value_or(absl::DeadlineExceededError("the key store or the disk does not answer"));
  if (!status.ok()) return Fail(status);
  return 0;
}

}  // namespace mooring::cli
