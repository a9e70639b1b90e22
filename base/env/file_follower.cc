#include "base/env/file_follower.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/env/watchdog.h"
#include "base/event/loop.h"
#include "base/fs/files.h"
#include "base/pki/keys.h"

namespace mooring::base {
namespace {

using Contents = std::vector<absl::StatusOr<std::string>>;

constexpr int kMaxLinks = 40;
constexpr absl::Duration kRetry = absl::Seconds(5);

// Adds the directory of every link on the way to `path`, and returns where they lead.
std::string Resolve(Files& files, const std::string& path, int& links_left,
                    std::set<std::string>& directories) {
  if (DirName(path) == path) return path;
  const std::string directory = Resolve(files, DirName(path), links_left, directories);
  std::string here = JoinPath(directory, BaseName(path));
  const absl::StatusOr<std::string> target = files.ReadLink(here);
  if (!target.ok() || --links_left < 0) return here;
  directories.insert(directory);
  return Resolve(files, JoinPath(directory, *target), links_left, directories);
}

struct Reading {
  Contents contents;
  std::string digest;  // Of the contents and the errors, so that no copy of them need be kept.
  std::set<std::string> directories;  // Those in which a change could alter the contents.
};

Reading ReadAll(Files& files, const std::vector<std::string>& paths) {
  Reading reading{.digest = Sha256("")};
  for (const std::string& path : paths) {
    int links_left = kMaxLinks;
    reading.directories.insert(DirName(Resolve(files, path, links_left, reading.directories)));
    const absl::StatusOr<std::string>& content = reading.contents.emplace_back(files.Read(path));
    reading.digest = Sha256(
        absl::StrCat(reading.digest, content.status().ToString(), "\n", content.value_or("")));
  }
  return reading;
}

class Follower {
 public:
  Follower(Env& env, std::vector<std::string> paths, std::function<void(const Contents&)> changed)
      : env_(env), paths_(std::move(paths)), changed_(std::move(changed)) {
    std::set<std::string> directories;
    for (const std::string& path : paths_) directories.insert(DirName(path));
    Watch(directories);
    Read();
  }

 private:
  void Read() {
    outdated_ = static_cast<bool>(reading_);
    if (outdated_) return;
    reading_ = Compute(
        env_, FileOperation("reading", absl::StrJoin(paths_, " ")),
        [files = env_.files, paths = paths_] { return ReadAll(*files, paths); },
        [this](const Reading& reading) { Finish(reading); });
  }

  void Finish(const Reading& reading) {
    reading_.Reset();
    // A directory that was not watched during the read may have changed unseen.
    if (Watch(reading.directories) || outdated_) Read();
    // A disk that stops failing announces no change.
    const auto failed = [](const auto& content) {
      return !content.ok() && !absl::IsNotFound(content.status());
    };
    if (std::ranges::any_of(reading.contents, failed))
      retry_ = env_.loop.After(kRetry, [this] { Read(); });
    if (std::exchange(last_digest_, reading.digest) == reading.digest) return;
    const auto changed = changed_;  // The callback may destroy this object.
    changed(reading.contents);
  }

  // Returns whether any of them is new.
  bool Watch(const std::set<std::string>& directories) {
    std::erase_if(watches_, [&](const auto& watch) { return !directories.contains(watch.first); });
    const size_t kept = watches_.size();
    for (const std::string& directory : directories) {
      Handle& watch = watches_[directory];
      if (!watch) watch = env_.loop.WatchDirectory(directory, [this] { Read(); });
    }
    return watches_.size() > kept;
  }

  Env& env_;
  const std::vector<std::string> paths_;
  const std::function<void(const Contents&)> changed_;
  std::string last_digest_;
  bool outdated_ = false;
  Handle reading_;
  Handle retry_;
  std::map<std::string, Handle> watches_;
};

}  // namespace

Handle FollowFiles(Env& env, std::vector<std::string> paths,
                   std::function<void(const Contents&)> changed) {
  return Handle::Own(std::make_unique<Follower>(env, std::move(paths), std::move(changed)));
}

}  // namespace mooring::base
