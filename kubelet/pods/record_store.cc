#include "kubelet/pods/record_store.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/env/wait_reasons.h"
#include "base/fs/files.h"
#include "base/util/try.h"

namespace mooring::kubelet {
namespace {

// Each write is synced twice, so a larger batch would keep an urgent record waiting.
constexpr size_t kBatchSize = 16;

struct Loaded {
  RecordStore::Contents contents;
  absl::Status error;
};

bool IsTemporary(const std::string& name) {
  return absl::StartsWith(name, ".") && absl::EndsWith(name, ".tmp");
}

Loaded Load(base::Files& files, const std::string& directory) {
  Loaded loaded;
  const absl::StatusOr<std::vector<std::string>> names = files.List(directory);
  if (!names.ok()) return absl::IsNotFound(names.status()) ? loaded : Loaded{{}, names.status()};
  size_t total = 0;
  for (const std::string& name : *names) {
    const std::string path = base::JoinPath(directory, name);
    if (IsTemporary(name)) {
      files.Remove(path).IgnoreError();
      continue;
    }
    absl::StatusOr<std::string> content = files.ReadUpTo(path, RecordStore::kMaxRecordBytes);
    loaded.error.Update(content.status());
    if (!content.ok()) continue;
    total += content->size();
    if (total > RecordStore::kMaxTotalBytes) {
      loaded.error.Update(absl::ResourceExhaustedError(directory + " holds more than its limit"));
      break;
    }
    loaded.contents.records[name] = *std::move(content);
  }
  return loaded;
}

absl::Status Write(base::Files& files, const std::string& directory, const std::string& name,
                   const std::optional<std::string>& content) {
  MOORING_TRY(files.MakeDirectories(directory, 0700));
  const std::string path = base::JoinPath(directory, name);
  if (!content) {
    MOORING_TRY(files.Remove(path));
    return files.Sync(directory);
  }
  // Most records are put again after a restart, and flash memory wears with each write.
  const absl::StatusOr<std::string> found = files.ReadUpTo(path, RecordStore::kMaxRecordBytes);
  if (found.ok() && *found == *content) return absl::OkStatus();
  return base::ReplaceFile(files, path, *content, 0600);
}

}  // namespace

RecordStore::RecordStore(base::Env& env, std::string directory,
                         std::function<void(Contents)> loaded)
    : env_(env),
      directory_(std::move(directory)),
      not_saved_(env, "records in " + directory_,
                 {.reason = base::Reason("PodsNotSaved"),
                  .message = "a restart with no network would lack some pods or what they need",
                  .remedy = absl::StrCat("make ", directory_,
                                         " writable, and free space on its disk (df)")}),
      waker_(env.loop, [this] { Reconcile(); }) {
  job_ = base::Compute(
      env, base::FileOperation("reading", directory_),
      [files = env.files, directory = directory_] { return Load(*files, directory); },
      [this, loaded = std::move(loaded)](Loaded result) {
        job_.Reset();
        waker_.Soon();
        if (!result.error.ok()) {
          env_.log.Warning("Ignoring saved records that cannot be read", {{"err", result.error}});
          result.contents.complete = false;
        }
        std::erase_if(result.contents.records,
                      [this](const auto& record) { return pending_.contains(record.first); });
        for (const auto& [name, content] : result.contents.records) {
          total_bytes_ += sizes_[name] = content.size();
        }
        loaded(std::move(result.contents));
      });
}

base::Handle RecordStore::Discard(base::Env& env, const std::string& directory) {
  return base::Compute(
      env.loop,
      [files = env.files, directory] {
        absl::Status status;
        const absl::StatusOr<std::vector<std::string>> names = files->List(directory);
        if (!names.ok()) return status;
        for (const std::string& name : *names) {
          status.Update(files->Remove(base::JoinPath(directory, name)));
        }
        return status;
      },
      [&env](const absl::Status& status) {
        if (status.ok()) return;
        env.log.Warning("Cannot remove what an earlier run saved of its pods", {{"err", status}});
      });
}

void RecordStore::Put(const std::string& name, std::string content) {
  const auto old = sizes_.find(name);
  const size_t others = total_bytes_ - (old != sizes_.end() ? old->second : 0);
  if (content.size() <= kMaxRecordBytes && others + content.size() <= kMaxTotalBytes) {
    refused_.erase(name);
    return Set(name, std::move(content));
  }
  refused_.insert(name);
  Set(name, std::nullopt);
}

void RecordStore::Erase(const std::string& name) {
  refused_.erase(name);
  Set(name, std::nullopt);
}

void RecordStore::Set(const std::string& name, std::optional<std::string> content) {
  if (const auto old = sizes_.extract(name)) total_bytes_ -= old.mapped();
  if (content) total_bytes_ += sizes_[name] = content->size();
  pending_[name] = std::move(content);
  waker_.Soon();
}

base::Handle RecordStore::Flush(std::vector<std::string> names, std::function<void()> done) {
  for (const std::string& name : names) {
    if (pending_.contains(name)) urgent_.insert(name);
  }
  const auto saved = [this, names = std::move(names)] {
    return !last_error_.ok() || std::ranges::none_of(names, [this](const std::string& name) {
      return urgent_.contains(name) || writing_.contains(name);
    });
  };
  if (saved()) {
    done();
    return {};
  }
  const auto waiting = std::make_shared<base::Handle>();
  *waiting = written_.Subscribe([&subscription = *waiting, saved, done = std::move(done)] {
    if (!saved()) return;
    subscription.Reset();
    done();
  });
  return base::Handle([waiting] { waiting->Reset(); });
}

void RecordStore::Reconcile() {
  if (job_ || pending_.empty()) return;
  if (retry_at_ && env_.loop.Mono() < *retry_at_) return waker_.At(*retry_at_);
  Changes batch;
  while (batch.size() < kBatchSize && !pending_.empty()) {
    const std::string name = urgent_.empty() ? pending_.begin()->first : *urgent_.begin();
    urgent_.erase(name);
    writing_.insert(name);
    batch.insert(pending_.extract(name));
  }
  job_ = base::Compute(
      env_, base::FileOperation("saving pods in", directory_),
      [files = env_.files, directory = directory_, batch = std::move(batch)]() mutable {
        absl::Status first_error;
        std::erase_if(batch, [&](const auto& change) {
          const absl::Status status = Write(*files, directory, change.first, change.second);
          first_error.Update(status);
          return status.ok();
        });
        return std::pair(std::move(batch), first_error);
      },
      [this](std::pair<Changes, absl::Status> result) {
        OnWritten(std::move(result.first), result.second);
      });
}

void RecordStore::OnWritten(Changes failed, const absl::Status& status) {
  job_.Reset();
  // On a full disk, the removals that would make room must not wait behind writes that fail.
  const bool progressed = failed.size() < writing_.size();
  writing_.clear();
  pending_.merge(failed);  // A newer change of the same record stays.
  last_error_ = status;
  if (status.ok()) {
    backoff_.Reset();
  } else {
    for (const auto& [name, content] : pending_) {
      if (!content) urgent_.insert(name);
    }
    if (!progressed) retry_at_ = env_.loop.Mono() + backoff_.Next(env_.loop);
  }
  ShowTrouble();
  waker_.Soon();
  written_.Emit();
}

void RecordStore::ShowTrouble() {
  if (!last_error_.ok()) return not_saved_.Fail(last_error_);
  if (refused_.empty()) return not_saved_.Satisfy();
  not_saved_.Fail(absl::ResourceExhaustedError(
      absl::StrCat(*refused_.begin(), " would pass the limit of ", kMaxRecordBytes >> 20,
                   " MiB for a file or ", kMaxTotalBytes >> 20, " MiB for the directory")));
}

}  // namespace mooring::kubelet
