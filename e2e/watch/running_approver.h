#pragma once

#include <memory>
#include <string>

#include "e2e/harness/harness.h"

namespace mooring::e2e {

// `mooring approve --trust-node-status`, under the shipped service account. Its log is printed if
// the test fails.
class RunningApprover {
 public:
  // `server` may be a Relay's URL. The default is the API server.
  explicit RunningApprover(const std::string& server = "");
  ~RunningApprover();

  Process& process() { return *process_; }
  Reply Readyz() const;
  void AwaitReady() const;

 private:
  const int port_;
  std::unique_ptr<Process> process_;
};

void CreateNode(const std::string& name, const std::string& address);
// Files a serving CSR for one address, as that node. `padding` bytes of text follow its PEM.
void FileCsr(const std::string& name, const std::string& node, const std::string& address,
             size_t padding = 0);
bool IsApproved(const std::string& csr);

}  // namespace mooring::e2e
