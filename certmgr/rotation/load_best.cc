#include "certmgr/rotation/load_best.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/env/watchdog.h"
#include "certmgr/rotation/choice.h"

namespace mooring::certmgr {
namespace {

PairStore::Contents Read(const PairStore& store, const FallbackFiles& fallback) {
  PairStore::Contents contents = store.Read();
  if (fallback.certificate.empty()) return contents;
  absl::StatusOr<StoredPair> given = ReadPair(store.files(), fallback.certificate, fallback.key);
  if (given.ok()) {
    contents.others.push_back(*std::move(given));
  } else {
    contents.problems.push_back(given.status());
  }
  return contents;
}

}  // namespace

base::Handle LoadBestPair(base::Env& env, Rotator& rotator, std::string common_name,
                          FallbackFiles fallback) {
  const auto use_best = [&env, &rotator, common_name = std::move(common_name),
                         operators = fallback.certificate](const PairStore::Contents& contents) {
    for (const absl::Status& problem : contents.problems) {
      env.log.Warning("Passing over a file that does not load", {{"err", problem}});
    }
    std::vector<Candidate> candidates = Candidates(contents);
    for (Candidate& candidate : candidates) {
      const std::string& name = candidate.credential.pair->leaf().names.common_name;
      if (name == common_name || candidate.path == operators) continue;
      candidate.unfit = absl::StrCat("it is for ", name, ", not ", common_name);
    }
    const Choice choice = Choose(candidates, env.cluster_clock.Now());
    choice.LogLosers(env.log);
    if (!choice.winner) return rotator.UseFound({}, /*renew=*/false);

    const Candidate& winner = *choice.winner;
    rotator.UseFound({winner.credential.pair, winner.path}, /*renew=*/true);
    // A current pair that loads stays current, since it may have lost only by a wrong clock.
    const bool needs_repair = winner.spare ? !contents.current : !contents.problems.empty();
    if (needs_repair && winner.path != operators) rotator.StorePair();
  };
  return base::Compute(
      env, base::FileOperation("reading", rotator.store().directory()),
      [store = rotator.store(), fallback = std::move(fallback)] { return Read(store, fallback); },
      use_best);
}

}  // namespace mooring::certmgr
