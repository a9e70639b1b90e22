#include "base/pki/pem.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace mooring::base {

// BoringSSL's reader skips a block that follows a byte order mark, and runs a block that is cut
// short into the next one.
std::vector<PemBlock> DecodePem(absl::string_view text) {
  const std::vector<absl::string_view> pieces = absl::StrSplit(text, "-----BEGIN ");
  std::vector<PemBlock> blocks;
  for (size_t i = 1; i < pieces.size(); ++i) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(pieces[i], absl::MaxSplits("-----", 1));
    const auto [label, rest] = parts;
    PemBlock& block = blocks.emplace_back(PemBlock{.label = std::string(label)});
    const size_t end = rest.find(absl::StrCat("-----END ", label, "-----"));
    const absl::string_view body = rest.substr(0, end);
    block.encrypted =
        absl::StartsWith(label, "ENCRYPTED ") || absl::StrContains(body, ",ENCRYPTED");
    std::string der;
    if (end != absl::string_view::npos && absl::Base64Unescape(body, &der))
      block.der = std::move(der);
  }
  return blocks;
}

std::string EncodePem(absl::string_view label, absl::string_view der) {
  const std::string body = absl::Base64Escape(der);
  return absl::StrCat("-----BEGIN ", label, "-----\n",
                      absl::StrJoin(absl::StrSplit(body, absl::ByLength(64)), "\n"), "\n-----END ",
                      label, "-----\n");
}

}  // namespace mooring::base
