#include "base/keys/shared_library.h"

#include <dlfcn.h>

#include "absl/strings/string_view.h"
#include "base/util/static_program.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

absl::Status LastError() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has its own.
  return absl::UnavailableError(absl::NullSafeStringView(dlerror()));
}

}  // namespace

absl::Status SharedLibrary::CheckSupported() {
  if (!IsStaticProgram()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "this program is static, so it cannot load a key store's libraries; use the Debian package "
      "or "
      "build //:mooring");
}

absl::StatusOr<SharedLibrary> SharedLibrary::Open(const std::string& name) {
  MOORING_TRY(CheckSupported());
  // Many PKCS #11 modules link OpenSSL, and crash if the process offers them BoringSSL's functions
  // of the same names. RTLD_DEEPBIND prevents that, but breaks programs that replace malloc.
  const bool exports_boringssl = dlsym(RTLD_DEFAULT, "CRYPTO_BUFFER_new") != nullptr;
  void* handle =
      dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | (exports_boringssl ? RTLD_DEEPBIND : 0));
  if (handle == nullptr) return LastError();
  return SharedLibrary(handle);
}

absl::StatusOr<void*> SharedLibrary::Address(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) return LastError();
  return address;
}

}  // namespace mooring::base
