#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "kube/api/api.h"
#include "kube/client/client.h"

namespace mooring::kube {

struct ListOptions {
  Resource resource;
  // The selectors are not escaped. Empty ones select everything.
  std::string field_selector;
  std::string label_selector;
  // Reads from the API server's cache, which is cheaper for it but may be out of date.
  bool from_cache = false;
  // Objects come as JSON text instead of as bare protobuf messages.
  bool json = false;
  bool for_embedder = false;  // See Request::for_embedder.
};

// Only `done` may destroy the handle. All but `done` may be null.
struct ListCallbacks {
  // Called once for each object. The text is valid only during the call.
  std::function<void(absl::string_view object)> object;
  std::function<void(absl::Status)> done;
  // Gives the list's resource version, before any object if the server sends it first.
  std::function<void(const std::string& resource_version)> version;
  // Called whenever bytes arrive, with their total so far.
  std::function<void(size_t bytes)> progress;
};

// Reads a collection of any size, in pages, holding one object at a time. It has no deadline while
// bytes keep arriving. The API server ends a reply after a minute, so a page that is cut short is
// requested again in smaller pages.
base::Handle List(base::Loop& loop, Client& client, ListOptions options, ListCallbacks callbacks);

// Returns a GET of the collection with its selectors, after the already escaped `query`.
Request CollectionRequest(const ListOptions& options, absl::string_view query);

}  // namespace mooring::kube
