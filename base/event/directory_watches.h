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

  // Readable when Drain has something to say. Negative if the system has none to spare.
  int descriptor() const { return inotify_.get(); }

  void Add(uint64_t id, std::string path);
  void Remove(uint64_t id);

  // The watches whose directory may have changed, among them all that are blind.
  std::vector<uint64_t> Drain();
  // Whether the system refused some watch, so that it takes polling Drain to serve it.
  bool any_blind() const;

 private:
  struct Watch {
    std::string path;
    int directory = -1;
    // The nearest ancestor that exists tells when the directory comes, goes or is replaced.
    int ancestor = -1;
    std::string name_in_ancestor;
    bool blind = false;
  };

  void Arm(Watch& watch);
  void Release(const Watch& watch);

  Descriptor inotify_;
  std::map<uint64_t, Watch> watches_;
  std::map<int, int> users_;  // By inotify's number, which is one for each directory.
};

}  // namespace mooring::base
