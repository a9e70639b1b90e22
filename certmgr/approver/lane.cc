#include "certmgr/approver/lane.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "certmgr/approval/rules.h"
#include "certmgr/approver/objects.h"

namespace mooring::approver {

Lane::Lane(Shared& shared)
    : shared_(shared),
      loop_(shared.env.loop),
      rested_at_(loop_.Mono()),
      waker_(loop_, [this] { Reconcile(); }),
      retry_(loop_, shared.client, waker_) {}

void Lane::Put(api::Csr csr) {
  const std::string name = csr.metadata().name();
  if (const auto old = entries_.find(name);
      old != entries_.end() && old->second.csr.metadata().uid() != csr.metadata().uid()) {
    Remove(name);
  }
  const auto [found, added] = entries_.try_emplace(name);
  Entry& entry = found->second;
  if (added) {
    entry.arrival = ++arrivals_;
    entry.first_seen = loop_.Mono();
  }
  bytes_ -= entry.bytes;
  entry.bytes = csr.ByteSizeLong();
  bytes_ += entry.bytes;
  entry.csr = std::move(csr);
  entry.marked = false;
  entry.due = loop_.Mono();
  while (bytes_ > kMaxBytes) DropOldest();
  waker_.Soon();
}

void Lane::Remove(const std::string& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) return;
  bytes_ -= found->second.bytes;
  entries_.erase(found);
}

void Lane::Mark() {
  for (auto& [name, entry] : entries_) entry.marked = true;
}

void Lane::Sweep() {
  std::vector<std::string> gone;
  for (const auto& [name, entry] : entries_) {
    if (entry.marked) gone.push_back(name);
  }
  for (const std::string& name : gone) Remove(name);
}

void Lane::Reconsider() {
  for (auto& [name, entry] : entries_) entry.due = loop_.Mono();
  waker_.Soon();
}

bool Lane::contested() const {
  return std::ranges::any_of(entries_, [](const auto& named) {
    return named.second.last_verdict.second == kUncontestedRule;
  });
}

// A node waits only for its newest CSR, so the oldest is the one to lose.
void Lane::DropOldest() {
  const auto oldest = std::ranges::min_element(entries_, {}, [](const auto& named) {
    return std::pair(named.second.csr.metadata().creation_timestamp().seconds(),
                     named.second.arrival);
  });
  if (!std::exchange(overflowed_, true)) {
    shared_.env.log.Warning("Too many unsettled CSRs; passing over the oldest",
                            {{"requester", oldest->second.csr.spec().username()}});
  }
  ++shared_.counters.dropped;
  Remove(oldest->first);
}

void Lane::Reconcile() {
  if (write_ || !retry_.Due()) return;
  const base::MonoTime now = loop_.Mono();
  const base::MonoTime allowed_at = rested_at_ + -kPace * kBurst;
  if (now < allowed_at) return waker_.At(allowed_at);
  Entry* entry = Next();
  if (entry == nullptr) return;
  const std::optional<Verdict> verdict = shared_.judge(ToRequest(entry->csr));
  if (!verdict) return;
  rested_at_ = std::max(rested_at_, now) + kPace;
  entry->due.reset();
  Act(*entry, *verdict);
  waker_.Soon();
}

// The newest that is due, but one whose writes fail goes behind the rest.
Lane::Entry* Lane::Next() {
  const auto rank = [](const Entry& entry) {
    return std::tuple(-entry.failures, entry.csr.metadata().creation_timestamp().seconds(),
                      entry.arrival);
  };
  const base::MonoTime now = loop_.Mono();
  Entry* best = nullptr;
  for (auto& [name, entry] : entries_) {
    if (!entry.due) continue;
    if (*entry.due > now) {
      waker_.At(*entry.due);
    } else if (best == nullptr || rank(entry) > rank(*best)) {
      best = &entry;
    }
  }
  return best;
}

void Lane::Act(Entry& entry, const Verdict& verdict) {
  Note(entry, verdict);
  if (shared_.dry_run || verdict.decision == Decision::kIgnore) return;
  if (verdict.decision == Decision::kPending) {
    if (entry.told_rules.contains(verdict.rule)) return;
    if (const base::MonoTime tell_at = entry.first_seen + kEventDelay; loop_.Mono() < tell_at) {
      entry.due = tell_at;
      return;
    }
  }
  write_ =
      shared_.client.Call(RecordVerdict(entry.csr, verdict, loop_.Now()),
                          [this, name = entry.csr.metadata().name(), verdict](const auto& reply) {
                            OnWritten(name, verdict, reply.status());
                          });
}

void Lane::Note(Entry& entry, const Verdict& verdict) {
  const std::pair outcome(verdict.decision, verdict.rule);
  if (std::exchange(entry.last_verdict, outcome) == outcome) return;
  ++shared_.counters.verdicts[outcome];
  shared_.env.log.Info(shared_.dry_run ? "Judged a CSR (dry run)" : "Judged a CSR",
                       {{"csr", entry.csr.metadata().name()},
                        {"requester", entry.csr.spec().username()},
                        {"verdict", DecisionName(verdict.decision)},
                        {"rule", verdict.rule},
                        {"message", verdict.message}});
}

void Lane::OnWritten(const std::string& name, const Verdict& verdict, const absl::Status& status) {
  waker_.Soon();
  const auto found = entries_.find(name);
  Entry* entry = found == entries_.end() ? nullptr : &found->second;
  const bool event = verdict.decision == Decision::kPending;
  // Someone else was first. If they changed or deleted the CSR, the watch brings the news.
  const bool overtaken =
      event ? absl::IsAlreadyExists(status) : absl::IsAborted(status) || absl::IsNotFound(status);
  if (status.ok() || overtaken) {
    retry_.Succeeded();
    if (entry != nullptr && event) entry->told_rules.insert(verdict.rule);
  } else {
    ++shared_.counters.write_errors;
    shared_.env.log.Warning("Cannot record a verdict", {{"csr", name}, {"err", status}});
    retry_.Failed();
    if (entry != nullptr) {
      ++entry->failures;
      entry->due = loop_.Mono();
    }
  }
  write_.Reset();
}

}  // namespace mooring::approver
