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
#include "base/env/thread_waits.h"
#include "base/fs/locked_directory.h"
#include "base/net/ip.h"
#include "base/thread/hook_runner.h"
#include "base/thread/no_throw.h"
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
  base::Handle changed;
};

}  // namespace

struct CertificateManager::State {
  explicit State(Options& options)
      : on_certificate(std::move(options.on_certificate)),
        hooks(options.log ? options.log : base::WriteToStderr, 0),
        certificate_queue(hooks.AddQueue("on_certificate")),
        directory(options.directory, 0755) {}

  void OnChanged() {
    const std::optional<CertificateInfo> info = keeper->slot.info();
    if (!info || info->path.empty()) return;
    stored.Set(keeper->slot.usable() ? info : std::nullopt);
    if (info->chain_pem == announced_chain) return;
    announced_chain = info->chain_pem;
    if (on_certificate) {
      certificate_queue.PostLatest("certificate", [this, info] { on_certificate(*info); });
    }
  }

  const std::function<void(const CertificateInfo&)> on_certificate;
  base::HookRunner hooks;
  base::HookQueue& certificate_queue;
  base::LockedDirectory directory;
  base::Watched<std::optional<CertificateInfo>> stored;
  // These are used on the loop.
  FixedNamesKeeper* keeper = nullptr;  // The session owns it.
  std::string announced_chain;
  std::unique_ptr<kube::Session> session;
};

absl::StatusOr<std::unique_ptr<CertificateManager>> CertificateManager::Start(Options options) {
  return base::NoThrow([&]() -> absl::StatusOr<std::unique_ptr<CertificateManager>> {
    MOORING_ASSIGN(base::Names names, NamesFor(options));
    auto owned = std::make_unique<State>(options);
    State& state = *owned;
    MOORING_ASSIGN(state.session, kube::Session::Open(options.kubeconfig, state.hooks.log(),
                                                      state.directory.files()));
    MOORING_TRY(state.directory.Lock());
    kube::Session& session = *state.session;
    session.Keep(
        [&] { return base::ReportThreadTrouble(session.env(), session.loop(), state.hooks); });
    session.Keep([&] {
      auto keeper = std::make_unique<FixedNamesKeeper>(session, options, std::move(names));
      keeper->changed = keeper->slot.Subscribe([&state] { state.OnChanged(); });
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
  return base::NoThrow([&]() -> absl::StatusOr<CertificateInfo> {
    const auto is_set = [](const auto& certificate) { return certificate.has_value(); };
    if (const auto certificate = state_->stored.Await(is_set, timeout)) return *certificate;
    std::string message = "there is no valid certificate yet";
    for (const Wait& wait : Waits()) {
      absl::StrAppend(&message, "; ", wait.reason, ": ", wait.message, "; remedy: ", wait.remedy);
    }
    return absl::DeadlineExceededError(message);
  });
}

void CertificateManager::Rotate() {
  base::CatchExceptions([this] {
    state_->session->loop().Run([this] { state_->keeper->rotator.RotateNow(); });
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
