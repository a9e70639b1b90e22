#include "kubelet/control/report_store.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/env/wait_reasons.h"
#include "base/fs/files.h"
#include "base/util/try.h"

namespace mooring::kubelet::control {
namespace {

constexpr char kReportExtension[] = ".report";
constexpr char kSilentExtension[] = ".silent";

absl::StatusOr<SavedReport> Load(base::Files& files, const std::string& directory,
                                 absl::string_view reporter) {
  const std::string stem = base::JoinPath(directory, reporter);
  MOORING_ASSIGN(const std::string content, files.Read(stem + kReportExtension));
  SavedReport saved{.silent = files.Read(stem + kSilentExtension).ok()};
  if (saved.report.ParseFromString(content) && saved.report.reporter() == reporter) return saved;
  return absl::DataLossError(absl::StrCat(stem, kReportExtension, " is damaged"));
}

std::vector<absl::StatusOr<SavedReport>> LoadAll(base::Files& files, const std::string& directory) {
  const absl::StatusOr<std::vector<std::string>> names = files.List(directory);
  if (absl::IsNotFound(names.status())) return {};
  if (!names.ok()) return {names.status()};
  std::vector<absl::StatusOr<SavedReport>> reports;
  for (absl::string_view name : *names) {
    if (absl::ConsumeSuffix(&name, kReportExtension)) {
      reports.push_back(Load(files, directory, name));
    }
  }
  return reports;
}

// Writes the file unless it has this content already.
absl::Status Ensure(base::Files& files, const std::string& path, const std::string& content) {
  const absl::StatusOr<std::string> found = files.Read(path);
  if (found.ok() && *found == content) return absl::OkStatus();
  return base::ReplaceFile(files, path, content, 0600);
}

// Removes the file if it is there, in such a way that it does not come back after a power cut.
absl::Status EnsureMissing(base::Files& files, const std::string& path) {
  MOORING_ASSIGN(const base::FileKind kind, files.Kind(path));
  if (kind == base::FileKind::kMissing) return absl::OkStatus();
  MOORING_TRY(files.Remove(path));
  return files.Sync(base::DirName(path));
}

}  // namespace

ReportStore::ReportStore(base::Env& env, std::string directory,
                         std::function<void(const std::vector<SavedReport>&)> loaded)
    : env_(env),
      directory_(std::move(directory)),
      not_saved_(env, "saved-reports",
                 {.reason = base::Reason("ReportNotSaved"),
                  .message = "a sidecar's report is in effect, but a restart would forget it",
                  .remedy = absl::StrCat("make ", directory_,
                                         " writable, and free space on its disk (df)")}),
      waker_(env.loop, [this] { Reconcile(); }) {
  job_ = base::Compute(
      env, base::FileOperation("reading the sidecars' reports in", directory_),
      [files = env.files, directory = directory_] { return LoadAll(*files, directory); },
      [this, loaded = std::move(loaded)](const std::vector<absl::StatusOr<SavedReport>>& results) {
        job_.Reset();
        waker_.Soon();
        std::vector<SavedReport> reports;
        for (const absl::StatusOr<SavedReport>& saved : results) {
          if (!saved.ok()) {
            env_.log.Warning("Ignoring a saved report", {{"err", saved.status()}});
          } else if (!wanted_.contains(saved->report.reporter())) {
            reports.push_back(*saved);
          }
        }
        loaded(reports);
      });
}

void ReportStore::Put(const SavedReport& saved) {
  Set(saved.report.reporter(), {saved.report.SerializeAsString(), saved.silent});
}

void ReportStore::Erase(const std::string& reporter) { Set(reporter, {}); }

void ReportStore::Set(const std::string& reporter, Entry entry) {
  wanted_[reporter] = std::move(entry);
  job_needed_ = true;
  waker_.Soon();
}

void ReportStore::Check(std::shared_ptr<const base::Descriptor> lock) {
  // A failed write changes the directory too, and must not cut its own back-off short.
  if (last_job_failed_ && lock == lock_) return;
  lock_ = std::move(lock);
  job_needed_ = !wanted_.empty();
  waker_.Soon();
}

absl::Status ReportStore::Write(base::Files& files, const std::string& stem, const Entry& entry) {
  // The mark goes first and comes last, so that a crash never leaves it beside a newer report.
  if (!entry.silent) MOORING_TRY(EnsureMissing(files, stem + kSilentExtension));
  if (!entry.report) return EnsureMissing(files, stem + kReportExtension);
  MOORING_TRY(Ensure(files, stem + kReportExtension, *entry.report));
  return entry.silent ? Ensure(files, stem + kSilentExtension, "") : absl::OkStatus();
}

void ReportStore::Reconcile() {
  if (job_ || !lock_ || !job_needed_) return;
  job_needed_ = false;
  const auto write_all = [files = env_.files, directory = directory_, entries = wanted_,
                          lock = lock_] {
    absl::Status status;
    for (const auto& [reporter, entry] : entries) {
      status.Update(Write(*files, base::JoinPath(directory, reporter), entry));
    }
    return status;
  };
  job_ = base::Compute(
      env_, base::FileOperation("saving the sidecars' reports in", directory_), write_all,
      [this, written = wanted_](const absl::Status& status) { Finish(written, status); });
}

void ReportStore::Finish(const Entries& written, const absl::Status& status) {
  job_.Reset();
  last_job_failed_ = !status.ok();
  if (status.ok()) {
    not_saved_.Satisfy();
    backoff_.Reset();
    for (const auto& [reporter, entry] : written) {
      if (!entry.report && wanted_.at(reporter) == entry) wanted_.erase(reporter);
    }
    waker_.Soon();
  } else {
    not_saved_.Fail(status);
    job_needed_ = true;
    waker_.After(backoff_.Next(env_.loop));
  }
  if (!status.ok() || !job_needed_) settled_.Emit();
}

}  // namespace mooring::kubelet::control
