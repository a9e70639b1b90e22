#include "base/net/ip.h"

#include <arpa/inet.h>

#include <array>
#include <cstdint>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace mooring::base {
namespace {

constexpr absl::string_view kMappedPrefix("\0\0\0\0\0\0\0\0\0\0\xff\xff", 12);

unsigned Byte(const std::string& bytes, size_t index) {
  return index < bytes.size() ? static_cast<uint8_t>(bytes[index]) : 0;
}

}  // namespace

std::optional<IpAddress> IpAddress::Parse(absl::string_view text) {
  if (absl::StrContains(text, '\0')) return std::nullopt;
  const bool v6 = absl::StrContains(text, ':');
  std::string bytes(v6 ? 16 : 4, '\0');
  if (inet_pton(v6 ? AF_INET6 : AF_INET, std::string(text).c_str(), bytes.data()) != 1)
    return std::nullopt;
  return FromBytes(bytes);
}

std::optional<IpAddress> IpAddress::FromBytes(absl::string_view bytes) {
  if (bytes.size() != 4 && bytes.size() != 16) return std::nullopt;
  absl::ConsumePrefix(&bytes, kMappedPrefix);
  IpAddress address;
  address.bytes_ = std::string(bytes);
  return address;
}

std::string IpAddress::ToString() const {
  if (bytes_.empty()) return "";
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(is_v4() ? AF_INET : AF_INET6, bytes_.data(), text.data(), text.size());
}

bool IpAddress::is_unspecified() const {
  return bytes_.find_first_not_of('\0') == std::string::npos;
}

bool IpAddress::is_loopback() const {
  return is_v4() ? Byte(bytes_, 0) == 127
                 : bytes_.find_first_not_of('\0') == 15 && Byte(bytes_, 15) == 1;
}

bool IpAddress::is_link_local() const {
  return is_v4() ? Byte(bytes_, 0) == 169 && Byte(bytes_, 1) == 254
                 : Byte(bytes_, 0) == 0xfe && (Byte(bytes_, 1) & 0xc0U) == 0x80;
}

bool IpAddress::is_multicast() const {
  return is_v4() ? (Byte(bytes_, 0) & 0xf0U) == 0xe0 : Byte(bytes_, 0) == 0xff;
}

std::optional<IpPrefix> IpPrefix::Parse(absl::string_view text) {
  const size_t slash = text.find('/');
  if (slash == absl::string_view::npos) return std::nullopt;
  const std::optional<IpAddress> base = IpAddress::Parse(text.substr(0, slash));
  const absl::string_view digits = text.substr(slash + 1);
  IpPrefix prefix;
  if (!base || !absl::c_all_of(digits, absl::ascii_isdigit) ||
      !absl::SimpleAtoi(digits, &prefix.length_)) {
    return std::nullopt;
  }
  const bool mapped = base->is_v4() && absl::StrContains(text, ':');
  if (mapped) prefix.length_ -= 96;
  if (prefix.length_ < 0 || prefix.length_ > (base->is_v4() ? 32 : 128)) return std::nullopt;
  prefix.base_ = *base;
  return prefix;
}

bool IpPrefix::Contains(const IpAddress& address) const {
  if (address.bytes().size() != base_.bytes().size()) return false;
  const size_t whole = length_ / 8;
  const unsigned differing = Byte(address.bytes(), whole) ^ Byte(base_.bytes(), whole);
  return address.bytes().compare(0, whole, base_.bytes(), 0, whole) == 0 &&
         differing >> (8 - length_ % 8) == 0;
}

std::string JoinHostPort(absl::string_view host, int port) {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

}  // namespace mooring::base
