#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/fs/directory_lock.h"
#include "base/net/ip.h"
#include "base/thread/callback_thread.h"
#include "base/thread/watched.h"
#include "base/util/try.h"
#include "certmgr/rotation/load_best.h"
#include "certmgr/rotation/rotator.h"
#include "kube/session/session.h"
#include "mooring/certificate_manager.h"

namespace mooring {
namespace {

using Options = CertificateManager::Options;

absl::StatusOr<base::Names> NamesFor(const Options& options) {
  if (options.directory.empty() || options.signer_name.empty() || options.common_name.empty() ||
      options.usages.empty()) {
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
  base::Names names{options.common_name, options.organizations, options.dns_names};
  for (const std::string& text : options.ip_addresses) {
    const auto ip = base::IpAddress::Parse(text);
    if (!ip) return absl::InvalidArgumentError(absl::StrCat("\"", text, "\" is not an IP address"));
    names.ip_addresses.push_back(ip->ToString());
  }
  return names;
}

// Keeps a certificate with names that never change, through the session's own credential.
struct FixedNamesKeeper {
  FixedNamesKeeper(kube::Session& session, const Options& options, base::Names names)
      : slot(session.env()),
        rotator(session.env(), slot,
                {.purpose = {options.name, options.signer_name, options.usages, options.lifetime},
                 .directory = options.directory,
                 .part = "certificate"}),
        loading(certmgr::LoadBestPair(session.env(), rotator, options.common_name)) {
    rotator.SetGoal(
        {.names = std::move(names),
         .requester = {&session.client(),
                       options.kubeconfig.empty() ? "the service account" : options.kubeconfig}});
  }

  certmgr::CertificateSlot slot;
  certmgr::Rotator rotator;
  base::Handle loading;
};

}  // namespace

struct CertificateManager::State {
  void OnChanged() {
    const std::optional<CertificateInfo> info = keeper->slot.info();
    if (!info || info->path.empty()) return;
    stored.Set(keeper->slot.usable() ? info : std::nullopt);
    if (info->chain_pem == announced_chain) return;
    announced_chain = info->chain_pem;
    if (on_certificate)
      callbacks->PostLatest("certificate", [this, info] { on_certificate(*info); });
  }

  base::Descriptor lock;
  std::function<void(const CertificateInfo&)> on_certificate;
  base::Watched<std::optional<CertificateInfo>> stored;
  std::unique_ptr<kube::Session> session;
  std::unique_ptr<base::CallbackThread> callbacks;
  // These live on the loop.
  std::unique_ptr<FixedNamesKeeper> keeper;
  std::string announced_chain;
  base::Handle subscription;
};

absl::StatusOr<std::unique_ptr<CertificateManager>> CertificateManager::Start(Options options) {
  MOORING_ASSIGN(base::Names names, NamesFor(options));
  const base::Logger log(base::NonBlockingSink(options.log ? options.log : base::WriteToStderr), 0);
  auto state = std::make_unique<State>();
  MOORING_ASSIGN(state->session, kube::Session::Open(options.kubeconfig, log));
  MOORING_ASSIGN(state->lock, base::LockDirectory(options.directory, 0755));
  state->on_certificate = options.on_certificate;
  state->callbacks = std::make_unique<base::CallbackThread>(log);
  state->session->Keep([&, raw = state.get()] {
    raw->keeper = std::make_unique<FixedNamesKeeper>(*raw->session, options, std::move(names));
    raw->subscription = raw->keeper->slot.Subscribe([raw] { raw->OnChanged(); });
    return base::Handle([raw] { raw->keeper.reset(); });
  });
  return std::unique_ptr<CertificateManager>(new CertificateManager(std::move(state)));
}

CertificateManager::CertificateManager(std::unique_ptr<State> state) : state_(std::move(state)) {}

CertificateManager::~CertificateManager() {
  // A callback that is running may still call this object.
  state_->session->loop().Run([this] { state_->subscription.Reset(); });
  state_->callbacks.reset();
  state_->session.reset();
}

absl::StatusOr<CertificateInfo> CertificateManager::WaitForCertificate(
    absl::Duration timeout) const {
  const auto is_set = [](const auto& certificate) { return certificate.has_value(); };
  if (const auto certificate = state_->stored.Await(is_set, timeout)) return *certificate;
  std::string message = "there is no valid certificate yet";
  for (const Wait& wait : Waits())
    absl::StrAppend(&message, "; ", wait.reason, ": ", wait.message, "; remedy: ", wait.remedy);
  return absl::DeadlineExceededError(message);
}

void CertificateManager::Rotate() {
  state_->session->loop().Run([this] { state_->keeper->rotator.RotateNow(); });
}

std::vector<Wait> CertificateManager::Waits() const {
  std::vector<Wait> waits;
  state_->session->loop().Run([&] { waits = state_->session->env().waits.List(); });
  return waits;
}

}  // namespace mooring
