#include <algorithm>

#include "certmgr/approval/address.h"
#include "mooring/approval.h"

namespace mooring::approver {

bool Roster::Put(Node node) {
  std::vector<std::string>& addresses = node.addresses;
  for (std::string& address : addresses) address = Canonical(address);
  std::ranges::sort(addresses);
  addresses.erase(std::ranges::unique(addresses).begin(), addresses.end());
  addresses.shrink_to_fit();
  if (const Node* old = Find(node.name); old != nullptr && *old == node) return false;

  Remove(node.name);
  std::string name = node.name;
  const Node& kept = nodes_.emplace(std::move(name), std::move(node)).first->second;
  claims_.emplace(kept.name, kept.name);
  for (const std::string& address : kept.addresses) claims_.emplace(address, kept.name);
  return true;
}

bool Roster::Remove(absl::string_view name) {
  const auto found = nodes_.find(name);
  if (found == nodes_.end()) return false;
  const Node& node = found->second;
  claims_.erase({node.name, node.name});
  for (const std::string& address : node.addresses) claims_.erase({address, node.name});
  nodes_.erase(found);
  return true;
}

const Node* Roster::Find(absl::string_view name) const {
  const auto found = nodes_.find(name);
  return found == nodes_.end() ? nullptr : &found->second;
}

std::vector<std::string> Roster::Claimants(absl::string_view address, size_t limit) const {
  const std::string wanted = Canonical(address);
  std::vector<std::string> names;
  for (auto claim = claims_.lower_bound({wanted, ""});
       claim != claims_.end() && claim->first == wanted && names.size() < limit; ++claim) {
    names.emplace_back(claim->second);
  }
  return names;
}

std::vector<std::string> Roster::Names() const {
  std::vector<std::string> names;
  names.reserve(nodes_.size());
  for (const auto& [name, node] : nodes_) names.push_back(name);
  return names;
}

}  // namespace mooring::approver
