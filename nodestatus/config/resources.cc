#include "nodestatus/config/resources.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/util/text.h"
#include "base/util/try.h"

namespace mooring::nodestatus {
namespace {

constexpr int kMaxCpu = 65535;
constexpr absl::string_view kReservable[] = {"cpu", "memory", "ephemeral-storage", "pid"};
constexpr absl::string_view kSignals[] = {
    "memory.available",      "allocatableMemory.available", "nodefs.available",
    "nodefs.inodesFree",     "imagefs.available",           "imagefs.inodesFree",
    "containerfs.available", "containerfs.inodesFree",      "pid.available"};

template <size_t N>
absl::Status CheckKnown(const std::string& name, const absl::string_view (&known)[N]) {
  if (std::ranges::count(known, name) > 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(base::Quoted(name), " is not one of ", absl::StrJoin(known, ", ")));
}

absl::StatusOr<kube::Quantity> ParseAmount(const std::string& name, absl::string_view text) {
  const absl::StatusOr<kube::Quantity> amount = kube::Quantity::Parse(text);
  if (!amount.ok()) return base::Within(name, amount.status());
  if (amount->is_negative()) return absl::InvalidArgumentError(name + " must not be negative");
  return amount;
}

// The amount in thousandths, with the finer fractions that kube::Quantity rounds up.
double Millis(absl::string_view text, const kube::Quantity& amount) {
  double scale = 1000;
  for (const auto& [suffix, thousandths] : {std::pair("m", 1.0), {"u", 1e-3}, {"n", 1e-6}}) {
    if (absl::ConsumeSuffix(&text, suffix)) scale = thousandths;
  }
  double number = 0;
  return absl::SimpleAtod(text, &number) ? number * scale
                                         : static_cast<double>(amount.units()) * 1000;
}

// Counts the CPUs in a list such as "0-3,8".
absl::StatusOr<int64_t> CountCpus(absl::string_view list) {
  std::vector<bool> listed(kMaxCpu + 1);
  for (const absl::string_view range : absl::StrSplit(list, ',')) {
    const std::vector<absl::string_view> ends = absl::StrSplit(range, absl::MaxSplits('-', 1));
    int first = 0;
    int last = 0;
    if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last) ||
        first > last || last > kMaxCpu) {
      return absl::InvalidArgumentError(
          "reservedSystemCPUs (--reserved-cpus) must be a list such as 0-3,8");
    }
    std::fill(listed.begin() + first, listed.begin() + last + 1, true);
  }
  return std::ranges::count(listed, true);
}

}  // namespace

absl::StatusOr<Reservations> Reservations::Parse(const Settings& settings) {
  Reservations result;
  result.allocatable_ignores_eviction_ = settings.allocatable_ignores_eviction;
  for (const auto& [setting, reserved] :
       {std::pair("kubeReserved (--kube-reserved)", &settings.kube_reserved),
        std::pair("systemReserved (--system-reserved)", &settings.system_reserved)}) {
    if (const absl::Status added = result.AddReserved(*reserved); !added.ok())
      return base::Within(setting, added);
  }
  if (!settings.reserved_system_cpus.empty()) {
    MOORING_ASSIGN(const int64_t cpus, CountCpus(settings.reserved_system_cpus));
    result.reserved_millicpus_ = static_cast<double>(cpus) * 1000;
  }
  for (const auto& [signal, text] : settings.eviction_hard) {
    if (const absl::Status added = result.AddLimit(signal, text); !added.ok()) {
      return base::Within("evictionHard (--eviction-hard)", added);
    }
  }
  return result;
}

absl::Status Reservations::AddReserved(const std::map<std::string, std::string>& reserved) {
  for (const auto& [name, text] : reserved) {
    MOORING_TRY(CheckKnown(name, kReservable));
    MOORING_ASSIGN(const kube::Quantity amount, ParseAmount(name, text));
    if (name == "cpu") {
      reserved_millicpus_ += Millis(text, amount);
    } else {
      reserved_.emplace(name, amount);
    }
  }
  return absl::OkStatus();
}

absl::Status Reservations::AddLimit(const std::string& signal, absl::string_view text) {
  MOORING_TRY(CheckKnown(signal, kSignals));
  if (!absl::ConsumeSuffix(&text, "%")) {
    MOORING_ASSIGN(const kube::Quantity amount, ParseAmount(signal, text));
    limits_[signal].amount = amount.units();
    return absl::OkStatus();
  }
  float percent = 0;
  if (!absl::SimpleAtof(text, &percent) || !(percent >= 0 && percent <= 100)) {
    return absl::InvalidArgumentError(signal + " must be a quantity, or from 0% to 100%");
  }
  // As in the kubelet, 100% turns a signal off, just as 0% does.
  if (percent < 100) limits_[signal].share = percent / 100;
  return absl::OkStatus();
}

int64_t Reservations::Threshold(const std::string& signal, int64_t capacity) const {
  const auto found = limits_.find(signal);
  if (found == limits_.end()) return 0;
  return found->second.amount +
         static_cast<int64_t>(static_cast<double>(capacity) * found->second.share);
}

Resources Reservations::Allocatable(const Resources& capacity) const {
  Resources left = capacity;
  const auto subtract = [&left](const std::string& name, const kube::Quantity& amount) {
    if (const auto found = left.find(name); found != left.end())
      found->second = found->second.SaturatingSub(amount);
  };
  // The kubelet subtracts the exact amount and the API server rounds the remainder up, which is the
  // same as rounding the reservation down.
  const auto millis = static_cast<int64_t>(std::min(reserved_millicpus_ + 1e-7, 1e15));
  subtract("cpu", kube::Quantity::Parse(absl::StrCat(millis, "m")).value_or(kube::Quantity()));
  for (const auto& [name, amount] : reserved_) subtract(name, amount);
  for (const auto& [name, amount] : capacity) {
    if (absl::StartsWith(name, "hugepages-")) subtract("memory", amount);
    if (allocatable_ignores_eviction_) continue;
    if (name == "memory")
      subtract(name, kube::Quantity(Threshold("memory.available", amount.units())));
    if (name == "ephemeral-storage")
      subtract(name, kube::Quantity(Threshold("nodefs.available", amount.units())));
  }
  return left;
}

}  // namespace mooring::nodestatus
