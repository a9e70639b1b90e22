#include "base/config/flags.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/util/text.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

constexpr size_t kHelpWidth = 100;
constexpr absl::string_view kHelpIndent = "        ";

absl::Status ValueError(absl::string_view text, absl::string_view wanted) {
  return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not ", wanted));
}

size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replace =
          diagonal + (absl::ascii_tolower(letter) == absl::ascii_tolower(b[j]) ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replace, row[j] + 1, diagonal + 1});
    }
  }
  return row.back();
}

template <typename T, typename Parser>
FlagSet::Setter Into(T* target, Parser parse) {
  return [target, parse](absl::string_view text) -> absl::Status {
    MOORING_ASSIGN(*target, parse(text));
    return absl::OkStatus();
  };
}

absl::StatusOr<double> ParseNumber(absl::string_view text) {
  double value = 0;
  if (!absl::SimpleAtod(text, &value) || !std::isfinite(value)) return ValueError(text, "a number");
  return value;
}

std::string Wrap(absl::string_view text) {
  std::string out(kHelpIndent);
  size_t column = kHelpIndent.size();
  for (const absl::string_view word : absl::StrSplit(text, ' ')) {
    if (column > kHelpIndent.size()) {
      const bool fits = column + 1 + word.size() <= kHelpWidth;
      absl::StrAppend(&out, fits ? " " : "\n", fits ? "" : kHelpIndent);
      column = fits ? column + 1 : kHelpIndent.size();
    }
    absl::StrAppend(&out, word);
    column += word.size();
  }
  return out;
}

std::string ValueName(const FlagSet::Flag& flag) {
  if (flag.is_switch) return "";
  const std::vector<absl::string_view> parts = absl::StrSplit(flag.help, '`');
  return absl::StrCat(" ", parts.size() >= 3 ? parts[1] : "VALUE");
}

}  // namespace

absl::StatusOr<bool> ParseBool(absl::string_view text) {
  for (const char* yes : {"true", "True", "TRUE", "t", "T", "1"}) {
    if (text == yes) return true;
  }
  for (const char* no : {"false", "False", "FALSE", "f", "F", "0"}) {
    if (text == no) return false;
  }
  return ValueError(text, "true or false");
}

absl::StatusOr<int> ParseInt(absl::string_view text) {
  const std::string plain = absl::AsciiStrToLower(absl::StrReplaceAll(text, {{"_", ""}}));
  absl::string_view digits = plain;
  const bool negative = absl::ConsumePrefix(&digits, "-");
  if (!negative) absl::ConsumePrefix(&digits, "+");
  // "09" is not octal, and Kubernetes' YAML reader takes it as nine.
  int radix = absl::StartsWith(digits, "0") && digits.find_first_of("89") == digits.npos ? 8 : 10;
  if (absl::ConsumePrefix(&digits, "0x")) {
    radix = 16;
  } else if (absl::ConsumePrefix(&digits, "0o")) {
    radix = 8;
  } else if (absl::ConsumePrefix(&digits, "0b")) {
    radix = 2;
  }
  uint32_t magnitude = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, magnitude, radix);
  const int64_t value = negative ? -int64_t{magnitude} : int64_t{magnitude};
  if (error != std::errc() || end != last || !std::in_range<int>(value)) {
    return ValueError(text, "a whole number of 32 bits");
  }
  return static_cast<int>(value);
}

absl::StatusOr<absl::Duration> ParseSignedDuration(absl::string_view text) {
  absl::Duration value;
  // Go's durations end at 292 years, which keeps every sum of them in range.
  if (!absl::ParseDuration(absl::StrReplaceAll(text, {{"µs", "us"}, {"μs", "us"}}), &value) ||
      absl::AbsDuration(value) > absl::Nanoseconds(INT64_MAX)) {
    return ValueError(text, "a duration such as 500ms, 10s or 1h30m");
  }
  return value;
}

absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text) {
  MOORING_ASSIGN(const absl::Duration value, ParseSignedDuration(text));
  if (value < absl::ZeroDuration()) return ValueError(text, "a duration of 0s or more");
  return value;
}

std::vector<std::string> SplitList(absl::string_view text) {
  std::vector<std::string> items;
  for (const absl::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    items.emplace_back(absl::StripAsciiWhitespace(item));
  }
  return items;
}

std::string Suggest(absl::string_view word, const std::vector<std::string>& known) {
  std::string best;
  size_t best_distance = std::min<size_t>(word.size() / 3, 3) + 1;
  for (const std::string& candidate : known) {
    if (word.size() > candidate.size() + best_distance) continue;
    if (const size_t distance = EditDistance(word, candidate); distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  if (!best.empty() || word.size() < 4) return best;
  const auto longer =
      absl::c_find_if(known, [&](const std::string& name) { return absl::StartsWith(name, word); });
  return longer == known.end() ? "" : *longer;
}

FlagSet::FlagSet(std::string usage, std::string description)
    : usage_(std::move(usage)), description_(std::move(description)) {}

void FlagSet::Add(Flag flag) {
  std::pair<std::string, std::string> names = absl::StrSplit(flag.name, ',');
  flag.name = std::move(names.first);
  std::string letter = flag.name.size() == 1 ? flag.name : std::move(names.second);
  entries_.push_back({.flag = std::move(flag), .letter = std::move(letter), .heading = heading_});
}

void FlagSet::Add(std::string name, std::string* target, std::string help) {
  const auto copy = [](absl::string_view text) { return absl::StatusOr<std::string>(text); };
  Add({std::move(name), std::move(help), Into(target, copy), *target});
}

void FlagSet::Add(std::string name, bool* target, std::string help) {
  Add({std::move(name), std::move(help), Into(target, ParseBool), *target ? "true" : "", true});
}

void FlagSet::Add(std::string name, int* target, std::string help) {
  Add({std::move(name), std::move(help), Into(target, ParseInt),
       *target == 0 ? "" : absl::StrCat(*target)});
}

void FlagSet::Add(std::string name, double* target, std::string help) {
  Add({std::move(name), std::move(help), Into(target, ParseNumber),
       *target == 0 ? "" : absl::StrCat(*target)});
}

void FlagSet::Add(std::string name, absl::Duration* target, std::string help) {
  const bool unset = *target == absl::ZeroDuration() || *target == absl::InfiniteDuration();
  Add({std::move(name), std::move(help), Into(target, ParseDuration),
       unset ? "" : absl::FormatDuration(*target)});
}

void FlagSet::Add(std::string name, std::vector<std::string>* target, std::string help) {
  auto append = [target, first = true](absl::string_view text) mutable {
    if (first) target->clear();
    first = false;
    absl::c_move(SplitList(text), std::back_inserter(*target));
    return absl::OkStatus();
  };
  Add({std::move(name), std::move(help), append, absl::StrJoin(*target, ",")});
}

void FlagSet::AddChoice(std::string name, std::string* target, std::vector<std::string> choices,
                        std::string help) {
  auto choose = [target, choices = std::move(choices)](absl::string_view text) {
    if (!absl::c_linear_search(choices, text))
      return ValueError(text, absl::StrJoin(choices, " or "));
    *target = std::string(text);
    return absl::OkStatus();
  };
  Add({std::move(name), std::move(help), std::move(choose), *target});
}

void FlagSet::AddArgument(std::string name, std::string* target) {
  arguments_.push_back({std::move(name), target});
}

void FlagSet::Require(std::string name) { required_.push_back(std::move(name)); }

void FlagSet::Section(std::string heading) { heading_ = std::move(heading); }

bool FlagSet::Given(absl::string_view name) const {
  return absl::c_any_of(entries_,
                        [&](const Entry& entry) { return entry.given && entry.flag.name == name; });
}

FlagSet::Entry* FlagSet::Find(absl::string_view name) {
  const auto found = absl::c_find_if(entries_, [&](const Entry& entry) {
    return entry.flag.name == name || (!name.empty() && entry.letter == name);
  });
  return found == entries_.end() ? nullptr : &*found;
}

absl::Status FlagSet::UnknownFlagError(absl::string_view written, absl::string_view name) const {
  std::vector<std::string> known;
  known.reserve(entries_.size());
  for (const Entry& entry : entries_) known.push_back(entry.flag.name);
  const std::string suggestion = Suggest(name, known);
  return absl::InvalidArgumentError(absl::StrCat(
      "unknown flag ", Printable(written), "; ",
      suggestion.empty() ? "--help lists the flags" : "did you mean --" + suggestion + "?"));
}

absl::Status FlagSet::ParseFlag(const std::vector<std::string>& args, size_t& index) {
  const absl::string_view arg = args[index];
  const size_t dashes = absl::StartsWith(arg, "--") ? 2 : 1;
  const absl::string_view written = arg.substr(0, arg.find('='));
  const std::string name = absl::StrReplaceAll(written.substr(dashes), {{"_", "-"}});
  std::optional<absl::string_view> value;
  if (written.size() < arg.size()) value = arg.substr(written.size() + 1);

  Entry* entry = Find(name);
  if (entry == nullptr && dashes == 1 && !value) {
    entry = Find(arg.substr(1, 1));
    value = arg.substr(2);
  }
  if (entry == nullptr) return UnknownFlagError(written, name);

  const std::string shown = absl::StrCat("--", entry->flag.name);
  if (!value && entry->flag.is_switch) value = "true";
  if (!value) {
    MOORING_ASSIGN(value, TakeValue(args, index));
  }
  entry->given = true;
  const absl::Status status = entry->flag.set(*value);
  return status.ok() ? status : Within(shown, status);
}

// Returns the argument after the flag at `index`, and advances `index` to it.
absl::StatusOr<absl::string_view> FlagSet::TakeValue(const std::vector<std::string>& args,
                                                     size_t& index) {
  const std::string& flag = args[index++];
  if (index < args.size() && !absl::StartsWith(args[index], "--")) return args[index];
  if (index == args.size() || warnings_ == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat(flag, " needs a value"));
  }
  const std::string next = Printable(args[index].substr(0, args[index].find('=')));
  warnings_->push_back(absl::StrCat(flag, " took the flag ", next, " as its value; write ", flag,
                                    "= for an empty value"));
  return args[index];
}

absl::Status FlagSet::CheckComplete(size_t arguments_given) const {
  if (arguments_given < arguments_.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat(arguments_[arguments_given].name, " is missing; usage: ", usage_));
  }
  for (const std::string& name : required_) {
    if (!Given(name)) return absl::InvalidArgumentError(absl::StrCat("--", name, " is required"));
  }
  return absl::OkStatus();
}

absl::Status FlagSet::Parse(const std::vector<std::string>& args) {
  size_t arguments_given = 0;
  bool flags_ended = false;
  for (size_t index = 0; index < args.size(); ++index) {
    const std::string& arg = args[index];
    if (!flags_ended && arg.size() > 1 && arg[0] == '-') {
      if (absl::StartsWith(arg, "--help=")) {
        MOORING_ASSIGN(help_wanted_, ParseBool(absl::StripPrefix(arg, "--help=")));
      } else if (arg == "-h" || arg == "-help" || arg == "--help") {
        help_wanted_ = true;
      } else if (arg == "--") {
        flags_ended = true;
      } else {
        MOORING_TRY(ParseFlag(args, index));
      }
      if (help_wanted_) return absl::OkStatus();
    } else if (arguments_given < arguments_.size()) {
      *arguments_[arguments_given++].target = arg;
    } else if (index > 0 && ParseBool(arg).ok() && absl::StartsWith(args[index - 1], "--") &&
               !absl::StrContains(args[index - 1], '=')) {
      return absl::InvalidArgumentError(
          absl::StrCat("unexpected argument \"", arg, "\"; write ", args[index - 1], "=", arg));
    } else {
      return absl::InvalidArgumentError(
          absl::StrCat("unexpected argument ", Quoted(arg), "; usage: ", usage_));
    }
  }
  return CheckComplete(arguments_given);
}

std::string FlagSet::Help() const {
  std::string out = absl::StrCat("Usage: ", usage_, "\n\n",
                                 absl::StripTrailingAsciiWhitespace(description_), "\n");
  absl::string_view heading;
  for (const Entry& entry : entries_) {
    const Flag& flag = entry.flag;
    if (flag.help.empty()) continue;
    if (heading != entry.heading) absl::StrAppend(&out, "\n", entry.heading, ":\n");
    heading = entry.heading;
    std::string text = absl::StrReplaceAll(flag.help, {{"`", ""}});
    if (absl::c_linear_search(required_, flag.name)) {
      absl::StrAppend(&text, " Required.");
    } else if (!flag.default_text.empty()) {
      absl::StrAppend(&text, " Default: ", flag.default_text);
    }
    absl::StrAppend(&out, "  ", entry.letter.empty() ? "" : "-" + entry.letter + ", ", "--",
                    flag.name, ValueName(flag), "\n", Wrap(text), "\n");
  }
  return out;
}

}  // namespace mooring::base
