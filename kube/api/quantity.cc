#include "kube/api/quantity.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/util/text.h"

namespace mooring::kube {
namespace {

using Notation = Quantity::Notation;

constexpr size_t kMaxLength = 64;
constexpr int kSteps = 7;
constexpr absl::string_view kBinarySuffixes[kSteps] = {"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"};
constexpr absl::string_view kDecimalSuffixes[kSteps] = {"", "k", "M", "G", "T", "P", "E"};

struct Scale {
  Notation notation = Notation::kDecimal;
  int tens = 0;
  int twos = 0;
};

std::optional<Scale> ParseSuffix(absl::string_view suffix) {
  if (suffix == "n") return Scale{.tens = -9};
  if (suffix == "u") return Scale{.tens = -6};
  if (suffix == "m") return Scale{.tens = -3};
  for (int step = 0; step < kSteps; ++step) {
    if (suffix == kDecimalSuffixes[step]) return Scale{.tens = 3 * step};
    if (suffix == kBinarySuffixes[step]) return Scale{Notation::kBinary, 0, 10 * step};
  }
  int tens = 0;
  if ((suffix[0] != 'e' && suffix[0] != 'E') ||
      suffix.find_first_not_of("+-0123456789", 1) != absl::string_view::npos ||
      !absl::SimpleAtoi(suffix.substr(1), &tens)) {
    return std::nullopt;
  }
  // Past this, any digits that fit in kMaxLength give the same result.
  return Scale{Notation::kExponent, std::clamp(tens, -200, 200)};
}

std::string ConsumeDigits(absl::string_view& text) {
  const absl::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return std::string(digits);
}

void Double(std::string& digits) {
  int carry = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    const int doubled = (*digit - '0') * 2 + carry;
    *digit = static_cast<char>('0' + doubled % 10);
    carry = doubled / 10;
  }
  if (carry != 0) digits.insert(0, "1");
}

// digits * 10^tens * 2^twos, rounded up. It works on the text, which no integer type would hold.
std::optional<absl::int128> Evaluate(std::string digits, int tens, int twos) {
  for (int i = 0; i < twos; ++i) Double(digits);
  digits.append(std::max(tens, 0), '0');
  const size_t whole = digits.size() - std::min<size_t>(std::max(-tens, 0), digits.size());
  const absl::int128 max = absl::int128(std::numeric_limits<int64_t>::max()) * 1000;
  absl::int128 value = 0;
  for (size_t i = 0; i < whole && value <= max; ++i) value = value * 10 + (digits[i] - '0');
  if (digits.find_first_not_of('0', whole) != std::string::npos) ++value;
  return value <= max ? std::optional(value) : std::nullopt;
}

absl::Status Refuse(absl::string_view text, absl::string_view why) {
  return absl::InvalidArgumentError(
      absl::StrCat(base::Quoted(text.substr(0, kMaxLength)), " ", why));
}

}  // namespace

absl::StatusOr<Quantity> Quantity::Parse(absl::string_view text) {
  if (text.size() > kMaxLength) return Refuse(text, "begins a quantity of over 64 bytes");
  absl::string_view rest = text;
  const bool negative = absl::ConsumePrefix(&rest, "-");
  if (!negative) absl::ConsumePrefix(&rest, "+");
  const std::string whole = ConsumeDigits(rest);
  const std::string fraction = absl::ConsumePrefix(&rest, ".") ? ConsumeDigits(rest) : "";
  const std::optional<Scale> scale = ParseSuffix(rest);
  if (!scale || (whole.empty() && fraction.empty())) {
    return Refuse(text, "is not a quantity such as 2, 250m, 1.5G or 512Mi");
  }
  const std::optional<absl::int128> milli =
      Evaluate(whole + fraction, scale->tens + 3 - static_cast<int>(fraction.size()), scale->twos);
  if (!milli) return Refuse(text, "is beyond the largest quantity, 2^63 - 1");
  Quantity quantity(0, scale->notation);
  quantity.milli_ = negative ? -*milli : *milli;
  return quantity;
}

std::string Quantity::ToString() const {
  if (milli_ == 0) return "0";
  if (!is_whole()) {
    const absl::int128 size = is_negative() ? -milli_ : milli_;
    const auto whole = static_cast<int64_t>(size / 1000);
    const auto rest = static_cast<int>(size % 1000);
    return absl::StrCat(is_negative() ? "-" : "", whole > 0 ? absl::StrCat(whole) : "",
                        absl::Dec(rest, whole > 0 ? absl::kZeroPad3 : absl::kNoPad),
                        notation_ == Notation::kExponent ? "e-3" : "m");
  }
  int64_t number = units();
  const bool binary = notation_ == Notation::kBinary && (number >= 1024 || number <= -1024);
  const int base = binary ? 1024 : 1000;
  int step = 0;
  for (; number % base == 0; ++step) number /= base;
  if (notation_ == Notation::kExponent && step > 0) return absl::StrCat(number, "e", 3 * step);
  return absl::StrCat(number, binary ? kBinarySuffixes[step] : kDecimalSuffixes[step]);
}

int64_t Quantity::units() const {
  return static_cast<int64_t>((milli_ + (is_negative() ? -999 : 999)) / 1000);
}

Quantity Quantity::SaturatingSub(const Quantity& other) const {
  Quantity rest = *this;
  rest.milli_ = std::max(milli_ - other.milli_, absl::int128(0));
  return rest;
}

}  // namespace mooring::kube
