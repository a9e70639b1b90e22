#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/event/loop.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "mooring/facts.h"

namespace mooring::nodestatus {

// Decides which source wins where two set the same thing: the higher rank, then the later name.
enum class Rank { kBuiltIn, kSidecar, kEmbedder };

// Merges the Facts of all sources.
//
// A source that has no answer yet sets `pending`. It then has a grace period of 30 s, during which
// the Node keeps its previous values. A source that is still pending after that makes the node not
// Ready. No grace period runs before the first contact with the cluster, which some sources need.
class Sources {
 public:
  explicit Sources(base::Loop& loop);

  // Replaces the facts of one source.
  void Set(Rank rank, const std::string& name, Facts facts);
  // Starts the grace periods. Later calls change nothing.
  void BeginGrace();

  // Its `pending` is set while some source is in its grace period.
  const Facts& merged() const { return merged_; }
  // The names of the sources that are in their grace period.
  const std::vector<std::string>& awaited() const { return awaited_; }
  // Whether the first report should wait a moment for pending sources, to save a second report.
  bool gathering() const { return gathering_; }
  // Whether some source has been in its grace period ever since the start.
  bool starting() const { return starting_; }

  base::Handle Subscribe(std::function<void()> changed) {
    return changed_.Subscribe(std::move(changed));
  }

 private:
  struct Source {
    Facts facts;
    base::MonoTime pending_since;
  };

  void Merge();

  base::Loop& loop_;
  std::map<std::pair<Rank, std::string>, Source> sources_;
  std::optional<base::MonoTime> grace_began_;
  Facts merged_;
  std::vector<std::string> awaited_;
  bool gathering_ = true;
  bool starting_ = true;
  base::Signal<> changed_;
  base::Waker waker_;
};

}  // namespace mooring::nodestatus
