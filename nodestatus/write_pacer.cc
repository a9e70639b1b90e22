#include "nodestatus/write_pacer.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/env/wait_reasons.h"

namespace mooring::nodestatus {
namespace {

constexpr absl::Duration kMaxRepairDelay = absl::Minutes(1);
constexpr absl::Duration kSettleTime = absl::Seconds(15);
// A write that has lasted this long is forgotten.
constexpr absl::Duration kMemory = absl::Minutes(10);
constexpr base::MonoTime kNever{absl::InfiniteDuration()};

size_t Hash(const std::string& value) { return std::hash<std::string>()(value); }

}  // namespace

WritePacer::WritePacer(base::Env& env, DuplicateDetector& duplicates, base::Waker& waker,
                       std::string part, std::string object)
    : env_(env),
      duplicates_(duplicates),
      waker_(waker),
      part_(std::move(part)),
      object_(std::move(object)),
      next_repair_(env.loop.Mono()),
      wait_waker_(env.loop, [this] { UpdateWait(); }),
      duplicates_changed_(duplicates.Subscribe([this] {
        if (!duplicates_.active()) Reset();
        UpdateWait();
        waker_.Soon();
      })) {}

void WritePacer::Observe(const FieldChanges& changes) {
  const base::MonoTime now = env_.loop.Mono();
  std::erase_if(written_, [&](const auto& entry) {
    const auto change = changes.find(entry.first);
    if (change == changes.end()) return now - entry.second.since > kMemory;
    return Hash(change->second) != entry.second.value_hash;
  });
  size_t repairs = 0;
  next_repair_ = kNever;
  for (auto& [name, field] : written_) {
    const bool undone = changes.contains(name);
    if (undone != field.undone) {
      field.undone = undone;
      field.since = now;
      if (undone) field.repairs.NoteChange(now);
      if (undone) field.contested = field.repairs.responses() >= kFreeRepairs;
    }
    if (!undone) continue;
    ++repairs;
    if (!duplicates_.active())
      next_repair_ = std::min({next_repair_, field.repairs.due(), field.since + kMaxRepairDelay});
  }
  if (repairs == 0 || repairs < changes.size()) next_repair_ = now;
  if (holding_back() && next_repair_ < kNever) waker_.At(next_repair_);
  UpdateWait();
}

bool WritePacer::Due() {
  base::MonoTime next = limit_.NextAllowed();
  if (duplicates_.active()) next = std::max(next, duplicates_.write_limit().NextAllowed());
  if (next <= env_.loop.Mono()) return true;
  waker_.At(next);
  return false;
}

void WritePacer::NoteSent() {
  limit_.Spend(env_.loop.Mono());
  if (duplicates_.active()) duplicates_.write_limit().Spend(env_.loop.Mono());
}

void WritePacer::NoteWritten(const FieldChanges& changes) {
  for (const auto& [name, value] : changes) {
    Field& field = written_[name];
    if (field.undone) field.repairs.NoteResponse();
    field.value_hash = Hash(value);
    field.undone = false;
    field.since = env_.loop.Mono();
  }
  UpdateWait();
}

void WritePacer::Reset() {
  written_.clear();
  next_repair_ = env_.loop.Mono();
  UpdateWait();
}

void WritePacer::UpdateWait() {
  std::vector<std::string> contested;
  for (auto& [name, field] : written_) {
    if (!field.contested) continue;
    if (!field.undone) {
      field.contested = env_.loop.Mono() < field.since + kSettleTime;
      if (!field.contested) continue;
      wait_waker_.At(field.since + kSettleTime);
    }
    contested.push_back(name);
  }
  if (contested.empty() || duplicates_.active()) return env_.waits.Clear(part_);
  env_.waits.Set(
      part_,
      {.reason = base::Reason("WritesUndone"),
       .message = absl::StrCat("something keeps undoing what this node writes to ", object_, ": ",
                               absl::StrJoin(contested, ", ")),
       .remedy = absl::StrCat(
           "find the webhook (kubectl get mutatingwebhookconfigurations) or the "
           "controller (kubectl get ",
           object_,
           " -o yaml --show-managed-fields, or the audit log) and exempt this node from it, or "
           "stop setting the field here (--node-labels, --node-ip or the "
           "source that reports it)")});
}

}  // namespace mooring::nodestatus
