#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/env/thread_waits.h"
#include "base/fs/locked_directory.h"
#include "base/keys/key_stores.h"
#include "base/net/ip.h"
#include "base/thread/hook_runner.h"
#include "base/thread/mutex.h"
#include "base/thread/no_throw.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "certmgr/identity_keeper.h"
#include "kube/session/session.h"
#include "mooring/certificate_manager.h"

namespace mooring {
namespace {

using Options = CertificateManager::Options;

absl::StatusOr<base::Names> WithAlternativeNames(base::Names names,
                                                 std::vector<std::string> dns_names,
                                                 const std::vector<std::string>& ip_addresses) {
  for (const std::string& name : dns_names) {
    if (name.empty() || !base::IsVisibleAscii(name)) {
      return absl::InvalidArgumentError(base::Quoted(name) + " is not a DNS name");
    }
  }
  names.dns_names = std::move(dns_names);
  names.ip_addresses.clear();
  for (const std::string& text : ip_addresses) {
    const auto ip = base::IpAddress::Parse(text);
    if (!ip) return absl::InvalidArgumentError(base::Quoted(text) + " is not an IP address");
    names.ip_addresses.push_back(ip->ToString());
  }
  return names;
}

base::KeyStoreConfig KeyStoreOf(const Options& options) {
  return {options.key_store, options.custom_key_store, options.directory};
}

absl::StatusOr<base::Names> NamesFor(const Options& options) {
  if (options.in_memory && !options.directory.empty()) {
    return absl::InvalidArgumentError("a certificate manager that is in_memory has no directory");
  }
  if (const absl::Status store = base::CheckKeyStore(options.key_store); !store.ok())
    return base::Within("key_store", store);
  if (options.in_memory && KeyStoreOf(options).Location() != base::kFileKeyStore) {
    return absl::InvalidArgumentError("a certificate manager that is in_memory has no key store");
  }
  if (options.renew_as_self && !absl::c_linear_search(options.usages, "client auth")) {
    return absl::InvalidArgumentError("renew_as_self needs the usage \"client auth\"");
  }
  if ((options.directory.empty() && !options.in_memory) || options.signer_name.empty() ||
      options.common_name.empty() || options.usages.empty()) {
    return absl::InvalidArgumentError(
        "a certificate manager needs a directory, a signer name, a common name and usages");
  }
  if (options.name.empty() || options.name.front() == '-' ||
      options.name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") !=
          std::string::npos) {
    return absl::InvalidArgumentError("the name must be lower-case letters, digits and '-'");
  }
  if (options.lifetime != absl::ZeroDuration() &&
      (options.lifetime < absl::Minutes(10) || options.lifetime > absl::Seconds(INT32_MAX))) {
    return absl::InvalidArgumentError("the lifetime must be zero, or from 10 minutes to 68 years");
  }
  return WithAlternativeNames({options.common_name, options.organizations}, options.dns_names,
                              options.ip_addresses);
}

}  // namespace

struct CertificateManager::State {
  explicit State(Options& options)
      : on_certificate(std::move(options.on_certificate)),
        on_identity(std::move(options.on_identity)),
        in_memory(options.in_memory),
        hooks(options.log ? options.log : base::WriteToStderr, 0),
        certificate_queue(hooks.AddQueue("on_certificate")) {
    if (!in_memory) directory.emplace(options.directory, 0755);
  }

  void OnChanged() {
    const certmgr::CertificateSlot& slot = keeper->slot();
    std::optional<CertificateInfo> info = slot.info();
    if (!info) return;
    const bool stored = !info->path.empty();
    if (in_memory) info->path.clear();
    const base::Signer& key = *slot.pair()->key;
    const Identity identity{*std::move(info), key.StoredForm(), session->env().keys->Publish(key)};
    const base::MutexLock lock(mutex);
    // Until a renewal is stored, the certificate before it still does, if it did.
    if (stored) current = identity;
    satisfies = (stored || satisfies) && slot.usable() && keeper->has_wanted_names();
    mutex.NotifyAll();
    const std::string& chain = identity.certificate.chain_pem;
    if (!stored || std::exchange(queued_chain, chain) == chain) return;
    if (on_certificate || on_identity) {
      certificate_queue.PostLatest("certificate", [this, identity] { Announce(identity); });
    } else {
      announced_chain = chain;
    }
  }

  void Announce(const Identity& identity) {
    {
      const base::MutexLock lock(mutex);
      announcing = {std::this_thread::get_id(), &identity};
    }
    const absl::Cleanup announced = [&] {
      const base::MutexLock lock(mutex);
      announcing = {};
      announced_chain = identity.certificate.chain_pem;
      mutex.NotifyAll();
    };
    if (on_identity) on_identity(identity);
    if (on_certificate) on_certificate(identity.certificate);
  }

  std::optional<Identity> Await(absl::Duration timeout) {
    const base::MutexLock lock(mutex);
    if (announcing.first == std::this_thread::get_id()) return *announcing.second;
    const auto ready = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
      return satisfies && current.certificate.chain_pem == announced_chain;
    };
    return mutex.Await(ready, timeout) ? std::optional(current) : std::nullopt;
  }

  const std::function<void(const CertificateInfo&)> on_certificate;
  const std::function<void(const Identity&)> on_identity;
  const bool in_memory;

  base::Mutex mutex;
  Identity current ABSL_GUARDED_BY(mutex);
  bool satisfies ABSL_GUARDED_BY(mutex) = false;  // It is stored and in date, and has the names.
  std::string queued_chain ABSL_GUARDED_BY(mutex);
  std::string announced_chain ABSL_GUARDED_BY(mutex);  // The callbacks have returned for it.
  std::pair<std::thread::id, const Identity*> announcing ABSL_GUARDED_BY(mutex);

  base::HookRunner hooks;
  base::HookQueue& certificate_queue;
  std::optional<base::LockedDirectory> directory;
  certmgr::IdentityKeeper* keeper = nullptr;  // The session owns it. It is used on the loop.
  std::unique_ptr<kube::Session> session;
};

absl::StatusOr<std::unique_ptr<CertificateManager>> CertificateManager::Start(Options options) {
  return base::NoThrow([&]() -> absl::StatusOr<std::unique_ptr<CertificateManager>> {
    MOORING_ASSIGN(base::Names names, NamesFor(options));
    auto owned = std::make_unique<State>(options);
    State& state = *owned;
    MOORING_ASSIGN(state.session, kube::Session::Open(options.kubeconfig, state.hooks.log(),
                                                      state.directory ? state.directory->files()
                                                                      : base::RealFiles(),
                                                      KeyStoreOf(options)));
    if (state.directory) MOORING_TRY(state.directory->Lock());
    kube::Session& session = *state.session;
    session.Keep(
        [&] { return base::ReportThreadTrouble(session.env(), session.loop(), state.hooks); });
    session.Keep([&] {
      auto keeper = std::make_unique<certmgr::IdentityKeeper>(session, options, std::move(names),
                                                              [&state] { state.OnChanged(); });
      state.keeper = keeper.get();
      return base::Handle::Own(std::move(keeper));
    });
    return std::unique_ptr<CertificateManager>(new CertificateManager(std::move(owned)));
  });
}

CertificateManager::CertificateManager(std::unique_ptr<State> state) : state_(std::move(state)) {}

// A hook that is running may still call this object, so the hooks end first.
CertificateManager::~CertificateManager() { state_->hooks.Shutdown(); }

absl::StatusOr<CertificateInfo> CertificateManager::WaitForCertificate(
    absl::Duration timeout) const {
  MOORING_ASSIGN(Identity identity, WaitForIdentity(timeout));
  return std::move(identity.certificate);
}

absl::StatusOr<Identity> CertificateManager::WaitForIdentity(absl::Duration timeout) const {
  return base::NoThrow([&]() -> absl::StatusOr<Identity> {
    if (std::optional<Identity> identity = state_->Await(timeout)) return *std::move(identity);
    std::string message = "there is no valid certificate yet";
    for (const Wait& wait : Waits()) {
      absl::StrAppend(&message, "; ", wait.reason, ": ", wait.message, "; remedy: ", wait.remedy);
    }
    return absl::DeadlineExceededError(message);
  });
}

absl::Status CertificateManager::SetNames(std::vector<std::string> dns_names,
                                          std::vector<std::string> ip_addresses) {
  return base::NoThrow([&] {
    absl::StatusOr<base::Names> names;
    state_->session->loop().Run([&] {
      names = WithAlternativeNames(state_->keeper->names(), std::move(dns_names), ip_addresses);
      if (names.ok()) state_->keeper->SetNames(*names);
    });
    return names.status();
  });
}

void CertificateManager::Rotate() {
  base::CatchExceptions([this] {
    state_->session->loop().Run([this] { state_->keeper->Rotate(); });
  }).IgnoreError();
}

std::vector<Wait> CertificateManager::Waits() const {
  std::vector<Wait> waits;
  base::CatchExceptions([&] {
    state_->session->loop().Run([&] { waits = state_->session->env().waits.List(); });
  }).IgnoreError();
  return waits;
}

}  // namespace mooring
