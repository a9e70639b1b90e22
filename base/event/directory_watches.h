#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/util/descriptor.h"

namespace mooring::base {

// Many watches of directories over one inotify descriptor. Used on one thread.
class DirectoryWatches {
 public:
  DirectoryWatches();

  // Becomes readable when Drain has changes to report. It is negative if inotify is unavailable.
  int descriptor() const { return inotify_.get(); }

  void Add(uint64_t id, std::string path);
  void Remove(uint64_t id);

  // Returns the watches whose directory may have changed, which includes every polled one.
  std::vector<uint64_t> Drain();
  // Whether the kernel refused some watch, in which case the owner must call Drain periodically.
  bool needs_polling() const;

 private:
  struct Watch {
    std::string path;
    int directory = -1;
    // A watch on the nearest existing ancestor shows when the directory is made, removed or
    // replaced.
    int ancestor = -1;
    std::string name_in_ancestor;
    bool polled = false;
  };

  void Arm(Watch& watch);
  void Release(const Watch& watch);

  Descriptor inotify_;
  std::map<uint64_t, Watch> watches_;
  std::map<int, int> users_;  // How many watches use each inotify watch descriptor.
};

}  // namespace mooring::base
