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

// Which source wins where two speak of the same thing: the higher, then the later name.
enum class Rank { kBuiltIn, kEmbedder };

// What all sources say of the node, merged.
class Sources {
 public:
  explicit Sources(base::Loop& loop);

  void Set(Rank rank, const std::string& name, Facts facts);
  // Starts the clock of every grace, at the first contact with the cluster: some sources need it.
  void BeginGrace();

  // `pending` is set while a source is in its grace. One that is past it is in `not_ready`.
  const Facts& merged() const { return merged_; }
  // The sources that are in their grace.
  const std::vector<std::string>& awaited() const { return awaited_; }
  // Whether the first report should wait a moment more, so as to be the only one.
  bool gathering() const { return gathering_; }
  // Whether some source has been in its grace ever since the start.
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
