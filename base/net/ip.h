#pragma once

#include <compare>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace mooring::base {

// An IPv4 or IPv6 address. An IPv4-mapped address is its IPv4 address.
class IpAddress {
 public:
  static std::optional<IpAddress> Parse(absl::string_view text);
  // From 4 or 16 bytes in network order.
  static std::optional<IpAddress> FromBytes(absl::string_view bytes);

  const std::string& bytes() const { return bytes_; }
  std::string ToString() const;

  bool is_v4() const { return bytes_.size() == 4; }
  bool is_unspecified() const;
  bool is_loopback() const;
  bool is_link_local() const;
  bool is_multicast() const;
  // Whether it is none of the four above, so that another machine could reach it.
  bool is_global_unicast() const {
    return !is_unspecified() && !is_loopback() && !is_link_local() && !is_multicast();
  }

  auto operator<=>(const IpAddress&) const = default;

 private:
  std::string bytes_;
};

// A range in CIDR notation.
class IpPrefix {
 public:
  static std::optional<IpPrefix> Parse(absl::string_view text);
  bool Contains(const IpAddress& address) const;

 private:
  IpAddress base_;
  int length_ = 0;
};

// "host:port", with brackets around an IPv6 address.
std::string JoinHostPort(absl::string_view host, int port);

}  // namespace mooring::base
