#include "base/keys/pkcs11_uri.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/net/url.h"
#include "base/util/text.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

constexpr absl::string_view kTokenAttributes[] = {
    "token", "manufacturer", "model", "serial", "slot-id", "slot-description", "slot-manufacturer"};

absl::Status Take(absl::string_view name, std::string value, Pkcs11Uri& uri) {
  if (name == "module-path") {
    uri.module_path = std::move(value);
  } else if (name == "pin-source") {
    absl::string_view path = value;
    if (absl::ConsumePrefix(&path, "file:")) absl::ConsumePrefix(&path, "//");
    if (!absl::StartsWith(path, "/"))
      return absl::InvalidArgumentError("pin-source must be an absolute path or a file: URI");
    uri.pin_file = std::string(path);
  } else if (std::ranges::count(kTokenAttributes, name) > 0) {
    uri.wanted.emplace(name, std::move(value));
  } else if (name == "object" || name == "id" || name == "type") {
    return absl::InvalidArgumentError(
        absl::StrCat("remove ", name, ": the URI names a token, in which Mooring makes its keys"));
  } else if (name == "module-name") {
    return absl::InvalidArgumentError("give the module's file in module-path, not module-name");
  } else {
    return absl::InvalidArgumentError("the attribute " + Quoted(name) + " is not supported");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Pkcs11Uri> Pkcs11Uri::Parse(absl::string_view text) {
  if (absl::StrContains(text, "pin-value")) {
    return absl::InvalidArgumentError(
        "pin-value would show the PIN to anyone who lists processes; put it in a file, and name "
        "that in pin-source");
  }
  Pkcs11Uri uri;
  std::map<absl::string_view, int> seen;
  // The RFC separates the path's attributes by ';' and the query's by '&', and people mix them up.
  for (const absl::string_view attribute : absl::StrSplit(
           absl::StripPrefix(text, "pkcs11:"), absl::ByAnyChar(";?&"), absl::SkipEmpty())) {
    const size_t equals = attribute.find('=');
    if (equals == absl::string_view::npos)
      return absl::InvalidArgumentError("each attribute must have the form NAME=VALUE");
    const absl::string_view name = attribute.substr(0, equals);
    if (++seen[name] > 1) return absl::InvalidArgumentError(Quoted(name) + " is given twice");
    MOORING_ASSIGN(std::string value, PercentDecode(attribute.substr(equals + 1)));
    MOORING_TRY(Take(name, std::move(value), uri));
  }
  if (!absl::StartsWith(uri.module_path, "/")) {
    return absl::InvalidArgumentError(
        "module-path must be the absolute path of the PKCS #11 module, as in "
        "pkcs11:token=node?module-path=/usr/lib/softhsm/libsofthsm2.so&pin-source=/etc/node.pin");
  }
  return uri;
}

}  // namespace mooring::base
