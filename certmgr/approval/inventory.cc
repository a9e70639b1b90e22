#include "absl/strings/str_cat.h"
#include "base/config/yaml.h"
#include "base/net/ip.h"
#include "base/thread/no_throw.h"
#include "base/util/try.h"
#include "certmgr/approval/address.h"
#include "mooring/approval.h"

namespace mooring::approver {
namespace {

// An address such as 10.0.0.500 would otherwise be accepted as a DNS name.
bool IsMistypedIp(const std::string& address) {
  return address.find_first_not_of("0123456789.") == std::string::npos &&
         !base::IpAddress::Parse(address);
}

absl::StatusOr<Node> ParseEntry(const base::Yaml& entry) {
  Node node{.name = Canonical(entry.key())};
  if (!IsWellFormed(node.name)) return entry.Error("this is not the name of a node");
  MOORING_ASSIGN(const std::vector<base::Yaml> items, entry.Items());
  for (const base::Yaml& item : items) {
    MOORING_ASSIGN(const std::string text, item.String());
    std::string address = Canonical(text);
    if (!IsWellFormed(address) || IsMistypedIp(address)) {
      return item.Error(absl::StrCat(Quote(text), " is not one IP address or DNS name"));
    }
    node.addresses.push_back(std::move(address));
  }
  return node;
}

absl::StatusOr<Roster> ParseEntries(absl::string_view yaml, absl::string_view file) {
  MOORING_ASSIGN(const base::Yaml root, base::Yaml::Parse(yaml, file));
  MOORING_ASSIGN(const std::vector<base::Yaml> entries, root.Entries());
  Roster inventory;
  for (const base::Yaml& entry : entries) {
    MOORING_ASSIGN(Node node, ParseEntry(entry));
    if (inventory.Find(node.name) != nullptr) return entry.Error("this node is listed twice");
    inventory.Put(std::move(node));
  }
  return inventory;
}

}  // namespace

absl::StatusOr<Roster> ParseInventory(absl::string_view yaml, absl::string_view file) {
  return base::NoThrow([&] { return ParseEntries(yaml, file); });
}

}  // namespace mooring::approver
