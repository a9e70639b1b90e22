#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace mooring::base {

// Values as Go writes them. An error quotes the text and says what would do.
absl::StatusOr<bool> ParseBool(absl::string_view text);
absl::StatusOr<int> ParseInt(absl::string_view text);
absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text);  // Never negative.
// "a, b" as {"a", "b"}.
std::vector<std::string> SplitList(absl::string_view text);

// The one of `known` that `word` most likely misspells, or "".
std::string Suggest(absl::string_view word, const std::vector<std::string>& known);

// Command-line flags in the spellings of Kubernetes' programs: --name=value, --name value, -v=2,
// -v2, a bare --switch or --switch=false, and _ for - in a name. "--" ends the flags.
//
// A flag's help may mark the name of its value in backquotes: "Read the cluster from `FILE`."
// What a target holds when it is added is the default. Targets must outlive Parse.
class FlagSet {
 public:
  using Setter = std::function<absl::Status(absl::string_view value)>;

  struct Flag {
    std::string name;  // Without dashes; "output,o" also gives -o.
    std::string help;  // Empty: accepted, but left out of Help().
    Setter set;
    std::string default_text;
    bool is_switch = false;  // Alone it means "true", and never takes the next argument.
  };

  // `usage` is the synopsis, as in "mooring explain CSR-NAME [FLAGS]".
  FlagSet(std::string usage, std::string description);

  void Add(Flag flag);
  void Add(std::string name, std::string* target, std::string help);
  void Add(std::string name, bool* target, std::string help);
  void Add(std::string name, int* target, std::string help);
  void Add(std::string name, double* target, std::string help);
  void Add(std::string name, absl::Duration* target, std::string help);
  // Comma-separated, and may be repeated.
  void Add(std::string name, std::vector<std::string>* target, std::string help);
  // A value that must be one of `choices`.
  void AddChoice(std::string name, std::string* target, std::vector<std::string> choices,
                 std::string help);
  // The next argument that is not a flag. Parse fails without it.
  void AddArgument(std::string name, std::string* target);
  // Parse fails without this flag.
  void Require(std::string name);
  // In Help(), the flags added from now on come under this heading.
  void Section(std::string heading);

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
  absl::Status Unknown(absl::string_view written, absl::string_view name) const;
  absl::Status ParseFlag(const std::vector<std::string>& args, size_t& index);
  absl::Status CheckComplete(size_t arguments_given) const;

  std::string usage_;
  std::string description_;
  std::string heading_ = "Flags";
  std::vector<Entry> entries_;
  std::vector<Argument> arguments_;
  std::vector<std::string> required_;
  bool help_wanted_ = false;
};

}  // namespace mooring::base
