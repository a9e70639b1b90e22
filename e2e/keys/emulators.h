#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tools/cluster/process.h"

// Stand-ins for key hardware. Each keeps its state in a directory that the caller has made.
namespace mooring::e2e {

// swtpm, on a Unix socket and with no resource manager.
class SoftwareTpm {
 public:
  explicit SoftwareTpm(std::string directory) : directory_(std::move(directory)) {}

  absl::Status Start();
  void Stop() { process_.reset(); }
  // Does what the firmware's "clear TPM" does.
  absl::Status Clear() const;
  cluster::Process& process() { return *process_; }

  std::string tcti() const { return "swtpm:path=" + directory_ + "/socket"; }
  std::string key_store() const { return "tpm:" + tcti(); }

 private:
  const std::string directory_;
  std::unique_ptr<cluster::Process> process_;
};

// A SoftHSM token. A program finds it through config_file() in the variable SOFTHSM2_CONF.
class SoftwareToken {
 public:
  static constexpr char kPin[] = "right-pin-4711";

  explicit SoftwareToken(std::string directory) : directory_(std::move(directory)) {}

  absl::Status Initialize() const;
  absl::Status SetPlugged(bool plugged) const;
  size_t Objects() const;

  std::string config_file() const { return directory_ + "/softhsm2.conf"; }
  std::string pin_file() const { return directory_ + "/pin"; }
  std::string key_store() const;

 private:
  const std::string directory_;
};

}  // namespace mooring::e2e
