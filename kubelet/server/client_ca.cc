#include "kubelet/server/client_ca.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/file_follower.h"
#include "base/env/watchdog.h"
#include "base/event/waker.h"
#include "base/pki/pem.h"
#include "base/util/try.h"

namespace mooring::kubelet {

absl::StatusOr<bool> ClientCa::Trust(const absl::StatusOr<std::string>& pem) {
  MOORING_TRY(pem.status());
  if (pem->empty()) return absl::InvalidArgumentError("it is empty");
  const base::MutexLock lock(mutex_);
  if (*pem == pem_) return false;
  MOORING_ASSIGN(roots_, base::TrustBundle::Parse(*pem));
  pem_ = *pem;
  return true;
}

base::Handle ClientCa::Follow(base::Env& env, const std::string& path) {
  // A tool that rewrites the file in place leaves it empty for a moment.
  constexpr absl::Duration kRewriteTime = absl::Seconds(2);
  struct Following {
    base::Watchdog watchdog;
    std::optional<base::Waker> clock_reader;
    base::Handle clock;
    base::Handle file;
  };
  std::unique_ptr<Following> following(new Following{
      .watchdog = {env,
                   "client CA",
                   {.reason = base::Reason("ClientCaUnusable"),
                    .message = absl::StrCat("the secure port keeps the client CAs that it had, "
                                            "because it cannot use ",
                                            path),
                    .remedy = absl::StrCat("put the CAs' certificates, in PEM, in ", path,
                                           " (--client-ca-file)")}}});
  const auto read_clock = [this, &env, &reader = following->clock_reader] {
    const base::MutexLock lock(mutex_);
    clock_skew_ = env.cluster_clock.skew();
    // Setting the wall clock voids the skew, and during an outage no reply comes to announce that.
    if (clock_skew_ != absl::ZeroDuration()) reader->PollWallClock();
  };
  following->clock_reader.emplace(env.loop, read_clock);
  read_clock();
  following->clock = env.cluster_clock.Subscribe(read_clock);
  following->file = base::FollowFiles(
      env, {path}, [=, this, &env, &watchdog = following->watchdog](const auto& contents) {
        const absl::StatusOr<bool> changed = Trust(contents.front());
        if (!changed.ok()) {
          watchdog.Expect(kRewriteTime);
          return watchdog.NoteError(changed.status());
        }
        watchdog.Satisfy();
        if (*changed) env.log.Info("Trusting the client CA file's new content", {{"path", path}});
      });
  return base::Handle::Own(std::move(following));
}

absl::StatusOr<base::Names> ClientCa::Verify(const std::vector<std::string>& chain,
                                             absl::Time now) const {
  base::MutexLock lock(mutex_);
  const std::shared_ptr<const base::TrustBundle> roots = roots_;
  now += clock_skew_;
  lock.Unlock();
  if (!roots) return absl::UnauthenticatedError("the client CA file has not been read");
  MOORING_TRY(roots->Verify(chain, {.usage = base::CertificateUsage::kClient, .now = now}));
  MOORING_ASSIGN(const auto leaf,
                 base::ParseCertificates(base::EncodePem("CERTIFICATE", chain.front())));
  if (leaf.front().names.common_name.empty())
    return absl::UnauthenticatedError("the certificate has no common name");
  return leaf.front().names;
}

}  // namespace mooring::kubelet
