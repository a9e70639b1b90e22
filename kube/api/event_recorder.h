#pragma once

#include <memory>
#include <string>

#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "kube/client/client.h"

namespace mooring::kube {

// What an Event is about.
struct EventSubject {
  std::string api_version;
  std::string kind;
  std::string name;
  std::string uid;
  std::string namespace_name;  // Empty for an object that is in no namespace.
  std::string field_path;      // The part of the object that is meant, if any.
};

// Refers to a Node as the kubelet does, with its name as the UID, so that `kubectl describe` finds
// it.
EventSubject NodeSubject(const std::string& name);

// Writes Events in the background, with a bounded queue and a rate limit per subject. It holds them
// through an outage, and never fails its caller.
class EventRecorder {
 public:
  static std::unique_ptr<EventRecorder> Create(base::Env& env, Client& client,
                                               std::string component, std::string host);
  virtual ~EventRecorder() = default;

  virtual void Normal(const EventSubject& subject, absl::string_view reason,
                      std::string message) = 0;
  virtual void Warning(const EventSubject& subject, absl::string_view reason,
                       std::string message) = 0;
};

}  // namespace mooring::kube
