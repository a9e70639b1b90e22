#include "base/keys/pkcs11_session.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/keys/shared_library.h"
#include "base/pki/boringssl.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

// PKCS #11 pads text with spaces.
template <size_t Size>
std::string Unpadded(const unsigned char (&text)[Size]) {
  return std::string(absl::StripTrailingAsciiWhitespace(Text(text, Size)));
}

}  // namespace

// PKCS #11 initializes a module once for the whole process, so all sessions share this state.
struct Pkcs11Session::Module {
  static Module& At(const std::string& path) {
    static std::mutex mutex;
    static auto& modules = *new std::map<std::string, Module>;
    const std::scoped_lock lock(mutex);
    return modules[path];
  }

  std::mutex mutex;  // Held during every call into the module.
  CK_FUNCTION_LIST* functions = nullptr;
  bool ours = false;        // Mooring initialized it, and so may finalize it.
  uint64_t generation = 0;  // How often it has been finalized, which ends every session.
};

absl::Status CheckPkcs11(CK_RV result, absl::string_view function) {
  if (result == CKR_OK) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("the token fails (", function, " gave 0x", absl::Hex(result), ")"));
}

Pkcs11Session::Pkcs11Session(Pkcs11Uri uri, PinFile pin)
    : uri_(std::move(uri)), pin_(std::move(pin)), module_(Module::At(uri_.module_path)) {}

// If another session's call is hanging, this one is left open rather than wait for it.
Pkcs11Session::~Pkcs11Session() {
  const std::unique_lock lock(module_.mutex, std::try_to_lock);
  if (lock) Close();
}

void Pkcs11Session::Close() {
  if (session_ != CK_INVALID_HANDLE && generation_ == module_.generation)
    module_.functions->C_CloseSession(session_);
  session_ = CK_INVALID_HANDLE;
}

// Some modules look for tokens only when they are initialized.
void Pkcs11Session::Reset() {
  Close();
  if (!std::exchange(module_.ours, false)) return;
  module_.functions->C_Finalize(nullptr);
  ++module_.generation;
}

absl::Status Pkcs11Session::Run(const Operation& operation) {
  const std::scoped_lock lock(module_.mutex);
  if (session_ != CK_INVALID_HANDLE && generation_ == module_.generation) {
    if (operation(*module_.functions, session_).ok()) return absl::OkStatus();
    Reset();
  }
  const absl::Status opened = Open();
  if (opened.ok()) return operation(*module_.functions, session_);
  Reset();
  return opened;
}

absl::Status Pkcs11Session::Open() {
  session_ = CK_INVALID_HANDLE;
  if (module_.functions == nullptr) {
    MOORING_ASSIGN(const SharedLibrary library, SharedLibrary::Open(uri_.module_path));
    CK_C_GetFunctionList get_functions = nullptr;
    MOORING_TRY(library.Find("C_GetFunctionList", get_functions));
    MOORING_TRY(CheckPkcs11(get_functions(&module_.functions), "C_GetFunctionList"));
  }
  const CK_FUNCTION_LIST& api = *module_.functions;
  CK_C_INITIALIZE_ARGS arguments{.flags = CKF_OS_LOCKING_OK};
  if (const CK_RV result = api.C_Initialize(&arguments);
      result != CKR_CRYPTOKI_ALREADY_INITIALIZED) {
    MOORING_TRY(CheckPkcs11(result, "C_Initialize"));
    module_.ours = true;
  }
  CK_TOKEN_INFO token{};
  MOORING_ASSIGN(const CK_SLOT_ID slot, FindSlot(token));
  generation_ = module_.generation;
  MOORING_TRY(CheckPkcs11(
      api.C_OpenSession(slot, CKF_SERIAL_SESSION | CKF_RW_SESSION, nullptr, nullptr, &session_),
      "C_OpenSession"));
  return LogIn(token.flags);
}

absl::StatusOr<CK_SLOT_ID> Pkcs11Session::FindSlot(CK_TOKEN_INFO& token) const {
  const CK_FUNCTION_LIST& api = *module_.functions;
  CK_ULONG count = 0;
  MOORING_TRY(CheckPkcs11(api.C_GetSlotList(CK_TRUE, nullptr, &count), "C_GetSlotList"));
  std::vector<CK_SLOT_ID> slots(count + 1);
  MOORING_TRY(CheckPkcs11(api.C_GetSlotList(CK_TRUE, slots.data(), &count), "C_GetSlotList"));
  slots.resize(count);
  std::erase_if(slots, [&](CK_SLOT_ID id) {
    CK_SLOT_INFO slot{};
    CK_TOKEN_INFO found{};
    if (api.C_GetSlotInfo(id, &slot) != CKR_OK || api.C_GetTokenInfo(id, &found) != CKR_OK ||
        (found.flags & CKF_TOKEN_INITIALIZED) == 0) {
      return true;
    }
    const decltype(uri_.wanted) has = {{"token", Unpadded(found.label)},
                                       {"manufacturer", Unpadded(found.manufacturerID)},
                                       {"model", Unpadded(found.model)},
                                       {"serial", Unpadded(found.serialNumber)},
                                       {"slot-id", absl::StrCat(id)},
                                       {"slot-description", Unpadded(slot.slotDescription)},
                                       {"slot-manufacturer", Unpadded(slot.manufacturerID)}};
    const bool matches = std::ranges::includes(has, uri_.wanted);
    if (matches) token = found;
    return !matches;
  });
  if (slots.size() == 1) return slots.front();
  return absl::UnavailableError(slots.empty()
                                    ? "no token that matches the URI is present"
                                    : "several tokens match the URI; add token= or serial=");
}

absl::Status Pkcs11Session::LogIn(CK_FLAGS token_flags) {
  if ((token_flags & CKF_LOGIN_REQUIRED) == 0 && uri_.pin_file.empty()) return absl::OkStatus();
  if ((token_flags & CKF_USER_PIN_LOCKED) != 0)
    return absl::UnavailableError("the token's PIN is locked; reset it as the security officer");
  if ((token_flags & CKF_USER_PIN_FINAL_TRY) != 0) {
    return absl::UnavailableError(
        "one more wrong PIN would lock the token, so none is tried; log in to it once by hand");
  }
  MOORING_ASSIGN(std::string pin, pin_.Read());
  const CK_RV result = module_.functions->C_Login(
      session_, CKU_USER, reinterpret_cast<CK_UTF8CHAR*>(pin.data()), pin.size());
  if (result == CKR_PIN_INCORRECT || result == CKR_PIN_INVALID || result == CKR_PIN_LEN_RANGE)
    return pin_.MarkRefused();
  return result == CKR_USER_ALREADY_LOGGED_IN ? absl::OkStatus() : CheckPkcs11(result, "C_Login");
}

}  // namespace mooring::base
