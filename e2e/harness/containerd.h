#pragma once

#include <memory>
#include <string>

#include "e2e/harness/harness.h"

namespace mooring::e2e {

// A real containerd, contained. It reports RuntimeReady and NetworkReady, and runs no containers.
class Containerd {
 public:
  // Starts containerd.
  Containerd();

  // Returns once containerd accepts calls.
  void Start();
  void Stop();
  Process& process() { return *process_; }  // Send SIGSTOP to make it hang.

  std::string endpoint() const { return "unix://" + directory_ + "/containerd.sock"; }
  // Without this file it reports that the network is not ready.
  std::string cni_file() const { return directory_ + "/cni/10-test.conflist"; }

 private:
  std::string directory_;
  std::unique_ptr<Process> process_;
};

}  // namespace mooring::e2e
