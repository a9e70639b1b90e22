#include "kubelet/config/configz.h"

#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "boost/json/serialize.hpp"
#include "boost/json/value.hpp"
#include "kubelet/config/settings.h"

namespace mooring::kubelet {
namespace {

namespace json = boost::json;

// Formats a duration as Go does, with every unit below the largest: 2m0s where Abseil writes 2m.
std::string GoDuration(absl::Duration duration) {
  if (duration == absl::ZeroDuration()) return "0s";
  if (duration < absl::ZeroDuration()) return "-" + GoDuration(-duration);
  if (duration < absl::Minutes(1)) return absl::FormatDuration(duration);
  const int64_t hours = absl::IDivDuration(duration, absl::Hours(1), &duration);
  const int64_t minutes = absl::IDivDuration(duration, absl::Minutes(1), &duration);
  return absl::StrCat(hours == 0 ? "" : absl::StrCat(hours, "h"), minutes, "m",
                      absl::ToDoubleSeconds(duration), "s");
}

// Converts one setting to JSON.
struct ValueOf {
  const Options& options;

  template <typename T>
  json::value operator()(T Options::* member) const {
    return json::value(options.*member);
  }
  json::value operator()(absl::Duration Options::* member) const {
    return json::value(GoDuration(options.*member));
  }
  json::value operator()(InSeconds seconds) const {
    return absl::ToInt64Seconds(options.*seconds.member);
  }
  json::value operator()(Choice choice) const {
    return json::value(std::string(options.*choice.member ? choice.on : choice.off));
  }
  template <typename T>
  json::value operator()(std::vector<T> Options::* member) const {
    return json::array((options.*member).begin(), (options.*member).end());
  }
  json::value operator()(StringMap Options::* member) const {
    json::object object;
    for (const auto& [key, value] : options.*member) object[key] = value;
    return object;
  }
  json::value operator()(std::vector<Taint> Options::* member) const {
    json::array taints;
    for (const Taint& taint : options.*member) {
      taints.push_back({{"key", taint.key}, {"value", taint.value}, {"effect", taint.effect}});
    }
    return taints;
  }
};

}  // namespace

std::string ConfigzJson(const Options& options) {
  json::value config;
  for (const SettingGroup& group : SettingGroups()) {
    for (const Setting& setting : group.settings) {
      if (setting.field.empty()) continue;
      json::value* place = &config;
      for (const absl::string_view key : absl::StrSplit(setting.field, '.')) {
        if (place->is_null()) place->emplace_object();
        place = &place->as_object()[std::string(key)];
      }
      *place = std::visit(ValueOf{options}, setting.target);
    }
  }
  return json::serialize(json::object{{"kubeletconfig", config}});
}

}  // namespace mooring::kubelet
