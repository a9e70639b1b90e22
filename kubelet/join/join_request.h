#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mooring::kubelet {

// The three parts of the line that `kubeadm token create --print-join-command` prints.
struct JoinRequest {
  // Checks and normalizes the parts. No error quotes them, since any may hold a misplaced token.
  static absl::StatusOr<JoinRequest> Parse(absl::string_view endpoint, absl::string_view token,
                                           const std::vector<std::string>& pins);

  // The token is "ID.SECRET". The ID is public.
  std::string token_id() const { return token.substr(0, token.find('.')); }
  std::string token_secret() const { return token.substr(token.find('.') + 1); }

  std::string server;  // An https URL.
  std::string token;
  std::vector<std::string> pins;  // "sha256:" and 64 digits in lower case. Never empty.
};

// Turns a pasted join command into plain arguments. The command may be one quoted argument, may
// begin with "sudo kubeadm join", and may have the line continuations that `kubeadm init` prints.
std::vector<std::string> UnwrapPastedCommand(const std::vector<std::string>& args);

// Hides the secret of anything in `text` that looks like a bootstrap token, even a mistyped one.
std::string RedactTokens(std::string text);

}  // namespace mooring::kubelet
