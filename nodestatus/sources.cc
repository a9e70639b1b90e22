#include "nodestatus/sources.h"

#include <algorithm>

#include "absl/time/time.h"

namespace mooring::nodestatus {
namespace {

constexpr absl::Duration kGrace = absl::Seconds(30);
constexpr absl::Duration kGathering = absl::Seconds(1);

void Overlay(const SystemInfo& over, SystemInfo& info) {
  for (const auto field :
       {&SystemInfo::machine_id, &SystemInfo::system_uuid, &SystemInfo::boot_id,
        &SystemInfo::kernel_version, &SystemInfo::os_image, &SystemInfo::container_runtime_version,
        &SystemInfo::operating_system, &SystemInfo::architecture}) {
    if (!(over.*field).empty()) info.*field = over.*field;
  }
  if (over.swap_bytes != 0) info.swap_bytes = over.swap_bytes;
}

void Overlay(const Facts& over, Facts& facts) {
  for (const auto field : {&Facts::capacity, &Facts::labels, &Facts::annotations}) {
    for (const auto& [key, value] : over.*field) (facts.*field)[key] = value;
  }
  for (const Condition& condition : over.conditions) {
    std::erase_if(facts.conditions,
                  [&](const Condition& old) { return old.type == condition.type; });
    facts.conditions.push_back(condition);
  }
  facts.not_ready.insert(facts.not_ready.end(), over.not_ready.begin(), over.not_ready.end());
  if (over.addresses) facts.addresses = over.addresses;
  if (over.volumes_in_use) facts.volumes_in_use = over.volumes_in_use;
  if (over.images) facts.images = over.images;
  if (over.runtime_handlers) facts.runtime_handlers = over.runtime_handlers;
  if (over.supplemental_groups_policy)
    facts.supplemental_groups_policy = over.supplemental_groups_policy;
  if (over.declared_features) facts.declared_features = over.declared_features;
  Overlay(over.system, facts.system);
}

}  // namespace

Sources::Sources(base::Loop& loop) : loop_(loop), waker_(loop, [this] { Merge(); }) {}

void Sources::Set(Rank rank, const std::string& name, Facts facts) {
  Source& source = sources_[{rank, name}];
  const bool changed = source.facts != facts;
  if (!source.facts.pending) source.pending_since = loop_.Mono();
  source.facts = std::move(facts);
  if (source.facts == Facts()) sources_.erase({rank, name});
  if (changed) Merge();
}

void Sources::BeginGrace() {
  if (grace_began_) return;
  grace_began_ = loop_.Mono();
  Merge();
}

void Sources::Merge() {
  const base::MonoTime now = loop_.Mono();
  merged_ = {};
  awaited_.clear();
  for (const auto& [key, source] : sources_) {
    Overlay(source.facts, merged_);
    if (!source.facts.pending) continue;
    const base::MonoTime end = std::max(source.pending_since, grace_began_.value_or(now)) + kGrace;
    if (now < end) {
      awaited_.push_back(key.second);
      waker_.At(end);
    } else {
      merged_.not_ready.push_back("there is no answer from " + key.second);
    }
  }
  merged_.pending = !awaited_.empty();
  if (grace_began_) {
    starting_ = starting_ && merged_.pending;
    gathering_ = starting_ && now < *grace_began_ + kGathering;
    if (gathering_) waker_.At(*grace_began_ + kGathering);
  }
  changed_.Emit();
}

}  // namespace mooring::nodestatus
