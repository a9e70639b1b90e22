#include "certmgr/approver/lane.h"

#include <algorithm>
#include <tuple>

#include "certmgr/approval/rules.h"
#include "certmgr/approver/objects.h"

namespace mooring::approver {

Lane::Lane(Shared& shared, std::string name)
    : shared_(shared),
      name_(std::move(name)),
      loop_(shared.env.loop),
      waker_(loop_, [this] { Reconcile(); }),
      retry_(loop_, shared.client, waker_) {}

void Lane::Put(api::Csr csr) {
  // A CSR that could never fit must not push out the others.
  if (csr.ByteSizeLong() > kMaxBytes) return Drop(csr);
  const std::string name = csr.metadata().name();
  if (const auto old = entries_.find(name);
      old != entries_.end() && old->second.csr.metadata().uid() != csr.metadata().uid()) {
    Remove(name);
  }
  const auto [found, added] = entries_.try_emplace(name);
  Entry& entry = found->second;
  if (added) {
    shared_.lane_names[name] = name_;
    entry.arrival = ++arrivals_;
    entry.first_seen = loop_.Mono();
  }
  bytes_ -= entry.bytes;
  entry.bytes = csr.ByteSizeLong();
  bytes_ += entry.bytes;
  entry.csr = std::move(csr);
  entry.due = loop_.Mono();
  while (bytes_ > kMaxBytes) Drop(Oldest());
  waker_.Soon();
}

void Lane::Remove(const std::string& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) return;
  if (write_ && writing_ == found->second.arrival) {
    settled_write_ = std::move(write_);
    retry_.Succeeded();
    waker_.Soon();
  }
  bytes_ -= found->second.bytes;
  shared_.lane_names.erase(name);
  entries_.erase(found);
}

void Lane::Reconsider() {
  for (auto& [name, entry] : entries_) entry.due = loop_.Mono();
  waker_.Soon();
}

void Lane::CopyCsrsTo(std::vector<api::Csr>& csrs) const {
  for (const auto& [name, entry] : entries_) csrs.push_back(entry.csr);
}

bool Lane::contested() const {
  return std::ranges::any_of(entries_, [](const auto& named) {
    return named.second.last_verdict.second == kUncontestedRule;
  });
}

// A node waits only for its newest CSR, so the oldest is the one to lose.
const api::Csr& Lane::Oldest() const {
  const auto oldest = std::ranges::min_element(entries_, {}, [](const auto& named) {
    return std::pair(named.second.csr.metadata().creation_timestamp().seconds(),
                     named.second.arrival);
  });
  return oldest->second.csr;
}

void Lane::Drop(const api::Csr& csr) {
  const std::string name = csr.metadata().name();
  if (!drop_logged_) {
    shared_.env.log.Warning("Skipping a CSR, since its requester has over 1 MiB of unsettled ones",
                            {{"requester", csr.spec().username()}, {"csr", name}});
  }
  drop_logged_ = shared_.dropped_any = true;
  ++shared_.counters.dropped;
  Remove(name);
}

void Lane::Reconcile() {
  if (write_ || !retry_.Due()) return;
  const base::MonoTime now = loop_.Mono();
  if (!limiter_.Allows(now)) return waker_.At(limiter_.NextAllowed());
  Entry* entry = PickNext();
  if (entry == nullptr) return;
  const std::optional<Verdict> verdict = shared_.judge(entry->csr);
  if (!verdict) return;
  limiter_.Spend(now);
  entry->due.reset();
  Act(*entry, *verdict);
  waker_.Soon();
}

// The newest CSR goes first, unless its writes have failed more often than the others'.
Lane::Entry* Lane::PickNext() {
  const auto rank = [](const Entry& entry) {
    return std::tuple(-entry.failed_writes, entry.csr.metadata().creation_timestamp().seconds(),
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
  CountAndLog(entry, verdict);
  if (shared_.dry_run || verdict.decision == Decision::kIgnore) return;
  if (verdict.decision == Decision::kPending) {
    if (entry.reported_rules.contains(verdict.rule)) return;
    if (const base::MonoTime report_at = entry.first_seen + kEventDelay; loop_.Mono() < report_at) {
      entry.due = report_at;
      return;
    }
  }
  writing_ = entry.arrival;
  write_ = shared_.client.Call(RecordVerdict(entry.csr, verdict, loop_.Now()),
                               [this, name = entry.csr.metadata().name(), arrival = entry.arrival,
                                verdict](const auto& reply) {
                                 if (write_ && writing_ == arrival)
                                   return OnWritten(entries_.at(name), verdict, reply.status());
                                 settled_write_.Reset();
                                 shared_.check_use(std::string(name_));
                               });
}

void Lane::CountAndLog(Entry& entry, const Verdict& verdict) {
  const std::pair outcome(verdict.decision, verdict.rule);
  if (entry.last_verdict == outcome) return;
  entry.last_verdict = outcome;
  ++shared_.counters.verdicts[outcome];
  shared_.env.log.Info(shared_.dry_run ? "Judged a CSR (dry run)" : "Judged a CSR",
                       {{"csr", entry.csr.metadata().name()},
                        {"requester", entry.csr.spec().username()},
                        {"verdict", DecisionName(verdict.decision)},
                        {"rule", verdict.rule},
                        {"message", verdict.message}});
}

void Lane::OnWritten(Entry& entry, const Verdict& verdict, const absl::Status& status) {
  waker_.Soon();
  const bool event = verdict.decision == Decision::kPending;
  // Another writer came first. If it changed or deleted the CSR, the watch will report that.
  const bool overtaken =
      event ? absl::IsAlreadyExists(status) : absl::IsAborted(status) || absl::IsNotFound(status);
  if (status.ok() || overtaken) {
    retry_.Succeeded();
    if (event) entry.reported_rules.insert(verdict.rule);
  } else {
    ++shared_.counters.write_errors;
    shared_.env.log.Warning("Cannot record a verdict",
                            {{"csr", entry.csr.metadata().name()}, {"err", status}});
    retry_.Failed();
    ++entry.failed_writes;
    entry.due = loop_.Mono();
  }
  write_.Reset();
}

}  // namespace mooring::approver
