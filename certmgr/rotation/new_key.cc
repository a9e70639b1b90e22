#include "certmgr/rotation/new_key.h"

#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "base/keys/key_ring.h"
#include "base/util/try.h"

namespace mooring::certmgr {

bool KeyIsFit(const base::Env& env, const base::Signer& key) {
  return base::KeyRing::LocationOf(key) == env.keys->location() && !env.key_monitor.IsLost(key);
}

std::string NewKeyRemedy(const base::Env& env) {
  return env.keys->location() == base::kFileKeyStore
             ? "check the machine's source of randomness (dmesg | grep random)"
             : "check the key store that --key-store names";
}

Wait NewKeyWait(const base::Env& env, absl::string_view what, const absl::Status& error) {
  const absl::Status cause = base::Within(absl::StrCat("cannot make ", what), error);
  if (env.keys->location() != base::kFileKeyStore) return base::KeyStoreWait(cause);
  return {.reason = base::Reason("KeyNotGenerated"),
          .message = std::string(cause.message()),
          .remedy = NewKeyRemedy(env)};
}

}  // namespace mooring::certmgr
