#pragma once

#include <cstdint>
#include <string>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mooring::kube {

// An amount of a resource, such as "250m", "8Gi" or "1e3". It is exact to a thousandth, which is as
// fine as the API server keeps resources. Quantities compare by value, whatever their notation.
class Quantity {
 public:
  enum class Notation { kDecimal, kBinary, kExponent };

  Quantity() = default;
  explicit Quantity(int64_t units, Notation notation = Notation::kDecimal)
      : milli_(absl::int128(units) * 1000), notation_(notation) {}

  // Rounds away from zero to a thousandth. Refuses text over 64 bytes, and a size over 2^63 - 1.
  static absl::StatusOr<Quantity> Parse(absl::string_view text);

  // Returns the canonical form: a whole number, with the largest suffix that loses nothing.
  std::string ToString() const;
  // Returns the value, rounded away from zero.
  int64_t units() const;
  bool is_whole() const { return milli_ % 1000 == 0; }
  bool is_negative() const { return milli_ < 0; }

  // Subtracts `other`, stopping at zero, and keeps this notation. Neither may be negative.
  Quantity SaturatingSub(const Quantity& other) const;

  friend bool operator==(const Quantity& a, const Quantity& b) { return a.milli_ == b.milli_; }

 private:
  absl::int128 milli_ = 0;
  Notation notation_ = Notation::kDecimal;
};

}  // namespace mooring::kube
