#include "certmgr/rotation/choice.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/pki/keys.h"
#include "certmgr/rotation/schedule.h"

namespace mooring::certmgr {
namespace {

enum class Rank { kExpired, kRejected, kNotYetValid, kValid };

Rank RankOf(const Candidate& candidate, absl::Time now, const std::set<std::string>& rejected) {
  const auto& pair = candidate.credential.pair;
  const Validity dates = pair ? ValidityAt(*pair, now) : Validity::kValid;
  if (dates == Validity::kExpired) return Rank::kExpired;
  if (rejected.contains(candidate.Fingerprint())) return Rank::kRejected;
  return dates == Validity::kValid ? Rank::kValid : Rank::kNotYetValid;
}

bool IsLater(const Candidate& a, const Candidate& b) {
  if (!a.credential.pair || !b.credential.pair) return false;
  const base::Certificate& first = a.credential.pair->leaf();
  const base::Certificate& second = b.credential.pair->leaf();
  return first.names.common_name == second.names.common_name &&
         first.not_before > second.not_before;
}

bool Beats(const Candidate& challenger, Rank challenger_rank, const Candidate& best,
           Rank best_rank) {
  if (challenger_rank == best_rank) return !challenger.spare && IsLater(challenger, best);
  // A server that rejects a pair has no more use for the one before it.
  if (challenger.spare && best_rank == Rank::kRejected && !IsLater(challenger, best)) return false;
  return challenger_rank > best_rank;
}

std::string WhyItLost(const Candidate& loser, Rank rank, const Candidate& winner, absl::Time now) {
  if (rank == Rank::kRejected) return "the API server rejects it, or its key is lost";
  if (rank != Rank::kValid) return "it " + DescribeDates(*loser.credential.pair, now);
  return absl::StrCat(IsLater(winner, loser) ? "it is older than " : "it is no better than ",
                      winner.path);
}

}  // namespace

std::string Candidate::Fingerprint() const {
  const std::string headers = absl::StrJoin(credential.headers, "\n", absl::PairFormatter(": "));
  if (credential.pair) return base::Sha256(credential.pair->leaf().der + headers);
  const kube::ExecPlugin exec = credential.exec.optional().value_or(kube::ExecPlugin());
  return base::Sha256(absl::StrCat(headers, "\n", credential.token, "\n", credential.token_file,
                                   "\n", exec.command, "\n", absl::StrJoin(exec.args, "\n"), "\n",
                                   absl::StrJoin(exec.env, "\n", absl::PairFormatter("="))));
}

std::vector<Candidate> Candidates(const PairStore::Contents& contents) {
  std::vector<Candidate> candidates;
  if (contents.current)
    candidates.push_back({{.pair = contents.current->pair}, contents.current->path});
  for (const StoredPair& other : contents.others) {
    candidates.push_back({.credential = {.pair = other.pair}, .path = other.path, .spare = true});
  }
  return candidates;
}

void Choice::LogLosers(const base::Logger& log) const {
  for (const Loser& loser : losers) {
    log.Warning("Passing over a credential", {{"path", loser.path}, {"why", loser.why}});
  }
}

Choice Choose(const std::vector<Candidate>& candidates, absl::Time now,
              const std::set<std::string>& rejected) {
  const auto rank = [&](const Candidate& c) { return RankOf(c, now, rejected); };
  const Candidate* best = nullptr;
  for (const Candidate& candidate : candidates) {
    if (!candidate.unfit.empty()) continue;
    if (best == nullptr || Beats(candidate, rank(candidate), *best, rank(*best))) best = &candidate;
  }
  Choice choice;
  if (best != nullptr) choice.winner = *best;
  for (const Candidate& candidate : candidates) {
    if (best != nullptr && (candidate.spare || candidate.Fingerprint() == best->Fingerprint()))
      continue;
    const bool unfit = best == nullptr || !candidate.unfit.empty();
    choice.losers.push_back(
        {candidate.path,
         unfit ? candidate.unfit : WhyItLost(candidate, rank(candidate), *best, now)});
  }
  return choice;
}

}  // namespace mooring::certmgr
