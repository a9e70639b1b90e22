#include "kubelet/join/join_request.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/net/ip.h"
#include "base/net/url.h"
#include "base/util/try.h"

namespace mooring::kubelet {
namespace {

constexpr size_t kIdLength = 6;
constexpr size_t kSecretLength = 16;
constexpr size_t kHashLength = 64;
constexpr char kSpace[] = " \t\r\n";

bool IsTokenPart(absl::string_view text, size_t length) {
  return text.size() == length && std::ranges::all_of(text, [](char c) {
           return absl::ascii_islower(c) || absl::ascii_isdigit(c);
         });
}

absl::StatusOr<std::string> ParseEndpoint(absl::string_view endpoint) {
  // Requiring the port, as kubeadm does, keeps a token in this place from being looked up in DNS.
  const absl::string_view port = absl::StripSuffix(endpoint.substr(endpoint.rfind(':') + 1), "/");
  const absl::StatusOr<base::Url> url = base::ParseUrl(endpoint, "https");
  if (!url.ok() || url->scheme != "https" || !url->path.empty() || !url->user.empty() ||
      port != absl::StrCat(url->port)) {
    return absl::InvalidArgumentError(
        "the API server must be given as HOST:PORT, such as 192.0.2.1:6443 or [2001:db8::1]:6443");
  }
  return "https://" + base::JoinHostPort(url->host, url->port);
}

absl::StatusOr<std::string> ParsePin(absl::string_view written) {
  const std::string pin = absl::AsciiStrToLower(written);
  absl::string_view digits = pin;
  if (absl::ConsumePrefix(&digits, "sha256:") && digits.size() == kHashLength &&
      std::ranges::all_of(digits, absl::ascii_isxdigit)) {
    return pin;
  }
  return absl::InvalidArgumentError(
      "--discovery-token-ca-cert-hash must be sha256: followed by 64 hexadecimal digits; check "
      "that "
      "the whole line was copied");
}

}  // namespace

absl::StatusOr<JoinRequest> JoinRequest::Parse(absl::string_view endpoint, absl::string_view token,
                                               const std::vector<std::string>& pins) {
  JoinRequest request{.token = std::string(token)};
  MOORING_ASSIGN(request.server, ParseEndpoint(endpoint));
  if (!IsTokenPart(request.token_id(), kIdLength) ||
      !IsTokenPart(request.token_secret(), kSecretLength)) {
    return absl::InvalidArgumentError(
        "--token must be 6 lower-case letters or digits, a dot and 16 more, as `kubeadm token "
        "create` prints it");
  }
  if (pins.empty()) {
    return absl::InvalidArgumentError(
        "--discovery-token-ca-cert-hash is required; `kubeadm token create --print-join-command` "
        "prints it");
  }
  for (const std::string& pin : pins) {
    MOORING_ASSIGN(request.pins.emplace_back(), ParsePin(pin));
  }
  return request;
}

std::vector<std::string> UnwrapPastedCommand(const std::vector<std::string>& args) {
  std::vector<std::string> words;
  for (const std::string& arg : args) {
    // Other arguments stay whole, since a directory's name may have a space.
    if (absl::StrContains(arg, "--token")) {
      for (const absl::string_view word : absl::StrSplit(arg, absl::ByAnyChar(kSpace))) {
        if (!word.empty()) words.emplace_back(word);
      }
    } else if (const absl::string_view word = absl::StripAsciiWhitespace(arg);
               !word.empty() || arg.empty()) {
      words.emplace_back(word);
    }
  }
  std::erase(words, "\\");
  for (const char* prefix : {"sudo", "kubeadm", "join"}) {
    if (!words.empty() && words.front() == prefix) words.erase(words.begin());
  }
  return words;
}

std::string RedactTokens(std::string text) {
  constexpr size_t kShortestRedacted = kSecretLength / 2;
  for (size_t dot = text.find('.'); dot != text.npos; dot = text.find('.', dot + 1)) {
    size_t end = dot + 1;
    while (end < text.size() && absl::ascii_isalnum(text[end])) ++end;
    if (end - dot > kShortestRedacted) text.replace(dot + 1, end - dot - 1, "[secret]");
  }
  return text;
}

}  // namespace mooring::kubelet
