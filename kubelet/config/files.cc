#include "kubelet/config/files.h"

#include <functional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/config/flags.h"
#include "base/config/yaml.h"
#include "base/fs/absolute_path.h"
#include "base/util/try.h"
#include "kubelet/config/node_config.h"
#include "kubelet/config/settings.h"

namespace mooring::kubelet {
namespace {

using base::Yaml;

constexpr absl::string_view kApiVersion = "kubelet.config.k8s.io/v1beta1";
constexpr absl::string_view kKind = "KubeletConfiguration";
constexpr absl::string_view kMergeEviction = "mergeDefaultEvictionSettings";
constexpr size_t kMaxWarningsPerFile = 100;

// Returns zero for null and "", which kubeadm writes for a field that is not set.
absl::StatusOr<absl::Duration> ReadDuration(const Yaml& value) {
  MOORING_ASSIGN(const std::string text, value.String());
  if (text.empty()) return absl::ZeroDuration();
  const absl::StatusOr<absl::Duration> duration = base::ParseSignedDuration(text);
  return duration.ok() ? duration : value.Error(duration.status().message());
}

absl::StatusOr<Taint> ReadTaint(const Yaml& value, std::vector<std::string>& warnings) {
  if (!value.is_map()) return value.Error("must be a map, as in {key: a, effect: NoSchedule}");
  MOORING_ASSIGN(const std::vector<Yaml> entries, value.Entries());
  for (const Yaml& entry : entries) {
    const std::string key = absl::AsciiStrToLower(entry.key());
    if (key != "key" && key != "value" && key != "effect") {
      warnings.emplace_back(
          entry.Error("ignored; a taint has only key, value and effect").message());
    } else if (key != entry.key()) {
      return entry.Error(absl::StrCat("keys are case-sensitive; write ", key));
    }
  }
  Taint taint;
  MOORING_ASSIGN(taint.key, value["key"].String());
  MOORING_ASSIGN(taint.value, value["value"].String());
  MOORING_ASSIGN(taint.effect, value["effect"].String());
  return taint;
}

// Stores one field. As in the kubelet, null and a type's zero value mean the default.
struct FieldReader {
  const Setting& setting;
  const Yaml& value;
  std::function<std::string(const std::string&)> resolve_path;
  bool merge_maps;
  Options& options;
  std::vector<std::string>& warnings;

  template <typename T>
  absl::Status Store(T Options::* member, absl::StatusOr<T> read, bool keep_zero = false) const {
    MOORING_TRY(read.status());
    const bool unset = value.is_null() || (!keep_zero && *read == T());
    options.*member = unset ? Options().*member : *std::move(read);
    return absl::OkStatus();
  }

  absl::Status operator()(std::string Options::* member) const {
    MOORING_ASSIGN(std::string text, value.String());
    if (setting.syntax == Setting::Syntax::kPath && !text.empty()) {
      text = resolve_path(text);
    }
    return Store<std::string>(member, text);
  }
  absl::Status operator()(bool Options::* member) const {
    return Store(member, value.Bool(), true);
  }
  absl::Status operator()(int Options::* member) const {
    return Store(member, value.Int(), setting.syntax == Setting::Syntax::kKeepsZero);
  }
  absl::Status operator()(absl::Duration Options::* member) const {
    return Store(member, ReadDuration(value));
  }
  absl::Status operator()(InSeconds seconds) const {
    MOORING_ASSIGN(const int count, value.Int());
    return Store<absl::Duration>(seconds.member, absl::Seconds(count));
  }
  absl::Status operator()(std::vector<std::string> Options::* member) const {
    return Store(member, value.Strings());
  }
  absl::Status operator()(std::vector<int> Options::* member) const {
    MOORING_ASSIGN(const std::vector<Yaml> items, value.Items());
    std::vector<int> numbers;
    for (const Yaml& item : items) {
      MOORING_ASSIGN(numbers.emplace_back(), item.Int());
    }
    return Store<std::vector<int>>(member, numbers);
  }
  absl::Status operator()(Choice choice) const {
    MOORING_ASSIGN(const std::string word, value.String());
    if (!word.empty() && word != choice.on && word != choice.off) {
      return value.Error(absl::StrCat("must be ", choice.off, " or ", choice.on));
    }
    return Store<bool>(choice.member, word == choice.on);
  }
  absl::Status operator()(std::vector<Taint> Options::* member) const {
    MOORING_ASSIGN(const std::vector<Yaml> items, value.Items());
    std::vector<Taint> taints;
    for (const Yaml& item : items) {
      MOORING_ASSIGN(taints.emplace_back(), ReadTaint(item, warnings));
    }
    return Store<std::vector<Taint>>(member, taints);
  }
  absl::Status operator()(StringMap Options::* member) const {
    MOORING_ASSIGN(const std::vector<Yaml> entries, value.Entries());
    StringMap map = merge_maps && !value.is_null() ? options.*member : StringMap();
    for (const Yaml& entry : entries) {
      MOORING_ASSIGN(map[entry.key()], entry.String());
      if (entry.is_null()) map.erase(entry.key());
    }
    options.*member = std::move(map);
    return absl::OkStatus();
  }
};

// Returns whether the value differs from its type's zero value, or an error if it has another type.
absl::StatusOr<bool> IsSet(const Yaml& value, UnusedSetting::Type type) {
  using enum UnusedSetting::Type;
  if (type == kSwitch) MOORING_TRY(value.Bool().status());
  if (type == kNumber) MOORING_TRY(value.Number().status());
  if (type == kDuration) MOORING_TRY(ReadDuration(value).status());
  if (type == kText) MOORING_TRY(value.String().status());
  if (type == kList) MOORING_TRY(value.Items().status());
  if (type == kMap) MOORING_TRY(value.Entries().status());
  if (value.is_null()) return false;
  if (value.is_scalar()) {
    const std::string text = *value.String();
    return !text.empty() && text != "0" && text != "0s";
  }
  if (!value.is_map()) return !value.Items()->empty();
  const std::vector<Yaml> entries = *value.Entries();
  return absl::c_any_of(entries, [](const Yaml& entry) { return *IsSet(entry, kAny); });
}

std::vector<std::string> AllFields() {
  std::vector<std::string> fields = {"apiVersion", "kind", std::string(kMergeEviction)};
  for (const SettingGroup& group : SettingGroups()) {
    for (const Setting& setting : group.settings) fields.emplace_back(setting.field);
  }
  for (const UnusedSetting& setting : UnusedSettings()) fields.emplace_back(setting.field);
  std::erase(fields, "");
  return fields;
}

// Returns the keys that are valid under `prefix`, which is "" or ends in a dot.
std::vector<std::string> KeysUnder(absl::string_view prefix) {
  std::vector<std::string> keys;
  for (const std::string& whole : AllFields()) {
    absl::string_view field = whole;
    if (absl::ConsumePrefix(&field, prefix)) keys.emplace_back(field.substr(0, field.find('.')));
  }
  return keys;
}

// Returns the end of a message that says what to write in place of an unknown key, or "".
std::string Advice(const std::string& key, const std::vector<std::string>& siblings) {
  const auto spelled_as = [&key](absl::string_view flag) {
    std::string letters(flag);
    std::erase(letters, '-');
    return !flag.empty() && (key == flag || absl::EqualsIgnoreCase(key, letters));
  };
  for (const SettingGroup& group : SettingGroups()) {
    for (const Setting& setting : group.settings) {
      if (setting.field.empty() && spelled_as(setting.flag)) {
        return absl::StrCat("; it exists only as the flag --", setting.flag);
      }
      if (spelled_as(setting.flag) || setting.field == key ||
          absl::EndsWith(setting.field, "." + key)) {
        return absl::StrCat("; did you mean ", setting.field,
                            absl::StrContains(setting.field, '.') ? ", as nested keys?" : "?");
      }
    }
  }
  const std::string suggestion = base::Suggest(key, siblings);
  return suggestion.empty() ? "" : absl::StrCat("; did you mean ", suggestion, "?");
}

// The report frequency defaults to the update frequency if only that one is set. The kubelet
// applies this rule after the main file, and again after the last drop-in.
struct FrequencyDefault {
  bool update_is_set = false;
  bool report_is_set = false;

  void Apply(Options& options) {
    if (update_is_set && !report_is_set) {
      options.node_status_report_frequency = options.node_status_update_frequency;
    }
    update_is_set = report_is_set = true;
  }
};

// Applies one file. A drop-in is a JSON merge patch: maps merge by key, and null removes a value.
class FileReader {
 public:
  FileReader(base::Files& files, const std::string& path, bool is_drop_in, Draft& draft,
             FrequencyDefault& frequencies)
      : files_(files),
        path_(path),
        is_drop_in_(is_drop_in),
        draft_(draft),
        frequencies_(frequencies) {}

  absl::Status Read(absl::string_view text) {
    MOORING_ASSIGN(const Yaml root, Yaml::Parse(text, path_, &warnings_));
    if (root.is_null()) {
      if (is_drop_in_) return absl::OkStatus();
      return absl::InvalidArgumentError(absl::StrCat(path_, ": the file is empty"));
    }
    MOORING_TRY(Expect(root, "kind", kKind));
    MOORING_TRY(Expect(root, "apiVersion", kApiVersion));
    MOORING_TRY(ReadMap(root, ""));
    MOORING_TRY(AddDefaultThresholds(root));
    if (warnings_.size() > kMaxWarningsPerFile) {
      warnings_.resize(kMaxWarningsPerFile);
      warnings_.push_back(absl::StrCat(path_, ": further warnings are left out"));
    }
    absl::c_move(warnings_, std::back_inserter(draft_.options.warnings));
    return absl::OkStatus();
  }

 private:
  static absl::Status Expect(const Yaml& root, absl::string_view key, absl::string_view wanted) {
    MOORING_TRY(root.Entries().status());
    MOORING_ASSIGN(const std::string found, root[key].String());
    if (found == wanted) return absl::OkStatus();
    return root[key].Error(absl::StrCat(found.empty() ? "missing" : "not what --config reads",
                                        "; write \"", key, ": ", wanted, "\""));
  }

  absl::Status ReadMap(const Yaml& map, const std::string& prefix) {
    const std::vector<std::string> keys = KeysUnder(prefix);
    MOORING_ASSIGN(std::vector<Yaml> entries, map.Entries());
    if (map.is_null()) {
      for (const std::string& key : keys) entries.push_back(map[key]);
    }
    for (const Yaml& entry : entries) {
      const auto known = absl::c_find_if(
          keys, [&](const std::string& key) { return absl::EqualsIgnoreCase(key, entry.key()); });
      if (known == keys.end()) {
        if (warnings_.size() > kMaxWarningsPerFile) continue;
        const std::string problem = "unknown key, ignored" + Advice(entry.key(), keys);
        warnings_.emplace_back(entry.Error(problem).message());
      } else if (*known != entry.key()) {
        return entry.Error(absl::StrCat("keys are case-sensitive; write ", *known));
      } else {
        MOORING_TRY(ReadField(entry, prefix + entry.key()));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadField(const Yaml& value, const std::string& field) {
    if (field == "apiVersion" || field == "kind" || field == kMergeEviction) {
      return absl::OkStatus();
    }
    if (const Setting* setting = FindSetting(field)) return ReadSetting(value, *setting);
    for (const UnusedSetting& unused : UnusedSettings()) {
      if (unused.field != field) continue;
      MOORING_ASSIGN(const bool is_set, IsSet(value, unused.type));
      if (is_set) draft_.unused.insert(field);
      if (!is_set && !value.is_map()) draft_.unused.erase(field);
      return absl::OkStatus();
    }
    return ReadMap(value, field + ".");
  }

  absl::Status ReadSetting(const Yaml& value, const Setting& setting) {
    const auto store_in = [&](Options& options, std::vector<std::string>& warnings) {
      const auto resolve = [this](const std::string& path) { return ResolvePath(path); };
      return std::visit(FieldReader{setting, value, resolve, is_drop_in_, options, warnings},
                        setting.target);
    };
    const std::string field(setting.field);
    MOORING_TRY(store_in(draft_.options, warnings_));
    draft_.origins[field] = value.Where();
    if (field == "nodeStatusUpdateFrequency") {
      frequencies_.update_is_set = *ReadDuration(value) != absl::ZeroDuration();
    } else if (field == "nodeStatusReportFrequency") {
      frequencies_.report_is_set = *ReadDuration(value) != absl::ZeroDuration();
    }

    // The value is checked among defaults, so that any error is about this line.
    Options alone{.node_name = "node"};
    std::vector<std::string> repeated_warnings;
    MOORING_TRY(store_in(alone, repeated_warnings));
    const absl::Status checked = ParseNodeConfig(alone).status();
    draft_.invalid.erase(field);
    if (checked.ok()) return checked;
    absl::string_view problem = checked.message();
    if (absl::StartsWith(problem, field)) problem.remove_prefix(problem.find(": ") + 2);
    draft_.invalid[field] = value.Error(problem);
    return absl::OkStatus();
  }

  // The kubelet resolves a path in the main file against that file, but a path in a drop-in against
  // the working directory. Mooring 0.1.0 resolved both against the file, and that still works if
  // nothing is at the kubelet's path.
  std::string ResolvePath(const std::string& path) const {
    const bool exists =
        files_.Kind(path).value_or(base::FileKind::kMissing) != base::FileKind::kMissing;
    if (is_drop_in_ && exists) return path;
    return base::JoinPath(base::DirName(base::AbsolutePath(path_)), path);
  }

  // Only the main file brings the kubelet's default thresholds. A drop-in merges into the result.
  absl::Status AddDefaultThresholds(const Yaml& root) {
    MOORING_ASSIGN(const bool merge, root[kMergeEviction].Bool());
    if (is_drop_in_ || (!merge && !root["evictionHard"].is_null())) return absl::OkStatus();
    draft_.options.eviction_hard.merge(Options().eviction_hard);
    draft_.options.eviction_hard.emplace("imagefs.inodesFree", "5%");
    return absl::OkStatus();
  }

  base::Files& files_;
  const std::string& path_;
  const bool is_drop_in_;
  Draft& draft_;
  FrequencyDefault& frequencies_;
  std::vector<std::string> warnings_;
};

// Applies the drop-in at `path`, or those anywhere under it in the order of their names.
absl::Status ReadDropIns(base::Files& files, const std::string& path, Draft& draft,
                         FrequencyDefault& frequencies) {
  MOORING_ASSIGN(const base::FileKind kind, files.Kind(path));
  if (kind == base::FileKind::kDirectory) {
    MOORING_ASSIGN(const std::vector<std::string> names, files.List(path));
    for (const std::string& name : names) {
      MOORING_TRY(ReadDropIns(files, base::JoinPath(path, name), draft, frequencies));
    }
    return absl::OkStatus();
  }
  if (kind != base::FileKind::kMissing && !absl::EndsWith(path, ".conf")) {
    draft.options.warnings.push_back(
        absl::StrCat(path, ": skipped, since a drop-in's name must end in .conf"));
    return absl::OkStatus();
  }
  const absl::StatusOr<std::string> text = files.Read(path);
  if (!text.ok()) return base::Within("--config-dir", text.status());
  return FileReader(files, path, /*is_drop_in=*/true, draft, frequencies).Read(*text);
}

}  // namespace

absl::Status ReadConfigFiles(base::Files& files, const std::string& path,
                             const std::string& directory, Draft& draft) {
  FrequencyDefault frequencies;
  if (!path.empty()) {
    const absl::StatusOr<std::string> text = files.Read(path);
    if (!text.ok()) return base::Within("--config", text.status());
    MOORING_TRY(FileReader(files, path, /*is_drop_in=*/false, draft, frequencies).Read(*text));
  }
  frequencies.Apply(draft.options);
  if (directory.empty()) return absl::OkStatus();
  MOORING_TRY(ReadDropIns(files, base::FollowLinks(files, directory), draft, frequencies));
  frequencies.Apply(draft.options);
  return absl::OkStatus();
}

}  // namespace mooring::kubelet
