#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "kube/api/api.h"
#include "kube/client/client.h"

namespace mooring::kube {

struct ReflectOptions {
  Resource resource;
  std::string field_selector;  // Not escaped.
  std::string label_selector;
  // Objects come as JSON text, with every field, instead of as a bare protobuf message.
  bool json = false;
  // Set by a caller that already has the state at this version, to skip the first list.
  std::string resource_version;
};

// All but `changed` may be null.
struct ReflectCallbacks {
  // A list begins: its objects come through `changed`, and any that do not come are gone once
  // `listed` is called. A list that fails midway begins again.
  std::function<void()> listing;
  std::function<void()> listed;
  std::function<void(absl::string_view object)> changed;
  std::function<void(absl::string_view object)> deleted;
  // An error when a list or watch fails, and OK when one works after that.
  std::function<void(const absl::Status&)> health;
};

// Lists, consistently and in pages, then watches with bookmarks, for as long as the handle lives.
// It keeps no objects.
base::Handle Reflect(base::Env& env, Client& client, ReflectOptions options,
                     ReflectCallbacks callbacks);

}  // namespace mooring::kube
