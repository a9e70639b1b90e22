#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/env/file_follower.h"
#include "base/env/watchdog.h"
#include "base/event/handle.h"

namespace mooring::certmgr {

// Reads a set of credential files off the loop, at first and whenever one of them changes. Which
// files matter depends on what was read, since a kubeconfig names others. Each set has a watch of
// its own, so that a file which hangs holds up no other set. Used on the loop.
template <typename Reading>
class CredentialWatch {
 public:
  struct Dependencies {
    std::vector<std::string> paths;
    // A file did not load, for a cause that may lie where nothing is followed, such as the disk.
    bool poll = false;
  };

  // `read` blocks. `take` receives each reading, and says what that reading depends on.
  CredentialWatch(base::Env& env, std::function<base::Operation()> operation,
                  std::function<Reading()> read, std::function<Dependencies(Reading)> take)
      : env_(env),
        operation_(std::move(operation)),
        read_(std::move(read)),
        take_(std::move(take)) {
    ReadAgain();
  }
  CredentialWatch(const CredentialWatch&) = delete;
  CredentialWatch& operator=(const CredentialWatch&) = delete;

  // Discards a reading that is in progress, since it may predate a write by the caller.
  void ReadAgain() {
    changed_while_reading_ = false;
    reading_ = base::Compute(env_, operation_(), read_,
                             [this](Reading reading) { OnRead(std::move(reading)); });
  }

 private:
  void OnChanged() {
    changed_while_reading_ = static_cast<bool>(reading_);
    if (!reading_) ReadAgain();
  }

  void OnRead(Reading reading) {
    const base::Handle finished = std::move(reading_);
    Dependencies dependencies = take_(std::move(reading));
    if (changed_while_reading_) ReadAgain();
    if (dependencies.poll) poll_ = env_.loop.After(absl::Seconds(5), [this] { OnChanged(); });
    std::erase(dependencies.paths, "");
    const size_t hash = absl::HashOf(dependencies.paths);
    if (std::exchange(followed_hash_, hash) == hash) return;
    // The follower's first call covers the time since this reading.
    follower_ = base::FollowFiles(env_, std::move(dependencies.paths),
                                  [this](const auto&) { OnChanged(); });
  }

  base::Env& env_;
  const std::function<base::Operation()> operation_;
  const std::function<Reading()> read_;
  const std::function<Dependencies(Reading)> take_;
  bool changed_while_reading_ = false;
  size_t followed_hash_ = 0;  // Of the paths that the follower has.
  base::Handle follower_;
  base::Handle poll_;
  base::Handle reading_;
};

}  // namespace mooring::certmgr
