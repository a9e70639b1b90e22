#include "base/config/yaml.h"

#include "yaml-cpp/emitter.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/exceptions.h"
#include "yaml-cpp/parser.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/config/flags.h"
#include "base/fs/files.h"
#include "base/util/text.h"
#include "base/util/try.h"

namespace mooring::base {

struct YamlNode {
  enum class Kind { kNull, kScalar, kList, kMap };
  struct Child {
    std::string key;
    int line = 0;
    std::shared_ptr<const YamlNode> node;
  };

  Kind kind = Kind::kNull;
  std::string text;
  bool quoted = false;
  std::vector<Child> children;
  // These two count every alias as if it were expanded.
  size_t size = 1;
  size_t depth = 0;
};

namespace {

using Kind = YamlNode::Kind;
using NodePtr = std::shared_ptr<const YamlNode>;

constexpr size_t kMaxDepth = 64;
// After a stray comma yaml-cpp reports empty documents without end, so they are counted.
constexpr int kMaxDocuments = 16;
constexpr size_t kMaxShown = 80;

std::string Shown(absl::string_view text) { return Printable(Truncated(text, kMaxShown)); }

// Builds the tree from the parser's events, sharing what aliases repeat. Throwing is the only way
// to stop the parser.
class TreeBuilder : public YAML::EventHandler {
 public:
  TreeBuilder(absl::string_view file, std::vector<std::string>* warnings)
      : file_(file), warnings_(warnings) {}

  const NodePtr& root() const { return root_; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (++documents_ > kMaxDocuments) Refuse(mark, "unexpected text");
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { Finish(mark, anchor, {}); }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    if (absl::StrContains(value, '\0')) Refuse(mark, "a value holds a NUL character");
    if (tag == "?" && value.size() > 2 && value[0] == '0' &&
        value.find_first_not_of("01234567") == value.npos) {
      Warn(mark, absl::StrCat(Shown(value), " is an octal number; for decimal, remove the zero"));
    }
    Finish(mark, anchor,
           {.kind = Kind::kScalar,
            .text = value,
            .quoted = tag == "!" || tag == "tag:yaml.org,2002:str",
            .size = 1 + value.size()});
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) Refuse(mark, "an alias refers to what contains it");
    repeated_ += found->second->size;
    if (repeated_ > kMaxFileSize) Refuse(mark, "aliases expand to more than 1 MiB");
    CheckDepth(mark, found->second->depth);
    Attach(mark, found->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    Open(mark, anchor, Kind::kList);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    Open(mark, anchor, Kind::kMap);
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapEnd() override { Close(); }

 private:
  // A list or map that has begun and not yet ended.
  struct Frame {
    YAML::Mark mark;
    YAML::anchor_t anchor;
    YamlNode node;
    NodePtr key;  // Set between a key and its value.
    YAML::Mark key_mark;
    std::map<std::string, size_t> positions;
    std::vector<NodePtr> merged;  // The maps that "<<" keys named.
  };

  [[noreturn]] static void Refuse(const YAML::Mark& mark, const std::string& problem) {
    throw YAML::ParserException(mark, problem);
  }

  void Warn(const YAML::Mark& mark, absl::string_view problem) const {
    if (warnings_ == nullptr) return;
    warnings_->push_back(absl::StrCat(file_, ":", mark.line + 1, ": ", problem));
  }

  void CheckDepth(const YAML::Mark& mark, size_t added) const {
    if (open_.size() + added > kMaxDepth) Refuse(mark, "nested more than 64 deep");
  }

  void Open(const YAML::Mark& mark, YAML::anchor_t anchor, Kind kind) {
    CheckDepth(mark, 1);
    open_.push_back({.mark = mark, .anchor = anchor, .node = {.kind = kind, .depth = 1}});
  }

  void Close() {
    Frame frame = std::move(open_.back());
    open_.pop_back();
    for (const NodePtr& map : frame.merged) {
      for (const YamlNode::Child& child : map->children) {
        if (frame.positions.emplace(child.key, 0).second) frame.node.children.push_back(child);
      }
    }
    Finish(frame.mark, frame.anchor, std::move(frame.node));
  }

  void Finish(const YAML::Mark& mark, YAML::anchor_t anchor, YamlNode node) {
    const NodePtr shared = std::make_shared<YamlNode>(std::move(node));
    if (anchor != YAML::NullAnchor) anchors_[anchor] = shared;
    Attach(mark, shared);
  }

  void Attach(const YAML::Mark& mark, const NodePtr& node) {
    if (open_.empty()) {
      if (node->kind == Kind::kNull) return;
      if (!root_) {
        root_ = node;
        return;
      }
      if (warnings_ == nullptr) {
        Refuse(mark, "a second document begins here; the file must hold only one");
      }
      Warn(mark, "another document begins here, and is ignored; only the first is read");
      return;
    }
    Frame& frame = open_.back();
    frame.node.size += node->size;
    frame.node.depth = std::max(frame.node.depth, node->depth + 1);
    if (frame.node.kind == Kind::kList) {
      frame.node.children.push_back({.line = mark.line + 1, .node = node});
    } else if (frame.key) {
      Insert(frame, *frame.key, node);
      frame.key = nullptr;
    } else {
      if (node->kind != Kind::kScalar) Refuse(mark, "a key must be text");
      frame.key = node;
      frame.key_mark = mark;
    }
  }

  void Insert(Frame& frame, const YamlNode& key, const NodePtr& value) {
    if (key.text == "<<" && !key.quoted) return Merge(frame, value);
    YamlNode::Child child{key.text, frame.key_mark.line + 1, value};
    std::vector<YamlNode::Child>& children = frame.node.children;
    const auto [position, is_new] = frame.positions.emplace(key.text, children.size());
    if (is_new) return children.push_back(std::move(child));
    YamlNode::Child& earlier = children[position->second];
    const std::string problem =
        absl::StrCat(Shown(key.text), " is also set on line ", earlier.line);
    if (warnings_ == nullptr) Refuse(frame.key_mark, problem + "; remove one");
    Warn(frame.key_mark, problem + "; the last counts");
    earlier = std::move(child);
  }

  static void Merge(Frame& frame, const NodePtr& value) {
    if (value->kind == Kind::kList) {
      for (const YamlNode::Child& item : value->children) Merge(frame, item.node);
      return;
    }
    if (value->kind != Kind::kMap) Refuse(frame.key_mark, "<< must be given a map");
    frame.merged.push_back(value);
  }

  absl::string_view file_;
  std::vector<std::string>* warnings_;
  std::vector<Frame> open_;
  std::map<YAML::anchor_t, NodePtr> anchors_;
  NodePtr root_;
  size_t repeated_ = 0;
  int documents_ = 0;
};

// Names a likely cause of a syntax error. yaml-cpp's messages name none of these causes, and most
// are invisible in an editor.
absl::string_view LikelyCause(absl::string_view text) {
  if (absl::StrContains(text, "```")) return "; remove the Markdown fence (```)";
  if (absl::StrContains(text, "\xC2\xA0")) return "; replace the no-break spaces with plain ones";
  if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(text), "{"))
    return "; check its commas and braces, and that it has no // comment";
  return absl::StrContains(text, "\n\t") ? "; indent with spaces, not tabs" : "";
}

}  // namespace

absl::StatusOr<Yaml> Yaml::Parse(absl::string_view text, absl::string_view file,
                                 std::vector<std::string>* warnings) {
  if (text.size() > kMaxFileSize) {
    return absl::InvalidArgumentError(absl::StrCat(file, ": larger than 1 MiB"));
  }
  // yaml-cpp does not take a lone CR as a line break, as YAML does. It also overlooks an unclosed
  // quote unless the input ends within a line, so a comment is added at the end. Text with NULs is
  // UTF-16, whose bytes must not be edited.
  const std::string lines = absl::StrContains(text, '\0')
                                ? std::string(text)
                                : absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}}) + "\n#";
  std::istringstream input(lines);
  TreeBuilder builder(file, warnings);
  try {
    YAML::Parser parser(input);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    const int breaks = std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
    const bool ends_line = absl::EndsWith(text, "\n") || absl::EndsWith(text, "\r");
    const int last_line = breaks + (ends_line ? 0 : 1);
    const bool unclosed = error.msg == YAML::ErrorMsg::EOF_IN_SCALAR;
    return absl::InvalidArgumentError(
        absl::StrCat(file, ":", std::clamp(error.mark.line + 1, 1, last_line), ": ",
                     unclosed ? "the file ends inside quotes; close them"
                              : absl::StrCat(error.msg, LikelyCause(text))));
  }
  Yaml document;
  document.node_ = builder.root();
  document.file_ = std::make_shared<std::string>(file);
  return document;
}

bool Yaml::is_null() const { return !node_ || node_->kind == Kind::kNull; }
bool Yaml::is_scalar() const { return node_ && node_->kind == Kind::kScalar; }
bool Yaml::is_map() const { return node_ && node_->kind == Kind::kMap; }

Yaml Yaml::Entry(absl::string_view key, NodePtr node, int line) const {
  Yaml entry;
  entry.node_ = std::move(node);
  entry.file_ = file_;
  entry.key_ = std::string(key);
  entry.field_ = absl::StrCat(field_, field_.empty() ? "" : ".", Shown(key));
  entry.line_ = line;
  return entry;
}

Yaml Yaml::operator[](absl::string_view key) const {
  if (is_map()) {
    for (const YamlNode::Child& child : node_->children) {
      if (child.key == key) return Entry(key, child.node, child.line);
    }
  }
  return Entry(key, nullptr, line_);
}

std::string Yaml::Where() const { return absl::StrCat(file_ ? *file_ : "", ":", line_); }

absl::Status Yaml::Error(absl::string_view problem) const {
  return absl::InvalidArgumentError(
      absl::StrCat(Where(), ": ", field_, field_.empty() ? "" : ": ", problem));
}

absl::Status Yaml::TypeError(absl::string_view wanted) const {
  const char* found = is_scalar() ? "a single value" : is_map() ? "a map" : "a list";
  return Error(absl::StrCat("must be ", wanted, ", not ", found));
}

absl::StatusOr<std::string> Yaml::String() const {
  if (is_null()) return "";
  if (!is_scalar()) return TypeError("text");
  return node_->text;
}

absl::StatusOr<std::string> Yaml::Unquoted(absl::string_view wanted) const {
  if (!is_scalar()) return TypeError(wanted);
  if (!node_->quoted) return node_->text;
  return Error(
      absl::StrCat("must be ", wanted, " without quotes, not \"", Shown(node_->text), "\""));
}

absl::StatusOr<bool> Yaml::Bool() const {
  if (is_null()) return false;
  MOORING_ASSIGN(const std::string text, Unquoted("true or false"));
  // Kubernetes reads YAML 1.1.
  const std::string word = absl::AsciiStrToLower(text);
  if (word == "true" || word == "yes" || word == "y" || word == "on") return true;
  if (word == "false" || word == "no" || word == "n" || word == "off") return false;
  return Error(absl::StrCat("must be true or false, not ", Shown(text)));
}

absl::StatusOr<double> Yaml::Number() const {
  if (is_null()) return 0;
  MOORING_ASSIGN(const std::string text, Unquoted("a number"));
  if (const absl::StatusOr<int> whole = ParseInt(text); whole.ok()) return *whole;
  double value = 0;
  if (!absl::SimpleAtod(absl::StrReplaceAll(text, {{"_", ""}}), &value) || !std::isfinite(value)) {
    return Error(absl::StrCat("must be a number, not ", Shown(text)));
  }
  return value;
}

absl::StatusOr<int> Yaml::Int() const {
  MOORING_ASSIGN(const double value, Number());
  if (value != std::trunc(value) || value < INT_MIN || value > INT_MAX) {
    return Error(absl::StrCat("must be a whole number of 32 bits, not ", Shown(node_->text)));
  }
  return static_cast<int>(value);
}

absl::StatusOr<std::vector<Yaml>> Yaml::Items() const {
  std::vector<Yaml> items;
  if (is_null()) return items;
  if (node_->kind != Kind::kList) return TypeError("a list, as in [a, b]");
  for (const YamlNode::Child& child : node_->children) {
    Yaml item = Entry("", child.node, child.line);
    item.field_ = absl::StrCat(field_, "[", items.size(), "]");
    items.push_back(std::move(item));
  }
  return items;
}

absl::StatusOr<std::vector<std::string>> Yaml::Strings() const {
  MOORING_ASSIGN(const std::vector<Yaml> items, Items());
  std::vector<std::string> strings;
  for (const Yaml& item : items) {
    MOORING_ASSIGN(strings.emplace_back(), item.String());
  }
  return strings;
}

absl::StatusOr<std::vector<Yaml>> Yaml::Entries() const {
  std::vector<Yaml> entries;
  if (is_null()) return entries;
  if (!is_map()) return TypeError("a map of \"key: value\" lines");
  for (const YamlNode::Child& child : node_->children) {
    entries.push_back(Entry(child.key, child.node, child.line));
  }
  return entries;
}

std::string QuoteYaml(absl::string_view text) {
  YAML::Emitter out;
  out << YAML::DoubleQuoted << std::string(text);
  return out.c_str();
}

}  // namespace mooring::base
