#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "certmgr/approval/address.h"
#include "certmgr/approver/client_rules.h"
#include "certmgr/approver/objects.h"
#include "kube/api/api.h"
#include "kubelet/cli/approver_setup.h"
#include "kubelet/cli/command.h"
#include "kubelet/cli/commands.h"

namespace mooring::cli {
namespace {

// The command gives up only if it finds a wait at one of these checks, so a long list can finish.
constexpr absl::Duration kCheckInterval = absl::Minutes(1);

struct Explanation {
  api::Csr csr;
  approver::Verdict verdict;
};

// Reads the CSR and then the cluster, as the approver would. `done` may be called more than once.
class CsrExplainer {
 public:
  CsrExplainer(kube::Session& session, const ApproverSetup& setup, const std::string& name,
               std::function<void(absl::StatusOr<Explanation>)> done)
      : session_(session), setup_(setup), done_(std::move(done)) {
    read_ = kube::Send<api::Csr>(session.client(), kube::Get(kube::kCsrs, name),
                                 [this](absl::StatusOr<api::Csr> csr) { OnCsr(std::move(csr)); });
  }

 private:
  void OnCsr(absl::StatusOr<api::Csr> csr) {
    if (!csr.ok()) return done_(csr.status());
    csr_ = *std::move(csr);
    const approver::Controller::Options& options = setup_.options;
    if (options.clients && csr_.spec().signer_name() == approver::kClientSigner) {
      return done_(
          Explanation{csr_, approver::JudgeClientCsr(csr_, options.clients->machines,
                                                     options.clients->max_expiration_seconds)
                                .verdict});
    }
    if (!options.serving) return done_(Explanation{csr_, {.message = "it is not a client CSR"}});
    view_ = std::make_unique<approver::ClusterView>(
        session_.env(), session_.client(), options.view,
        approver::ClusterView::Callbacks{.node_changed = [](const std::string&) {},
                                         .changed = [this] { OnCluster(); },
                                         .failed = done_});
  }

  void OnCluster() {
    if (!view_->current()) return;
    done_(Explanation{csr_,
                      setup_.options.serving->Judge(approver::ToRequest(csr_), view_->cluster())});
  }

  kube::Session& session_;
  const ApproverSetup& setup_;
  const std::function<void(absl::StatusOr<Explanation>)> done_;
  api::Csr csr_;
  std::unique_ptr<approver::ClusterView> view_;
  base::Handle read_;
};

absl::StatusOr<Explanation> ExplainCsr(const ApproverSetup& setup, const std::string& name,
                                       StopSignal& stop) {
  kube::Session& session = *setup.session;
  absl::StatusOr<Explanation> result = absl::CancelledError("stopped before the cluster was read");
  std::optional<CsrExplainer> explainer;
  session.loop().Run([&] {
    explainer.emplace(session, setup, name, [&](absl::StatusOr<Explanation> answer) {
      result = std::move(answer);
      stop.Raise();
    });
  });
  while (!stop.Wait(kCheckInterval)) {
    session.loop().Run([&] {
      const std::vector<Wait> waits = session.env().waits.List();
      if (waits.empty() || result.ok()) return;
      result = absl::UnavailableError(absl::StrCat(waits[0].message, "; ", waits[0].remedy));
      stop.Raise();
    });
  }
  session.loop().Run([&] { explainer.reset(); });
  return result;
}

absl::string_view OutcomeName(approver::Outcome outcome) {
  switch (outcome) {
    case approver::Outcome::kPass:
      return "pass";
    case approver::Outcome::kSkip:
      return "skip";
    case approver::Outcome::kWait:
      return "WAIT";
    case approver::Outcome::kFail:
      break;
  }
  return "FAIL";
}

std::string Format(const Explanation& explanation) {
  const auto& [csr, verdict] = explanation;
  const api::CsrCondition* settled = approver::Settlement(csr);
  std::string text = absl::StrCat("CSR ", approver::Quote(csr.metadata().name()), " from ",
                                  approver::Quote(csr.spec().username()), " is ",
                                  settled == nullptr ? "Pending" : settled->type(), ".\n\n");
  for (const approver::RuleResult& result : verdict.results) {
    absl::StrAppendFormat(&text, "  %s  %-*s%s\n", OutcomeName(result.outcome),
                          result.message.empty() ? 0 : 18, result.rule,
                          base::Printable(result.message));
  }
  absl::StrAppend(&text, verdict.results.empty() ? "" : "\n",
                  "Verdict with these flags: ", approver::DecisionName(verdict.decision));
  const std::string& why = verdict.rule.empty() ? verdict.message : verdict.rule;
  return absl::StrCat(text, why.empty() ? "" : absl::StrCat(" (", base::Printable(why), ")"), "\n");
}

}  // namespace

int Explain(const std::vector<std::string>& args) {
  base::FlagSet flag_set("mooring explain CSR-NAME SOURCE-OF-TRUTH [FLAGS]",
                         "Prints each rule of `mooring approve` with its result for one CSR. Takes "
                         "the same flags and writes nothing. Exits 0 only if it would approve.");
  std::string name;
  flag_set.AddArgument("CSR-NAME", &name);
  ApproverFlags flags;
  flags.AddTo(flag_set);
  if (const std::optional<int> code = ParseFlags(flag_set, args)) return *code;
  StopSignal stop;
  const base::Logger log =
      flags.verbosity > 0 ? base::Logger(base::WriteToStderr, flags.verbosity) : base::Logger();
  const absl::StatusOr<ApproverSetup> setup = LoadApproverSetup(flags, log);
  if (!setup.ok()) return Fail(setup.status());
  const absl::StatusOr<Explanation> explanation = ExplainCsr(*setup, name, stop);
  if (!explanation.ok()) return Fail(explanation.status());
  Print(Format(*explanation));
  return explanation->verdict.decision == approver::Decision::kApprove ? 0 : kExitFailure;
}

}  // namespace mooring::cli
