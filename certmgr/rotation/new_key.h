#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/pki/keys.h"
#include "mooring/status.h"

// When a certificate needs a new key, and what to say if there is none to be had.
namespace mooring::certmgr {

// False if the key is lost, or is not where new keys are to be kept.
bool KeyIsFit(const base::Env& env, const base::Signer& key);

std::string NewKeyRemedy(const base::Env& env);
// The wait for a failure to make `what`, which is a key or something that needs one.
Wait NewKeyWait(const base::Env& env, absl::string_view what, const absl::Status& error);

}  // namespace mooring::certmgr
