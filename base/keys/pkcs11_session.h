#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/keys/pin_file.h"
#include "base/keys/pkcs11_uri.h"
#include "p11-kit/pkcs11.h"

namespace mooring::base {

// Returns OK, or Unavailable with the name of the function and its result.
absl::Status CheckPkcs11(CK_RV result, absl::string_view function);

// A logged-in session with the token that a URI names, which is opened again whenever it fails. One
// thread at a time may use it.
class Pkcs11Session {
 public:
  using Operation = std::function<absl::Status(const CK_FUNCTION_LIST&, CK_SESSION_HANDLE)>;

  Pkcs11Session(Pkcs11Uri uri, PinFile pin);
  Pkcs11Session(const Pkcs11Session&) = delete;
  Pkcs11Session& operator=(const Pkcs11Session&) = delete;
  ~Pkcs11Session();

  // Runs the operation, twice if need be. Its error always comes from a new session, because one
  // whose token has been unplugged may merely find no objects.
  absl::Status Run(const Operation& operation);

 private:
  struct Module;

  absl::Status Open();
  absl::StatusOr<CK_SLOT_ID> FindSlot(CK_TOKEN_INFO& token) const;
  absl::Status LogIn(CK_FLAGS token_flags);
  void Close();
  void Reset();

  const Pkcs11Uri uri_;
  PinFile pin_;
  Module& module_;
  CK_SESSION_HANDLE session_ = CK_INVALID_HANDLE;
  uint64_t generation_ = 0;  // The module's, when the session was opened.
};

}  // namespace mooring::base
