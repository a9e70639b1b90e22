#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mooring::base {

// An RFC 7512 URI that names a token.
struct Pkcs11Uri {
  std::string module_path;
  std::string pin_file;  // Empty if the URI has no pin-source.
  // The attributes that the token must have, such as "token" and "serial", decoded.
  std::map<std::string, std::string> wanted;

  // Errors quote no value, since someone may have put a PIN there.
  static absl::StatusOr<Pkcs11Uri> Parse(absl::string_view text);
};

}  // namespace mooring::base
