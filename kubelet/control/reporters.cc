#include "kubelet/control/reporters.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/util/try.h"
#include "nodestatus/config/checks.h"

namespace mooring::kubelet::control {
namespace {

constexpr size_t kMaxReporters = 64;
constexpr int kMaxTtlSeconds = 3600;
constexpr char kLoadingSource[] = "control-api";
constexpr size_t kMaxReportBytes = size_t{64} << 10;
// A reporter that waited longer for its answer could miss its own time limit.
constexpr absl::Duration kLongestWaitForDisk = absl::Seconds(2);

std::string SourceOf(const std::string& reporter) { return "reporter/" + reporter; }

absl::StatusOr<Facts> ToFacts(const v1::ReportRequest& report) {
  const std::string& name = report.reporter();
  if (name.empty() || name.size() > 63 ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    return absl::InvalidArgumentError("reporter must be 1 to 63 of a-z, 0-9 and \"-\"");
  }
  if (report.withdraw()) return Facts();
  // All reports together must fit in the Node. Images are cut to a number before they get there.
  if (report.ByteSizeLong() - report.images().ByteSizeLong() > kMaxReportBytes)
    return absl::ResourceExhaustedError("a report may have at most 64 KiB besides its images");
  if (report.ttl_seconds() < 1 || report.ttl_seconds() > kMaxTtlSeconds) {
    return absl::InvalidArgumentError(
        absl::StrCat("ttl_seconds must be from 1 to ", kMaxTtlSeconds));
  }
  Facts facts = FromMessage(report);
  MOORING_TRY(nodestatus::CheckFacts(facts));
  return facts;
}

}  // namespace

Reporters::Reporters(base::Env& env, std::string directory, Publish publish)
    : env_(env),
      publish_(std::move(publish)),
      store_(env, std::move(directory),
             [this](const std::vector<SavedReport>& reports) { Restore(reports); }) {
  // The node's first status must wait for the saved reports, or it would drop their facts.
  publish_(kLoadingSource, {.pending = true});
}

base::Handle Reporters::Report(const v1::ReportRequest& report,
                               std::function<void(absl::Status)> done) {
  const absl::StatusOr<bool> needs_saving = Apply(report);
  if (!needs_saving.value_or(false)) {
    done(needs_saving.status());
    return {};
  }
  auto waiting = std::make_unique<std::vector<base::Handle>>();
  const auto finish = [&handles = *waiting, done = std::move(done)] {
    handles.clear();
    done(absl::OkStatus());
  };
  waiting->push_back(store_.Subscribe(finish));
  waiting->push_back(env_.loop.After(kLongestWaitForDisk, finish));
  return base::Handle::Own(std::move(waiting));
}

absl::StatusOr<bool> Reporters::Apply(const v1::ReportRequest& report) {
  MOORING_ASSIGN(const Facts facts, ToFacts(report));
  const std::string& name = report.reporter();
  if (report.withdraw()) {
    reporters_.erase(name);
    publish_(SourceOf(name), {});
    store_.Erase(name);
    return true;
  }
  if (!reporters_.contains(name) && reporters_.size() >= kMaxReporters) {
    return absl::ResourceExhaustedError(
        absl::StrCat("there are ", kMaxReporters, " reporters already; withdraw one"));
  }
  Reporter& reporter = reporters_[name];
  const bool changed = reporter.saved.silent || reporter.facts != facts ||
                       reporter.saved.report.ttl_seconds() != report.ttl_seconds();
  reporter = {.saved = {report}, .facts = facts};
  StartTimer(name);
  publish_(SourceOf(name), facts);
  if (changed) store_.Put(reporter.saved);
  return changed;
}

absl::StatusOr<base::Handle> Reporters::ConnectRuntime(int ttl_seconds) {
  v1::ReportRequest report;
  report.set_reporter(kRuntime);
  report.set_ttl_seconds(ttl_seconds);
  MOORING_TRY(Apply(report).status());
  runtime_connected_ = true;
  StartTimer(kRuntime);
  return base::Handle([this] {
    runtime_connected_ = false;
    if (reporters_.contains(kRuntime)) StartTimer(kRuntime);
  });
}

void Reporters::StartTimer(const std::string& name) {
  Reporter& reporter = reporters_.at(name);
  reporter.expiry.Reset();
  if (name == kRuntime && runtime_connected_) return;
  reporter.expiry = env_.loop.After(absl::Seconds(reporter.saved.report.ttl_seconds()),
                                    [this, name] { Expire(name); });
}

void Reporters::Restore(const std::vector<SavedReport>& reports) {
  for (const SavedReport& saved : reports) {
    const std::string& name = saved.report.reporter();
    if (const absl::Status status = Apply(saved.report).status(); !status.ok()) {
      env_.log.Warning("Ignoring a saved report", {{"reporter", name}, {"err", status}});
    } else if (saved.silent && reporters_.contains(name)) {
      Expire(name);
    }
  }
  publish_(kLoadingSource, {});
}

void Reporters::Expire(const std::string& name) {
  Reporter& reporter = reporters_.at(name);
  const std::string message =
      absl::StrCat(name == kRuntime ? "no runtime has been connected to"
                                    : absl::StrCat("reporter ", name, " has sent no report on"),
                   " the control API for over ", reporter.saved.report.ttl_seconds(), " s");
  Facts facts = reporter.facts;
  facts.pending = false;
  facts.not_ready = {message};
  for (Condition& condition : facts.conditions) {
    condition = {condition.type, "Unknown", "ReporterSilent", message};
  }
  reporter.expiry.Reset();
  reporter.saved.silent = true;
  store_.Put(reporter.saved);
  publish_(SourceOf(name), std::move(facts));
}

}  // namespace mooring::kubelet::control
