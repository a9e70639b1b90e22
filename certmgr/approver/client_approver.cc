#include "certmgr/approver/client_approver.h"

#include <utility>

#include "base/env/file_follower.h"
#include "certmgr/approver/client_rules.h"
#include "certmgr/machine/evidence.h"

namespace mooring::approver {

ClientApprover::ClientApprover(base::Env& env, kube::Client& client, Options options, bool dry_run,
                               Counters& counters, std::function<void(const absl::Status&)> health)
    : env_(env),
      options_(std::move(options)),
      health_(std::move(health)),
      back_door_(env, client),
      queue_(env, client, kClientSigner, dry_run, counters,
             {.judge =
                  [this](const api::Csr& csr) {
                    return JudgeClientCsr(csr, machines(), options_.max_expiration_seconds).verdict;
                  },
              .lane_of = [this](const api::Csr& csr) { return LaneOf(csr); },
              .health = health_}),
      follower_(base::FollowFiles(env, options_.sources.Paths(),
                                  [this](const auto& texts) { OnFiles(texts); })) {}

std::string ClientApprover::LaneOf(const api::Csr& csr) {
  if (csr.metadata().annotations().contains(certmgr::kEvidenceAnnotation)) {
    back_door_.AddRequester(csr.spec());
    const auto [verdict, node] = JudgeClientCsr(csr, machines(), options_.max_expiration_seconds);
    if (verdict.decision == Decision::kApprove) return "machine " + node;
  }
  return "requester " + csr.spec().username();
}

void ClientApprover::OnFiles(const std::vector<absl::StatusOr<std::string>>& texts) {
  parsing_ = base::Compute(
      env_.loop, [sources = options_.sources, texts] { return Machines::Parse(sources, texts); },
      [this](absl::StatusOr<Machines> read) {
        stale_ = !read.ok();
        if (stale_) return health_(read.status());
        options_.machines = *std::move(read);
        for (const std::string& warning : machines().warnings) env_.log.Warning(warning);
        env_.log.Info("Read the machines",
                      {{"listed", machines().fingerprints ? machines().fingerprints->size() : 0}});
        queue_.SortAgain();
      });
}

}  // namespace mooring::approver
