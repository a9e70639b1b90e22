#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace mooring::base {

// These parse values as Go does. An error quotes the text and says what was expected.
absl::StatusOr<bool> ParseBool(absl::string_view text);
// Takes the prefixes 0x, 0o, 0b and 0 (octal), and underscores between digits.
absl::StatusOr<int> ParseInt(absl::string_view text);
absl::StatusOr<absl::Duration> ParseSignedDuration(absl::string_view text);
// Like ParseSignedDuration, but refuses a negative duration.
absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text);
// Splits at commas, trims each item and drops the empty ones: "a, b," gives {"a", "b"}.
std::vector<std::string> SplitList(absl::string_view text);

// Returns the entry of `known` that `word` most likely misspells, or "".
std::string Suggest(absl::string_view word, const std::vector<std::string>& known);

// Command-line flags in the spellings of Kubernetes' programs: --name=value, --name value, -v=2,
// -v2, a bare --switch or --switch=false, and _ for - in a name. "--" ends the flags.
//
// A flag's help may mark the name of its value in backquotes: "Read the cluster from `FILE`."
// A target's value when it is added is the flag's default. Targets must outlive Parse.
class FlagSet {
 public:
  using Setter = std::function<absl::Status(absl::string_view value)>;

  struct Flag {
    std::string name;  // Has no dashes in front. "output,o" also defines -o.
    std::string help;  // If empty, the flag works but Help() leaves it out.
    Setter set;
    std::string default_text;
    bool is_switch = false;  // A switch alone means "true", and never takes the next argument.
  };

  // `usage` is the synopsis, as in "mooring explain CSR-NAME [FLAGS]".
  FlagSet(std::string usage, std::string description);

  void Add(Flag flag);
  void Add(std::string name, std::string* target, std::string help);
  void Add(std::string name, bool* target, std::string help);
  void Add(std::string name, int* target, std::string help);
  void Add(std::string name, double* target, std::string help);
  void Add(std::string name, absl::Duration* target, std::string help);
  // The list is comma-separated. The first use replaces the default, and further uses add to it.
  void Add(std::string name, std::vector<std::string>* target, std::string help);
  // The value must be one of `choices`.
  void AddChoice(std::string name, std::string* target, std::vector<std::string> choices,
                 std::string help);
  // Declares the next positional argument. Parse fails without it.
  void AddArgument(std::string name, std::string* target);
  // Parse fails without this flag.
  void Require(std::string name);
  // In Help(), the flags added from now on come under this heading.
  void Section(std::string heading);
  // By default "--a --b" is an error if --a needs a value. After this call, --b becomes that value,
  // as in Go's pflag, and a line is added to `warnings`.
  void AllowFlagsAsValues(std::vector<std::string>* warnings) { warnings_ = warnings; }

  // Stops at -h or --help, with success. An error names the flag.
  absl::Status Parse(const std::vector<std::string>& args);

  bool help_wanted() const { return help_wanted_; }
  bool Given(absl::string_view name) const;
  std::string Help() const;

 private:
  struct Entry {
    Flag flag;
    std::string letter;
    std::string heading;
    bool given = false;
  };
  struct Argument {
    std::string name;
    std::string* target;
  };

  Entry* Find(absl::string_view name);
  absl::Status UnknownFlagError(absl::string_view written, absl::string_view name) const;
  absl::Status ParseFlag(const std::vector<std::string>& args, size_t& index);
  absl::StatusOr<absl::string_view> TakeValue(const std::vector<std::string>& args, size_t& index);
  absl::Status CheckComplete(size_t arguments_given) const;

  std::string usage_;
  std::string description_;
  std::string heading_ = "Flags";
  std::vector<Entry> entries_;
  std::vector<Argument> arguments_;
  std::vector<std::string> required_;
  std::vector<std::string>* warnings_ = nullptr;
  bool help_wanted_ = false;
};

}  // namespace mooring::base
