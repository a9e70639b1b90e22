#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/env/env.h"
#include "base/event/handle.h"
#include "kubelet/pods/record_store.h"
#include "kubelet/pods/status_rules.h"
#include "mooring/pod.h"

namespace mooring::kubelet {

// Keeps the node's pods, and what the runtime has declared about them, across restarts.
// docs/pods.md describes the files. Used on the loop.
class SavedPods {
 public:
  struct Declared {
    Pod id;  // It has no JSON.
    Declaration declaration;
  };
  struct Contents {
    std::vector<Pod> pods;
    std::vector<Declared> declared;
    bool complete = false;  // These are all the pods that the node had.
  };

  // Files that are damaged, or that belong to a node of another name, are left out and removed.
  SavedPods(base::Env& env, std::string directory, std::string node_name,
            std::function<void(Contents)> loaded);

  void PutPod(const Pod& pod);
  void PutDeclaration(const Pod& id, const Declaration& declaration);
  // Removes the pod and its declaration.
  void Erase(const std::string& uid);
  // Says that every pod of a live list has been put.
  void NoteListed();
  // Calls `done` once both files of the pod are on disk, as RecordStore::Flush does.
  base::Handle Flush(const std::string& uid, std::function<void()> done);

 private:
  Contents Parse(const RecordStore::Contents& found);
  // The mark of completeness is on disk only while no pod is missing there.
  void UpdateMark();

  base::Env& env_;
  const std::string node_name_;
  bool listed_ = false;
  bool marked_ = false;
  RecordStore store_;
  base::Handle written_;
};

}  // namespace mooring::kubelet
