#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/env/wait_reasons.h"
#include "kube/api/api.h"
#include "kube/client/client.h"

// The half of an Informer that talks to the server, and does not depend on the type of object.
namespace mooring::kube {

struct ReflectOptions {
  Resource resource;
  // The selectors are not escaped. Empty ones select everything.
  std::string field_selector;
  std::string label_selector;
  // Objects come as JSON text, with every field, instead of as a bare protobuf message.
  bool json = false;
  // A caller that already has the state at some version sets this, to skip the first list.
  std::string resource_version;
  // Request::hold_back for the watch from that version.
  double hold_back = 0;
  // Opens the watch as soon as a list begins, so that changes need not wait for a long list. It
  // takes a second stream.
  bool watch_while_listing = false;
  // Replaces the dependencies that the catalogue gives the WatchNotCurrent wait.
  std::optional<base::Dependencies> wait_dependencies;
  // Whether to show that wait at all. An owner that has many watches reports on them itself.
  bool show_wait = true;
  bool for_embedder = false;  // See Request::for_embedder.
};

// All but `changed` may be null. No callback may destroy the reflector.
struct ReflectCallbacks {
  // A list begins. Objects that it does not bring are gone once `listed` is called. A list that
  // fails midway begins again.
  std::function<void()> listing;
  std::function<void()> listed;
  // An object exists, by a list or by the watch. Once the watch has told of an object, the list in
  // progress can only be older.
  std::function<void(absl::string_view object)> changed;
  std::function<void(absl::string_view object)> deleted;
  // Gives an error when a list or watch fails, and OK when one works after that.
  std::function<void(const absl::Status&)> health;
  // If this is set, it receives the objects of a list in place of `changed`.
  std::function<void(absl::string_view object)> list_item;
};

// Lists and then watches. It keeps no objects. It lists again when etcd may have been restored, and
// shows the wait WatchNotCurrent when it has had no working watch for 30 s.
class Reflector {
 public:
  static std::unique_ptr<Reflector> Start(base::Env& env, Client& client,
                                          const ReflectOptions& options,
                                          ReflectCallbacks callbacks);
  virtual ~Reflector() = default;

  // Closes the watch of a single object for a moment, so that a write of that object comes back
  // only as its reply. This does nothing unless the server has sent something lately, because a
  // write that does not come back is also what reveals a watch that has stalled.
  virtual void Pause() = 0;
  // Ends the pause. Returns true if the watch skips to `version`, in which case the owner must take
  // the object from the reply. With `list`, one list then replaces the events that have followed.
  virtual bool Resume(const std::string& version, bool list) = 0;
};

}  // namespace mooring::kube
