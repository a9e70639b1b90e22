#pragma once

#include "absl/status/statusor.h"
#include "tss2/tss2_mu.h"
#include "tss2/tss2_sys.h"
#include "tss2/tss2_tctildr.h"

namespace mooring::base {

// The functions of tpm2-tss that Mooring calls. They come from its system API, which links no
// cryptographic library, unlike the enhanced one.
struct Tss2 {
  // Loads the libraries, which is quick after the first time.
  static absl::StatusOr<Tss2> Load();

  decltype(&Tss2_TctiLdr_Initialize) open_tcti;
  decltype(&Tss2_TctiLdr_Finalize) close_tcti;
  decltype(&Tss2_Sys_GetContextSize) context_size;
  decltype(&Tss2_Sys_Initialize) initialize;
  decltype(&Tss2_Sys_Startup) startup;
  decltype(&Tss2_Sys_GetCapability) get_capability;
  decltype(&Tss2_Sys_CreatePrimary) create_primary;
  decltype(&Tss2_Sys_ContextSave) save_context;
  decltype(&Tss2_Sys_ContextLoad) load_context;
  decltype(&Tss2_Sys_FlushContext) flush;
  decltype(&Tss2_Sys_Create) create;
  decltype(&Tss2_Sys_Load) load;
  decltype(&Tss2_Sys_Sign) sign;
  decltype(&Tss2_MU_TPM2B_PUBLIC_Marshal) marshal_public;
  decltype(&Tss2_MU_TPM2B_PUBLIC_Unmarshal) unmarshal_public;
  decltype(&Tss2_MU_TPM2B_PRIVATE_Marshal) marshal_private;
  decltype(&Tss2_MU_TPM2B_PRIVATE_Unmarshal) unmarshal_private;
};

}  // namespace mooring::base
