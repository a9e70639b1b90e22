#include "e2e/keys/emulators.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/fs/files.h"
#include "base/util/try.h"
#include "tools/cluster/cluster.h"

namespace mooring::e2e {
namespace {

absl::Status RunToSuccess(const cluster::Command& command) {
  MOORING_ASSIGN(const cluster::Outcome outcome, cluster::Run(command));
  if (outcome.code == 0) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(command.argv[0], " failed: ", outcome.err));
}

}  // namespace

absl::Status SoftwareTpm::Start() {
  const std::string socket = directory_ + "/socket";
  MOORING_ASSIGN(process_, cluster::Process::Start(
                               {{"swtpm", "socket", "--tpm2", "--tpmstate", "dir=" + directory_,
                                 "--server", "type=unixio,path=" + socket, "--ctrl",
                                 "type=unixio,path=" + socket + ".ctrl", "--flags",
                                 "not-need-init,startup-clear"}}));
  const auto answers = [this] {
    return RunToSuccess({{"tpm2_getrandom", "-T", tcti(), "1"}}).ok();
  };
  if (cluster::Eventually(answers)) return absl::OkStatus();
  return absl::InternalError("swtpm does not answer: " + process_->err());
}

absl::Status SoftwareTpm::Clear() const {
  return RunToSuccess({{"tpm2_clear", "-T", tcti(), "-c", "platform"}});
}

absl::Status SoftwareToken::Initialize() const {
  const std::shared_ptr<base::Files> files = base::RealFiles();
  MOORING_TRY(files->MakeDirectories(directory_ + "/tokens", 0700));
  MOORING_TRY(
      files->Write(config_file(), "directories.tokendir = " + directory_ + "/tokens\n", 0600));
  MOORING_TRY(files->Write(pin_file(), absl::StrCat(kPin, "\n"), 0600));
  return RunToSuccess({.argv = {"softhsm2-util", "--init-token", "--free", "--label", "my node",
                                "--pin", kPin, "--so-pin", "officer"},
                       .env = {{"SOFTHSM2_CONF", config_file()}}});
}

absl::Status SoftwareToken::SetPlugged(bool plugged) const {
  const std::string in = directory_ + "/tokens";
  const std::string out = directory_ + "/unplugged";
  return base::RealFiles()->Rename(plugged ? out : in, plugged ? in : out);
}

size_t SoftwareToken::Objects() const {
  return std::ranges::count_if(
      std::filesystem::recursive_directory_iterator(directory_ + "/tokens"), [](const auto& entry) {
        return entry.path().extension() == ".object" && entry.path().stem() != "token";
      });
}

std::string SoftwareToken::key_store() const {
  return "pkcs11:token=my%20node?module-path=/usr/lib/softhsm/libsofthsm2.so&pin-source=file:" +
         pin_file();
}

}  // namespace mooring::e2e
