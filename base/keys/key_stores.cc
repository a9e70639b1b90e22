#include "base/keys/key_stores.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/keys/pkcs11_store.h"
#include "base/keys/shared_library.h"
#include "base/keys/tpm_store.h"
#include "base/thread/no_throw.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

constexpr char kDefaultTcti[] = "device:/dev/tpmrm0";

bool IsPkcs11(absl::string_view location) { return absl::StartsWith(location, "pkcs11:"); }

}  // namespace

bool IsTpm(absl::string_view location) {
  return location == "tpm" || absl::StartsWith(location, "tpm:");
}

absl::Status CheckKeyStore(absl::string_view value) {
  if (IsPkcs11(value) || IsTpm(value)) MOORING_TRY(SharedLibrary::CheckSupported());
  if (IsPkcs11(value)) return Pkcs11Uri::Parse(value).status();
  if (value == "tpm:" || absl::StartsWith(value, "tpm:/")) {
    return absl::InvalidArgumentError("a TCTI must follow \"tpm:\", as in tpm:device:/dev/tpmrm0");
  }
  if (value.empty() || value == kFileKeyStore || IsTpm(value)) return absl::OkStatus();
  return absl::InvalidArgumentError("it must be file, tpm, tpm:TCTI or a pkcs11: URI");
}

std::string KeyStoreConfig::Location() const {
  if (!key_store.empty()) return key_store;
  return custom ? kCustomKeyStore : kFileKeyStore;
}

KeyStores::KeyStores(std::shared_ptr<Files> files, KeyStoreConfig config,
                     std::function<void()> call_began)
    : files_(std::move(files)), config_(std::move(config)), call_began_(std::move(call_began)) {}

std::vector<std::string> KeyStores::LocationsFor(const std::string& recorded) const {
  const std::string configured = config_.Location();
  // A machine has one TPM, and only the way to it can change.
  if (recorded == configured || (IsTpm(recorded) && IsTpm(configured))) return {configured};
  // Another URI may be another token, or the same one with its module or its PIN moved.
  if (IsPkcs11(recorded) && IsPkcs11(configured)) return {configured, recorded};
  return {recorded};
}

absl::StatusOr<std::shared_ptr<KeyStore>> KeyStores::Open(const std::string& location) const {
  if (IsTpm(location)) {
    return NewTpmStore(location == "tpm" ? kDefaultTcti
                                         : std::string(absl::StripPrefix(location, "tpm:")));
  }
  if (IsPkcs11(location)) {
    MOORING_ASSIGN(const Pkcs11Uri uri, Pkcs11Uri::Parse(location));
    const std::string record =
        config_.directory.empty() ? "" : JoinPath(config_.directory, "mooring-refused-pin");
    return NewPkcs11Store(uri, PinFile(uri.pin_file, files_, record));
  }
  if (location == kCustomKeyStore && config_.custom) return config_.custom;
  return absl::UnavailableError("this program does not have that key store");
}

absl::Status KeyStores::Call(const std::string& location,
                             const std::function<absl::Status(KeyStore&)>& call) {
  const absl::Status status = CallInTurn(location, call);
  if (status.ok()) return status;
  return {absl::IsNotFound(status) ? absl::StatusCode::kNotFound : absl::StatusCode::kUnavailable,
          absl::StrCat("key store ", location, ": ", status.message())};
}

absl::Status KeyStores::CallInTurn(const std::string& location,
                                   const std::function<absl::Status(KeyStore&)>& call) {
  MutexLock lock(mutex_);
  Entry& entry = entries_[location];
  if (!entry.store) {
    MOORING_ASSIGN(entry.store, Open(location));
  }
  const uint64_t id = ++calls_;
  entry.line.push_back(id);
  absl::Status status = absl::UnavailableError("it does not answer");
  if (mutex_.Await([&] { return entry.line.front() == id; }, kTurnLimit)) {
    lock.Unlock();
    status = NoThrow([&] {
      call_began_();
      return call(*entry.store);
    });
    lock.Lock();
  }
  std::erase(entry.line, id);
  mutex_.NotifyAll();
  return status;
}

std::optional<KeyStores::RunningCall> KeyStores::OldestCall() const {
  const MutexLock lock(mutex_);
  std::optional<RunningCall> oldest;
  for (const auto& [location, entry] : entries_) {
    if (!entry.line.empty() && (!oldest || entry.line.front() < oldest->id))
      oldest = {entry.line.front(), location};
  }
  return oldest;
}

}  // namespace mooring::base
