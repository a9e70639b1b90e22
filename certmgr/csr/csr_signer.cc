#include "certmgr/csr/csr_signer.h"

#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "base/env/wait_reasons.h"
#include "base/env/watchdog.h"
#include "base/util/try.h"
#include "certmgr/machine/evidence.h"

namespace mooring::certmgr {
namespace {

// An approver allows five minutes, and a slow link needs some of them.
constexpr absl::Duration kEvidenceLifetime = absl::Minutes(3);
constexpr absl::Duration kRetry = absl::Seconds(3);

struct Signed {
  absl::StatusOr<api::Csr> csr;
  bool machine_key_lost = false;
};

Signed SignWithEvidence(const CsrTemplate& request, const base::Signer* machine_key,
                        const std::vector<std::string>& chain, absl::Time now) {
  absl::StatusOr<api::Csr> csr = request.ToCsr();
  if (!csr.ok() || machine_key == nullptr) return {std::move(csr)};
  const absl::StatusOr<Evidence> evidence = Evidence::Sign(*csr, *machine_key, chain, now);
  if (!evidence.ok()) {
    return {base::Within("the machine key", evidence.status()),
            absl::IsNotFound(evidence.status())};
  }
  (*csr->mutable_metadata()->mutable_annotations())[kEvidenceAnnotation] = evidence->Format();
  return {std::move(csr)};
}

}  // namespace

CsrSigner::CsrSigner(base::Env& env, CsrTemplate request, const std::string& machine_directory,
                     std::function<void()> changed)
    : env_(env), request_(std::move(request)), changed_(std::move(changed)) {
  if (!machine_directory.empty()) machine_.emplace(env, machine_directory, changed_);
}

const api::Csr* CsrSigner::fresh() const {
  if (!signed_ || !HasPresentEvidence(*signed_)) return nullptr;
  const bool stale = has_machine_key() &&
                     absl::AbsDuration(env_.cluster_clock.Now() - signed_at_) > kEvidenceLifetime;
  return stale ? nullptr : &*signed_;
}

void CsrSigner::Sign() {
  if (work_ || (machine_ && !machine_->settled())) return;
  const std::shared_ptr<const base::Signer> machine_key = machine_ ? machine_->key() : nullptr;
  const absl::Time now = env_.cluster_clock.Now();
  work_ = base::Compute(
      env_,
      {.what = "signing CSR " + request_.Name(),
       .remedy = "check the key store, if there is one, and the machine's load (uptime)"},
      [request = request_, machine_key, now,
       chain = machine_ ? machine_->chain() : std::vector<std::string>()] {
        return SignWithEvidence(request, machine_key.get(), chain, now);
      },
      [this, machine_key, now](Signed result) {
        error_ = result.csr.status();
        if (result.machine_key_lost && machine_key == machine_->key()) machine_->ReplaceLostKey();
        const bool pause = !error_.ok() && !result.machine_key_lost;
        if (error_.ok()) signed_ = *std::move(result.csr);
        signed_at_ = error_.ok() ? now : signed_at_;
        changed_();
        if (!pause) return work_.Reset();
        work_ = env_.loop.After(kRetry, [this] {
          changed_();
          work_.Reset();
        });
      });
}

std::optional<Wait> CsrSigner::failure() const {
  const absl::Status error = machine_ && !machine_->error().ok()
                                 ? base::Within("replacing the machine key", machine_->error())
                                 : error_;
  if (error.ok()) return std::nullopt;
  const absl::Status cause = base::Within("cannot sign CSR " + request_.Name(), error);
  if (absl::IsUnavailable(error) || absl::IsNotFound(error)) return base::KeyStoreWait(cause);
  return Wait{.reason = base::Reason("CsrNotFiled"),
              .message = std::string(cause.message()),
              .remedy =
                  "check the file that the message names; if it names none, stop the agent, delete "
                  "the pending key in --cert-dir, and start it again"};
}

bool CsrSigner::HasPresentEvidence(const api::Csr& csr) const {
  if (!has_machine_key()) return true;
  const absl::StatusOr<Evidence> evidence = Evidence::Of(csr);
  return evidence.ok() && evidence->public_key == machine_->key()->public_key() &&
         evidence->chain == machine_->chain();
}

std::string CsrSigner::MachineLine() const {
  return certmgr::MachineLine(absl::StripPrefix(request_.names.common_name, kNodeUserPrefix),
                              machine_->key()->public_key());
}

}  // namespace mooring::certmgr
