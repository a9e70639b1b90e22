#include "base/env/waits.h"

#include <algorithm>

#include "base/util/text.h"

namespace mooring::base {
namespace {

// A message may quote a server, and goes into Events and a condition of the Node.
constexpr size_t kMaxMessageBytes = 4096;

Dependencies DependenciesOf(const std::string& reason) {
  const auto* found = std::ranges::find(kWaitReasons, reason, &WaitReason::name);
  return found == std::end(kWaitReasons) ? Dependencies() : found->dependencies;
}

}  // namespace

void Waits::Set(absl::string_view part, Wait wait, std::optional<Dependencies> dependencies,
                Where where) {
  wait.message = Printable(Truncated(wait.message, kMaxMessageBytes));
  wait.remedy = Printable(wait.remedy);
  const Dependencies wanted = dependencies.value_or(DependenciesOf(wait.reason));
  Entry& entry = entries_[std::string(part)];
  const bool same_reason = entry.wait.reason == wait.reason;
  const bool same_advice = same_reason && entry.wait.remedy == wait.remedy;
  const bool changed =
      !same_advice || entry.wait.message != wait.message || entry.dependencies != wanted;
  wait.since = same_reason ? entry.wait.since : loop_.Now();
  entry = {std::move(wait), wanted, entry.logged && same_advice,
           same_reason ? entry.since : loop_.Mono()};
  // A hidden wait is logged only if it is set again after its cause has ended.
  if ((changed || !entry.logged) && !FollowsFromAnother(entry)) {
    log_.Verbose(entry.logged ? 2 : 0, "Waiting",
                 {{"reason", entry.wait.reason},
                  {"message", entry.wait.message},
                  {"remedy", entry.wait.remedy}},
                 where);
    entry.logged = true;
  }
  if (changed) changed_.Emit();
}

void Waits::Clear(absl::string_view part, Where where) {
  const auto it = entries_.find(part);
  if (it == entries_.end()) return;
  if (const Entry& entry = it->second; entry.logged) {
    log_.Info("No longer waiting",
              {{"was", entry.wait.reason}, {"after", loop_.Mono() - entry.since}}, where);
  }
  entries_.erase(it);
  changed_.Emit();
}

bool Waits::FollowsFromAnother(const Entry& entry) const {
  return std::ranges::any_of(entries_, [&](const auto& other) {
    const Need blocked = other.second.dependencies.blocks;
    return &other.second != &entry && blocked != Need::kNothing &&
           blocked <= entry.dependencies.needs;
  });
}

const Wait* Waits::Find(absl::string_view part) const {
  const auto it = entries_.find(part);
  return it == entries_.end() ? nullptr : &it->second.wait;
}

std::vector<Wait> Waits::List() const {
  std::vector<Wait> list;
  for (const Need blocked : {Need::kConnection, Need::kCredential, Need::kNode, Need::kNothing}) {
    for (const auto& [part, entry] : entries_) {
      if (entry.dependencies.blocks != blocked || FollowsFromAnother(entry)) continue;
      const auto same = [&](const Wait& wait) {
        return wait.reason == entry.wait.reason && wait.message == entry.wait.message;
      };
      if (std::ranges::none_of(list, same)) list.push_back(entry.wait);
    }
  }
  // NotReady repeats what the other waits say, so it goes last.
  const auto not_ready = std::ranges::find(list, Reason("NotReady"), &Wait::reason);
  if (not_ready != list.end()) std::rotate(not_ready, not_ready + 1, list.end());
  return list;
}

}  // namespace mooring::base
