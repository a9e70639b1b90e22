#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "mooring/options.h"

namespace mooring::kubelet {

using StringMap = std::map<std::string, std::string>;

// A bool that is written as one of two words.
struct Choice {
  bool Options::* member;
  absl::string_view off;
  absl::string_view on;
};

// A duration that is written as whole seconds.
struct InSeconds {
  absl::Duration Options::* member;
};

// A setting that Mooring uses. The file reader, the flags, --help and /configz all come from these.
struct Setting {
  // What is special about the way a setting is written.
  enum class Syntax {
    kPlain,
    kPath,        // In the main file, a relative path starts at that file's directory.
    kKeepsZero,   // In a file, 0 is a value and does not mean the default.
    kLastWins,    // A repeated flag replaces the list and does not add to it.
    kThresholds,  // The flag's pairs are written "signal<value".
    kLabels,      // In the flag, "key" alone means "key=".
    kIpAddress,   // An empty flag leaves the value as it is.
  };

  absl::string_view field;  // Its dotted path in a KubeletConfiguration, or empty if it has none.
  absl::string_view flag;   // Empty if it has no flag.
  std::variant<std::string Options::*, bool Options::*, int Options::*, absl::Duration Options::*,
               std::vector<std::string> Options::*, std::vector<int> Options::*,
               StringMap Options::*, std::vector<Taint> Options::*, Choice, InSeconds>
      target;
  absl::string_view help;
  Syntax syntax = Syntax::kPlain;
};

struct SettingGroup {
  absl::string_view heading;
  absl::Span<const Setting> settings;
};

absl::Span<const SettingGroup> SettingGroups();

// Returns null if Mooring does not use the field.
const Setting* FindSetting(absl::string_view field);

// A kubelet setting that Mooring accepts but does not use. Only its type is checked.
struct UnusedSetting {
  enum class Type { kSwitch, kNumber, kDuration, kText, kList, kMap, kAny };

  absl::string_view field;
  absl::string_view flag;
  Type type;
};

absl::Span<const UnusedSetting> UnusedSettings();

}  // namespace mooring::kubelet
