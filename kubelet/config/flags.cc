#include "kubelet/config/flags.h"

#include <initializer_list>
#include <utility>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/config/flags.h"
#include "base/thread/no_throw.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kubelet/config/complete.h"
#include "kubelet/config/draft.h"
#include "kubelet/config/files.h"
#include "kubelet/config/join_files.h"
#include "kubelet/config/kubelet_version.h"
#include "kubelet/config/normalize.h"
#include "kubelet/config/settings.h"

namespace mooring::kubelet {
namespace {

constexpr char kKubeadmKubeconfig[] = "/etc/kubernetes/kubelet.conf";
constexpr char kKubeadmBootstrapKubeconfig[] = "/etc/kubernetes/bootstrap-kubelet.conf";

constexpr char kDescription[] =
    "Joins this machine to a Kubernetes cluster and keeps it a member. Takes the kubelet's flags\n"
    "and files: --config is read first, then --config-dir, and flags override both. Kubelet flags\n"
    "that are not listed here are accepted and logged as unused. With neither kubeconfig flag, it\n"
    "uses what `mooring join` stored in --root-dir.";

absl::Status FormError(absl::string_view item, absl::string_view form) {
  return absl::InvalidArgumentError(absl::StrCat(base::Quoted(item), " must be written ", form));
}

absl::Status AddPairs(absl::string_view text, char separator, bool value_optional, StringMap& map) {
  for (const std::string& item : base::SplitList(text)) {
    if (!value_optional && !absl::StrContains(item, separator)) {
      return FormError(item, std::string("KEY") + separator + "VALUE");
    }
    const std::pair<absl::string_view, absl::string_view> pair =
        absl::StrSplit(item, absl::MaxSplits(separator, 1));
    map[std::string(absl::StripAsciiWhitespace(pair.first))] =
        std::string(absl::StripAsciiWhitespace(pair.second));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Taint>> ParseTaints(absl::string_view text) {
  std::vector<Taint> taints;
  for (const std::string& item : base::SplitList(text)) {
    // This is kubectl's syntax for removing a taint, which the kubelet parses and then ignores.
    if (absl::EndsWith(item, "-")) continue;
    const std::vector<std::string> parts = absl::StrSplit(item, ':');
    if (parts.size() != 2) return FormError(item, "KEY=VALUE:EFFECT or KEY:EFFECT");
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

  void operator()(std::string Options::* member) const {
    const bool ignore_empty = setting.syntax == Setting::Syntax::kIpAddress;
    const auto set = [&target = options.*member, ignore_empty](absl::string_view text) {
      if (!text.empty() || !ignore_empty) target = std::string(text);
      return absl::OkStatus();
    };
    Add(set, options.*member);
  }

  void operator()(absl::Duration Options::* member) const {
    const auto set = [&target = options.*member](absl::string_view text) -> absl::Status {
      MOORING_ASSIGN(target, base::ParseSignedDuration(text));
      return absl::OkStatus();
    };
    Add(set, absl::FormatDuration(options.*member));
  }

  void operator()(std::vector<std::string> Options::* member) const {
    if (setting.syntax != Setting::Syntax::kLastWins) {
      return operator()<std::vector<std::string>>(member);
    }
    const auto set = [&list = options.*member](absl::string_view text) {
      list = base::SplitList(text);
      return absl::OkStatus();
    };
    Add(set, absl::StrJoin(options.*member, ","));
  }

  // The first use replaces what the files gave, and further uses add to it.
  void operator()(std::vector<int> Options::* member) const {
    Add([&list = options.*member, first = true](absl::string_view text) mutable -> absl::Status {
      if (first) list.clear();
      first = false;
      for (const std::string& item : base::SplitList(text)) {
        MOORING_ASSIGN(list.emplace_back(), base::ParseInt(item));
      }
      return absl::OkStatus();
    });
  }

  void operator()(Choice choice) const {
    bool& target = options.*choice.member;
    const auto set = [&target, choice](absl::string_view word) {
      target = word == choice.on;
      if (target || word == choice.off) return absl::OkStatus();
      return FormError(word,
                       absl::StrCat(choice.on, " or ", choice.off.empty() ? "\"\"" : choice.off));
    };
    Add(set, std::string(target ? choice.on : choice.off));
  }

  // The first use replaces what the files gave, and further uses add to it.
  void operator()(StringMap Options::* member) const {
    Add([&map = options.*member, syntax = setting.syntax,
         first = true](absl::string_view text) mutable {
      if (first) map.clear();
      first = false;
      return AddPairs(text, syntax == Setting::Syntax::kThresholds ? '<' : '=',
                      syntax == Setting::Syntax::kLabels, map);
    });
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
    if (setting.type == kDuration) return base::ParseSignedDuration(text).status();
    return absl::OkStatus();
  };
  flags.Add({.name = std::string(setting.flag), .set = set, .is_switch = setting.type == kSwitch});
}

// The flags that are not options: which files to read, and what to print in place of running.
struct Invocation {
  enum class Print { kNothing, kHelp, kVersion, kRawVersion };

  std::string config_file;
  std::string config_dir;
  Print print = Print::kNothing;
};

// As in the kubelet, the last --version decides whether the version is printed.
absl::Status SetVersion(absl::string_view text, Invocation& invocation, Options& options) {
  using enum Invocation::Print;
  if (absl::StartsWith(text, "v")) {
    MOORING_TRY(CheckKubeletVersion(text));
    options.kubelet_version = std::string(text);
    invocation.print = kNothing;
  } else if (text == "raw") {
    invocation.print = kRawVersion;
  } else if (const absl::StatusOr<bool> print = base::ParseBool(text); print.ok()) {
    invocation.print = *print ? kVersion : kNothing;
  } else {
    return FormError(text, "true, false, raw, or as a version such as v1.34.3");
  }
  return absl::OkStatus();
}

base::FlagSet RunFlags(Invocation& invocation, Draft& draft) {
  base::FlagSet flags("mooring [run] [FLAGS]", kDescription);
  flags.AllowFlagsAsValues(&draft.options.warnings);
  flags.Section("Configuration files and the version");
  flags.Add("config", &invocation.config_file, "A KubeletConfiguration `FILE`, in YAML or JSON.");
  flags.Add("config-dir", &invocation.config_dir,
            "A `DIRECTORY` of *.conf drop-ins, applied in the order of their names.");
  flags.Add(
      {.name = "version",
       .help = "Print the kubelet version and exit; --version=raw prints more. "
               "--version=vX.Y.Z runs the node and reports that version to the cluster.",
       .set = [&](absl::string_view text) { return SetVersion(text, invocation, draft.options); },
       .is_switch = true});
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

absl::StatusOr<Invocation> ApplyFlags(const std::vector<std::string>& args, Draft& draft) {
  Invocation invocation;
  base::FlagSet flags = RunFlags(invocation, draft);
  MOORING_TRY(flags.Parse(args));
  if (flags.help_wanted()) invocation.print = Invocation::Print::kHelp;
  for (const SettingGroup& group : SettingGroups()) {
    for (const Setting& setting : group.settings) {
      if (!flags.Given(setting.flag)) continue;
      draft.origins[std::string(setting.field)] = absl::StrCat("--", setting.flag);
      draft.invalid.erase(std::string(setting.field));
    }
  }
  return invocation;
}

// Supplies the kubeconfigs when no flag names one: those of `mooring join`, or else kubeadm's.
absl::Status UseStoredJoin(base::Files& files, const std::string& root_dir, Draft& draft) {
  // A file that cannot be examined counts as present, so that reading it reports the cause.
  const auto exists = [&files](const std::string& path) {
    return files.Kind(path).value_or(base::FileKind::kOther) != base::FileKind::kMissing;
  };
  const JoinFiles join(root_dir);
  if (exists(join.config)) {
    draft.options.bootstrap_kubeconfig = join.bootstrap_kubeconfig;
    return ReadConfigFiles(files, join.config, "", draft);
  }
  if (exists(join.ca) && exists(base::JoinPath(root_dir, "kubeconfig"))) {
    draft.options.bootstrap_kubeconfig = join.bootstrap_kubeconfig;
    draft.options.client_ca_file = join.ca;
    draft.options.warnings.push_back(
        absl::StrCat(join.config,
                     " is missing, so the node runs with default settings; run `mooring join` "
                     "again to restore it"));
    return absl::OkStatus();
  }
  if (root_dir == Options().root_dir &&
      (exists(kKubeadmKubeconfig) || exists(kKubeadmBootstrapKubeconfig))) {
    draft.options.kubeconfig = kKubeadmKubeconfig;
    draft.options.bootstrap_kubeconfig = kKubeadmBootstrapKubeconfig;
    draft.options.notes.push_back(
        absl::StrCat("No kubeconfig was given; using ", kKubeadmKubeconfig));
  }
  return absl::OkStatus();
}

// Lists the unused settings in one note, with a warning for each that an operator may rely on.
void DescribeUnused(Draft& draft) {
  const auto warn = [&draft](std::initializer_list<const char*> names, absl::string_view fact) {
    for (const char* name : names) {
      if (draft.unused.erase(name) == 0) continue;
      draft.options.warnings.push_back(absl::StrCat(name, " is set, but ", fact));
    }
  };
  warn({"staticPodPath", "staticPodURL", "--pod-manifest-path", "--manifest-url"},
       "Mooring runs no static pods");
  warn({"clientCertificateKeyAlgorithm", "serverCertificateKeyAlgorithm"},
       "the keys that Mooring makes are always ECDSA P-256");
  if (draft.unused.empty()) return;
  draft.options.notes.push_back(absl::StrCat("Kubelet settings that are accepted but unused: ",
                                             absl::StrJoin(draft.unused, ", ")));
}

}  // namespace

absl::StatusOr<Options> ReadOptions(base::Files& files, const std::vector<std::string>& args) {
  if (const std::optional<std::string> text = RequestedText(args)) {
    return absl::InvalidArgumentError(*text);
  }
  // The flags name the files and then override them, so they are applied twice.
  Draft flags_only;
  MOORING_ASSIGN(const Invocation invocation, ApplyFlags(args, flags_only));
  Draft draft;
  if (flags_only.options.kubeconfig.empty() && flags_only.options.bootstrap_kubeconfig.empty()) {
    MOORING_TRY(UseStoredJoin(files, flags_only.options.root_dir, draft));
  }
  MOORING_TRY(ReadConfigFiles(files, invocation.config_file, invocation.config_dir, draft));
  MOORING_TRY(ApplyFlags(args, draft).status());
  if (!draft.invalid.empty()) return draft.invalid.begin()->second;
  NormalizeKubeletValues(draft.options);
  MOORING_TRY(CheckSettings(draft.options, draft.origins));
  DescribeUnused(draft);
  return std::move(draft.options);
}

absl::StatusOr<Options> OptionsFromFlags(const std::vector<std::string>& args) {
  return base::NoThrow([&] { return ReadOptions(*base::RealFiles(), args); });
}

std::optional<std::string> RequestedText(const std::vector<std::string>& args) {
  using enum Invocation::Print;
  Draft draft;
  const Invocation::Print print = ApplyFlags(args, draft).value_or(Invocation()).print;
  if (print == kNothing) return std::nullopt;
  if (print == kHelp) return RunFlagsHelp();
  return FormatKubeletVersion(draft.options, /*raw=*/print == kRawVersion);
}

std::string RootDirFromFlags(const std::vector<std::string>& args) {
  Draft draft;
  ApplyFlags(args, draft).IgnoreError();  // ReadOptions reports it.
  return draft.options.root_dir;
}

std::string RunFlagsHelp() {
  Invocation invocation;
  Draft draft;
  return RunFlags(invocation, draft).Help();
}

}  // namespace mooring::kubelet
