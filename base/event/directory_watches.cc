#include "base/event/directory_watches.h"

#include <sys/inotify.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <set>
#include <utility>

#include "base/fs/files.h"

namespace mooring::base {
namespace {

constexpr uint32_t kEvents = IN_CLOSE_WRITE | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE |
                             IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR;
constexpr int kOverflow = -1;  // The watch descriptor of the event that reports lost events.

// The names that changed in each directory; "" means the directory itself.
std::map<int, std::set<std::string>> ReadEvents(int inotify) {
  std::map<int, std::set<std::string>> changes;
  alignas(inotify_event) std::array<char, 16384> buffer{};
  ssize_t size = 0;
  while ((size = read(inotify, buffer.data(), buffer.size())) > 0) {
    for (const char* next = buffer.data(); next < buffer.data() + size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(next);
      changes[event->wd].emplace(event->len > 0 ? event->name : "");
      next += sizeof(inotify_event) + event->len;
    }
  }
  return changes;
}

}  // namespace

DirectoryWatches::DirectoryWatches() : inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

void DirectoryWatches::Add(uint64_t id, std::string path) {
  Arm(watches_[id] = {.path = std::move(path)});
}

void DirectoryWatches::Remove(uint64_t id) {
  if (const auto entry = watches_.extract(id)) Release(entry.mapped());
}

std::vector<uint64_t> DirectoryWatches::Drain() {
  const std::map<int, std::set<std::string>> changes = ReadEvents(inotify_.get());
  std::vector<uint64_t> changed;
  for (auto& [id, watch] : watches_) {
    const auto above = changes.find(watch.ancestor);
    const bool replaced =
        watch.polled || changes.contains(kOverflow) ||
        (above != changes.end() &&
         (above->second.contains(watch.name_in_ancestor) || above->second.contains("")));
    if (replaced || changes.contains(watch.directory)) {
      Arm(watch);
      changed.push_back(id);
    }
  }
  return changed;
}

bool DirectoryWatches::needs_polling() const {
  return std::ranges::any_of(watches_, [](const auto& entry) { return entry.second.polled; });
}

void DirectoryWatches::Arm(Watch& watch) {
  const Watch old = std::exchange(watch, {.path = watch.path});
  std::vector<std::string> ancestry = {watch.path};
  while (DirName(ancestry.back()) != ancestry.back()) ancestry.push_back(DirName(ancestry.back()));
  const auto add = [&](const std::string& path) {
    const int number = inotify_add_watch(inotify_.get(), path.c_str(), kEvents);
    if (number >= 0) ++users_[number];
    return number;
  };
  size_t level = 1;
  while (level < ancestry.size() && (watch.ancestor = add(ancestry[level])) < 0) ++level;
  // A missing directory may have been made before its parent was watched, so walk down again.
  for (int lower = 0; level > 1 && (lower = add(ancestry[level - 1])) >= 0; --level) {
    Release({.ancestor = std::exchange(watch.ancestor, lower)});
  }
  watch.name_in_ancestor = BaseName(ancestry[level - 1]);
  watch.directory = add(watch.path);
  watch.polled =
      watch.directory < 0 && ((errno != ENOENT && errno != ENOTDIR) || watch.ancestor < 0);
  Release(old);
}

void DirectoryWatches::Release(const Watch& watch) {
  for (const int number : {watch.directory, watch.ancestor}) {
    if (number < 0 || --users_[number] > 0) continue;
    users_.erase(number);
    inotify_rm_watch(inotify_.get(), number);
  }
}

}  // namespace mooring::base
