#include "kubelet/config/flags.h"

#include <utility>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/config/flags.h"
#include "base/util/try.h"
#include "kubelet/config/complete.h"
#include "kubelet/config/draft.h"
#include "kubelet/config/files.h"
#include "kubelet/config/settings.h"

namespace mooring::kubelet {
namespace {

constexpr char kDescription[] =
    "Joins this machine to a Kubernetes cluster and keeps it a member. Takes the kubelet's flags\n"
    "and files: --config is read first, then --config-dir, and flags override both. Kubelet flags\n"
    "that are not listed here are accepted and logged as unused.";

absl::Status NotLike(absl::string_view item, absl::string_view form) {
  return absl::InvalidArgumentError(
      absl::StrCat("\"", absl::Utf8SafeCEscape(item), "\" must be written ", form));
}

absl::Status AddPairs(absl::string_view text, char separator, StringMap& map) {
  for (const std::string& item : base::SplitList(text)) {
    const std::vector<absl::string_view> parts =
        absl::StrSplit(item, absl::MaxSplits(separator, 1));
    if (parts.size() != 2) return NotLike(item, std::string("KEY") + separator + "VALUE");
    map[std::string(absl::StripAsciiWhitespace(parts[0]))] =
        std::string(absl::StripAsciiWhitespace(parts[1]));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Taint>> ParseTaints(absl::string_view text) {
  std::vector<Taint> taints;
  for (const std::string& item : base::SplitList(text)) {
    const std::vector<std::string> parts = absl::StrSplit(item, ':');
    if (parts.size() != 2) return NotLike(item, "KEY=VALUE:EFFECT or KEY:EFFECT");
    const std::pair<std::string, std::string> pair =
        absl::StrSplit(parts[0], absl::MaxSplits('=', 1));
    taints.push_back({.key = pair.first, .value = pair.second, .effect = parts[1]});
  }
  return taints;
}

// Adds one setting's flag.
struct FlagAdder {
  const Setting& setting;
  base::FlagSet& flags;
  Options& options;

  void Add(base::FlagSet::Setter set, std::string default_text = "") const {
    flags.Add({std::string(setting.flag), std::string(setting.help), std::move(set),
               std::move(default_text)});
  }

  template <typename T>
  void operator()(T Options::* member) const {
    flags.Add(std::string(setting.flag), &(options.*member), std::string(setting.help));
  }
  void operator()(InSeconds seconds) const { (*this)(seconds.member); }

  void operator()(std::vector<std::string> Options::* member) const {
    if (setting.quirk != Setting::Quirk::kLastWins) {
      return operator()<std::vector<std::string>>(member);
    }
    Add([&list = options.*member](absl::string_view text) {
      list = base::SplitList(text);
      return absl::OkStatus();
    });
  }

  void operator()(Choice choice) const {
    bool& target = options.*choice.member;
    const auto set = [&target, choice](absl::string_view word) {
      target = word == choice.on;
      if (target || word == choice.off) return absl::OkStatus();
      return NotLike(word,
                     absl::StrCat(choice.on, " or ", choice.off.empty() ? "\"\"" : choice.off));
    };
    Add(set, std::string(target ? choice.on : choice.off));
  }

  // The first use replaces what the files gave; further ones add to it.
  void operator()(StringMap Options::* member) const {
    StringMap& map = options.*member;
    const std::string separator = setting.quirk == Setting::Quirk::kThresholds ? "<" : "=";
    const auto set = [&map, separator, first = true](absl::string_view text) mutable {
      if (std::exchange(first, false)) map.clear();
      return AddPairs(text, separator[0], map);
    };
    Add(set, absl::StrJoin(map, ", ", absl::PairFormatter(separator)));
  }

  void operator()(std::vector<Taint> Options::* member) const {
    Add([&taints = options.*member](absl::string_view text) -> absl::Status {
      MOORING_ASSIGN(taints, ParseTaints(text));
      return absl::OkStatus();
    });
  }
};

void AddUnusedFlag(const UnusedSetting& setting, base::FlagSet& flags, Draft& draft) {
  using enum UnusedSetting::Type;
  const auto set = [&setting, &draft](absl::string_view text) {
    draft.unused.erase(std::string(setting.field));
    if (!text.empty()) draft.unused.insert(absl::StrCat("--", setting.flag));
    if (setting.type == kSwitch) return base::ParseBool(text).status();
    if (setting.type == kDuration) return base::ParseDuration(text).status();
    return absl::OkStatus();
  };
  flags.Add({.name = std::string(setting.flag), .set = set, .is_switch = setting.type == kSwitch});
}

struct ConfigPaths {
  std::string file;
  std::string directory;
};

base::FlagSet RunFlags(ConfigPaths& paths, Draft& draft) {
  base::FlagSet flags("mooring [run] [FLAGS]", kDescription);
  flags.Section("Configuration files");
  flags.Add("config", &paths.file, "A KubeletConfiguration `FILE`, in YAML or JSON.");
  flags.Add("config-dir", &paths.directory,
            "A `DIRECTORY` of *.conf drop-ins, applied in the order of their names.");
  for (const SettingGroup& group : SettingGroups()) {
    flags.Section(std::string(group.heading));
    for (const Setting& setting : group.settings) {
      if (setting.flag.empty()) continue;
      std::visit(FlagAdder{setting, flags, draft.options}, setting.target);
    }
  }
  for (const UnusedSetting& setting : UnusedSettings()) {
    if (!setting.flag.empty()) AddUnusedFlag(setting, flags, draft);
  }
  return flags;
}

absl::Status ApplyFlags(const std::vector<std::string>& args, ConfigPaths& paths, Draft& draft) {
  base::FlagSet flags = RunFlags(paths, draft);
  MOORING_TRY(flags.Parse(args));
  if (flags.help_wanted()) return absl::InvalidArgumentError(RunFlagsHelp());
  for (const SettingGroup& group : SettingGroups()) {
    for (const Setting& setting : group.settings) {
      if (!flags.Given(setting.flag)) continue;
      draft.origins[std::string(setting.field)] = absl::StrCat("--", setting.flag);
    }
  }
  return absl::OkStatus();
}

void DescribeUnused(Draft& draft) {
  for (const char* name :
       {"staticPodPath", "staticPodURL", "--pod-manifest-path", "--manifest-url"}) {
    if (draft.unused.erase(name) == 0) continue;
    draft.options.warnings.push_back(
        absl::StrCat(name, " is set, but Mooring runs no static pods"));
  }
  if (draft.unused.empty()) return;
  draft.options.notes.push_back(absl::StrCat("Kubelet settings that are accepted but unused: ",
                                             absl::StrJoin(draft.unused, ", ")));
}

}  // namespace

absl::StatusOr<Options> ReadOptions(base::Files& files, const std::vector<std::string>& args) {
  // The flags name the files and then override them, so they are read twice.
  ConfigPaths paths;
  Draft first_pass;
  MOORING_TRY(ApplyFlags(args, paths, first_pass));
  Draft draft;
  MOORING_TRY(ReadConfigFiles(files, paths.file, paths.directory, draft));
  MOORING_TRY(ApplyFlags(args, paths, draft));
  MOORING_TRY(CheckSettings(draft.options, draft.origins));
  DescribeUnused(draft);
  return std::move(draft.options);
}

absl::StatusOr<Options> OptionsFromFlags(const std::vector<std::string>& args) {
  return ReadOptions(*base::RealFiles(), args);
}

std::string RunFlagsHelp() {
  ConfigPaths paths;
  Draft draft;
  return RunFlags(paths, draft).Help();
}

}  // namespace mooring::kubelet
