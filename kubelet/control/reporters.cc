#include "kubelet/control/reporters.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/util/try.h"
#include "nodestatus/config/checks.h"

namespace mooring::kubelet::control {
namespace {

constexpr size_t kMaxReporters = 64;
constexpr int kMaxTtlSeconds = 3600;
constexpr char kExtension[] = ".report";

std::string SilenceMark(const std::string& directory, const std::string& reporter) {
  return base::JoinPath(directory, reporter + ".silent");
}

absl::StatusOr<Facts> ToFacts(const v1::ReportRequest& report) {
  const std::string& name = report.reporter();
  if (name.empty() || name.size() > 63 ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    return absl::InvalidArgumentError("reporter must be 1 to 63 of a-z, 0-9 and \"-\"");
  }
  if (report.withdraw()) return Facts();
  if (report.ttl_seconds() < 1 || report.ttl_seconds() > kMaxTtlSeconds) {
    return absl::InvalidArgumentError(
        absl::StrCat("ttl_seconds must be from 1 to ", kMaxTtlSeconds));
  }
  Facts facts{.capacity = {report.capacity().begin(), report.capacity().end()},
              .not_ready = {report.not_ready().begin(), report.not_ready().end()}};
  for (const v1::Condition& condition : report.conditions())
    facts.conditions.push_back(FromMessage(condition));
  MOORING_TRY(nodestatus::CheckFacts(facts));
  return facts;
}

}  // namespace

absl::StatusOr<bool> Reporters::Report(const v1::ReportRequest& report) {
  MOORING_ASSIGN(Facts facts, ToFacts(report));
  const std::string& name = report.reporter();
  const auto known = reporters_.find(name);
  if (report.withdraw()) {
    if (known == reporters_.end()) return false;
    reporters_.erase(known);
    Say(name, {});
    return true;
  }
  if (known == reporters_.end() && reporters_.size() >= kMaxReporters) {
    return absl::ResourceExhaustedError(
        absl::StrCat("there are ", kMaxReporters, " reporters already"));
  }
  const bool changed = known == reporters_.end() || known->second.silent ||
                       known->second.facts != facts ||
                       known->second.ttl_seconds != report.ttl_seconds();
  Say(name, facts);
  Await(name, std::move(facts), report.ttl_seconds());
  return changed;
}

void Reporters::Expect(const SavedReport& saved) {
  const v1::ReportRequest& report = saved.report;
  const absl::StatusOr<Facts> facts = ToFacts(report);
  if (!facts.ok() || reporters_.contains(report.reporter())) return;
  Await(report.reporter(), *facts, report.ttl_seconds());
  saved.silent ? Expire(report.reporter()) : Say(report.reporter(), *facts);
}

void Reporters::Await(const std::string& name, Facts facts, int ttl_seconds) {
  reporters_[name] = {std::move(facts), ttl_seconds,
                      env_.loop.After(absl::Seconds(ttl_seconds), [this, name] { Expire(name); })};
}

void Reporters::Expire(const std::string& name) {
  Reporter& reporter = reporters_.at(name);
  const std::string message =
      absl::StrCat("reporter ", name, " has said nothing on the control API for over ",
                   reporter.ttl_seconds, " s");
  Facts facts = reporter.facts;
  facts.not_ready = {message};
  for (Condition& condition : facts.conditions)
    condition = {condition.type, "Unknown", "ReporterSilent", message};
  Say(name, std::move(facts));
  reporter.silent = true;
  // Should the disk refuse, a restart gives the reporter its time once more.
  reporter.expiry = env_.loop.Offload(
      [files = env_.files, mark = SilenceMark(directory_, name)] {
        files->Write(mark, "", 0600).IgnoreError();
      },
      [] {});
}

void Reporters::Say(const std::string& name, Facts facts) {
  presence_.SetFacts(nodestatus::Rank::kEmbedder, "reporter/" + name, std::move(facts));
}

absl::Status SaveReport(base::Files& files, const std::string& directory,
                        const v1::ReportRequest& report) {
  const std::string path = base::JoinPath(directory, report.reporter() + kExtension);
  MOORING_TRY(files.Remove(SilenceMark(directory, report.reporter())));
  return report.withdraw() ? files.Remove(path)
                           : base::ReplaceFile(files, path, report.SerializeAsString(), 0600);
}

std::vector<SavedReport> LoadReports(base::Files& files, const std::string& directory) {
  std::vector<SavedReport> reports;
  for (const std::string& name : files.List(directory).value_or(std::vector<std::string>())) {
    if (!absl::EndsWith(name, kExtension)) continue;
    const absl::StatusOr<std::string> content = files.Read(base::JoinPath(directory, name));
    v1::ReportRequest report;
    if (!content.ok() || !report.ParseFromString(*content)) continue;
    reports.push_back({report, files.Read(SilenceMark(directory, report.reporter())).ok()});
  }
  return reports;
}

}  // namespace mooring::kubelet::control
