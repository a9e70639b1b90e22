#include "certmgr/machine/machine_watch.h"

#include <utility>

#include "base/env/file_follower.h"
#include "base/env/watchdog.h"
#include "base/keys/key_ring.h"
#include "certmgr/machine/evidence.h"

namespace mooring::certmgr {
namespace {

constexpr absl::Duration kRetry = absl::Seconds(5);

}  // namespace

MachineWatch::MachineWatch(base::Env& env, const std::string& directory,
                           std::function<void()> changed)
    : env_(env), paths_(directory), changed_(std::move(changed)) {
  Follow();
}

// A disk that hangs must not stop a renewal. If the key turns up later, so does a new CSR.
void MachineWatch::Follow() {
  first_read_ = env_.loop.After(base::kOperationLimit, [this] {
    first_read_.Reset();
    changed_();
  });
  follower_ = base::FollowFiles(env_, {paths_.key, paths_.certificate},
                                [this](const auto& texts) { OnFiles(texts); });
}

void MachineWatch::OnFiles(const std::vector<absl::StatusOr<std::string>>& texts) {
  first_read_.Reset();
  replacing_.Reset();
  error_ = absl::OkStatus();
  chain_.clear();
  const auto key = texts[0].ok() ? ParseMachineKey(*texts[0]) : texts[0].status();
  key_ = env_.keys->Bind(key.value_or(nullptr));
  if (!key.ok() && !absl::IsNotFound(key.status()))
    env_.log.Warning("The machine key does not load",
                     {{"path", paths_.key}, {"err", key.status()}});
  if (texts[0].ok() && !key.ok()) Replace(env_.keys->location());
  if (key_ && key_->reference() != nullptr && env_.keys->location() == base::kFileKeyStore) {
    env_.log.Warning(
        "The machine key is in a key store, but the node's other keys are plain files; set "
        "--key-store",
        {{"store", key_->reference()->store}});
  }
  if (key_ && !absl::IsNotFound(texts[1].status())) {
    const auto chain = texts[1].ok() ? ParseMachineChain(*texts[1], *key_) : texts[1].status();
    if (chain.ok()) {
      chain_ = *chain;
    } else {
      env_.log.Warning("Passing over the machine's certificate",
                       {{"path", paths_.certificate}, {"err", chain.status()}});
    }
  }
  changed_();
}

// The new key goes into the store that had the old one, so that it is as hard to copy.
void MachineWatch::ReplaceLostKey() {
  if (!key_ || replacing_) return;
  Replace(env_.keys->stores().LocationsFor(base::KeyRing::LocationOf(*key_)).front());
}

void MachineWatch::Replace(const std::string& location) {
  follower_.Reset();
  replacing_ = base::Compute(
      env_, base::FileOperation("replacing", paths_.key),
      [files = env_.files, keys = env_.keys, location, paths = paths_] {
        return ReplaceLostMachineKey(*files, *keys, location, paths);
      },
      [this](const absl::StatusOr<std::shared_ptr<const base::Signer>>& key) {
        error_ = key.status();
        if (key.ok()) {
          env_.log.Warning("Using another machine key, because the last one is lost",
                           {{"fingerprint", Fingerprint((*key)->public_key())}});
        }
        replacing_ = env_.loop.After(key.ok() ? absl::ZeroDuration() : kRetry, [this] {
          Follow();
          replacing_.Reset();
        });
        changed_();
      });
}

}  // namespace mooring::certmgr
