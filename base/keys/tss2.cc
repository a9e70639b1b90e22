#include "base/keys/tss2.h"

#include "base/keys/shared_library.h"
#include "base/util/try.h"

namespace mooring::base {

absl::StatusOr<Tss2> Tss2::Load() {
  MOORING_ASSIGN(const SharedLibrary tcti, SharedLibrary::Open("libtss2-tctildr.so.0"));
  MOORING_ASSIGN(const SharedLibrary sys, SharedLibrary::Open("libtss2-sys.so.1"));
  Tss2 tss{};
  MOORING_TRY(tcti.Find("Tss2_TctiLdr_Initialize", tss.open_tcti));
  MOORING_TRY(tcti.Find("Tss2_TctiLdr_Finalize", tss.close_tcti));
  MOORING_TRY(sys.Find("Tss2_Sys_GetContextSize", tss.context_size));
  MOORING_TRY(sys.Find("Tss2_Sys_Initialize", tss.initialize));
  MOORING_TRY(sys.Find("Tss2_Sys_Startup", tss.startup));
  MOORING_TRY(sys.Find("Tss2_Sys_GetCapability", tss.get_capability));
  MOORING_TRY(sys.Find("Tss2_Sys_CreatePrimary", tss.create_primary));
  MOORING_TRY(sys.Find("Tss2_Sys_ContextSave", tss.save_context));
  MOORING_TRY(sys.Find("Tss2_Sys_ContextLoad", tss.load_context));
  MOORING_TRY(sys.Find("Tss2_Sys_FlushContext", tss.flush));
  MOORING_TRY(sys.Find("Tss2_Sys_Create", tss.create));
  MOORING_TRY(sys.Find("Tss2_Sys_Load", tss.load));
  MOORING_TRY(sys.Find("Tss2_Sys_Sign", tss.sign));
  // These are in libtss2-mu, which is found as a dependency of libtss2-sys.
  MOORING_TRY(sys.Find("Tss2_MU_TPM2B_PUBLIC_Marshal", tss.marshal_public));
  MOORING_TRY(sys.Find("Tss2_MU_TPM2B_PUBLIC_Unmarshal", tss.unmarshal_public));
  MOORING_TRY(sys.Find("Tss2_MU_TPM2B_PRIVATE_Marshal", tss.marshal_private));
  MOORING_TRY(sys.Find("Tss2_MU_TPM2B_PRIVATE_Unmarshal", tss.unmarshal_private));
  return tss;
}

}  // namespace mooring::base
