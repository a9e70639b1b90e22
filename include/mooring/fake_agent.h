#pragma once

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "mooring/agent.h"
#include "mooring/pod.h"
#include "mooring/pod_services.h"
#include "mooring/streams.h"

// For the unit tests of a runtime. Nothing here opens a file or a socket.
namespace mooring::kubelet {

// Stands in for an Agent and its cluster. It runs the Agent's own code for pods over an API server
// in memory, so hooks, statuses, deletions and resolving behave as they really do. That server
// checks no permission, and does not validate objects. Every method is safe on any thread.
class FakeAgent {
 public:
  // Of the hooks it calls `on_pod`, `on_pods_listed` and `log`. A test calls the stream handlers
  // itself, with a FakeStream. The node is named fake-node, and has the address 192.0.2.1, 4 CPUs
  // and 8 GiB of memory.
  static absl::StatusOr<std::unique_ptr<FakeAgent>> Create(Hooks hooks);

  FakeAgent(const FakeAgent&) = delete;
  FakeAgent& operator=(const FakeAgent&) = delete;
  ~FakeAgent();

  // These three are the Agent's. Objects that are applied before Start are in the first list.
  absl::Status Start();
  void Stop();
  PodServices& pods();

  // Creates an object from its JSON, or replaces all of it but a pod's status. It needs `kind` and
  // metadata.name. The defaults are apiVersion v1 and the namespace "default", and a pod is bound
  // to this node. A Secret may use stringData.
  absl::Status Apply(const std::string& json);
  // `key` is NAMESPACE/NAME, here and below. A pod with a grace period gets a deletionTimestamp,
  // and stays until the runtime has finished it. Anything else goes at once.
  absl::Status Delete(const std::string& kind, const std::string& key,
                      absl::Duration grace = absl::Seconds(30));
  // Cuts or restores the link to the API server. The test's own calls work either way.
  void SetOnline(bool online);

  // These wait for the API server to have the pod in that phase, not to have the pod, and to have
  // an Event about it with that reason. They fail with DeadlineExceeded.
  absl::StatusOr<Pod> WaitForPhase(const std::string& key, const std::string& phase,
                                   absl::Duration timeout = absl::Seconds(30));
  absl::Status WaitForDeletion(const std::string& key, absl::Duration timeout = absl::Seconds(30));
  absl::StatusOr<PodEvent> WaitForEvent(const std::string& key, const std::string& reason,
                                        absl::Duration timeout = absl::Seconds(30));

 private:
  class Impl;
  explicit FakeAgent(std::unique_ptr<Impl> impl);
  const std::unique_ptr<Impl> impl_;
};

// Plays kubectl for one call of a stream handler. Every method is safe on any thread.
class FakeStream {
 public:
  FakeStream();
  FakeStream(const FakeStream&) = delete;
  FakeStream& operator=(const FakeStream&) = delete;
  ~FakeStream();

  // What the handler is given.
  Stream& stream();

  // Sends input. It blocks while the handler has 256 KiB still to read.
  void Send(absl::string_view data);
  void EndInput();
  void Resize(TerminalSize size);
  // Makes the stream closed, as when the user has gone.
  void Disconnect();

  // What the handler has written so far to stdout and stderr.
  std::string output() const;
  std::string error() const;
  // Returns whether stdout comes to contain `part` in time.
  bool WaitForOutput(absl::string_view part, absl::Duration timeout = absl::Seconds(30)) const;

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

}  // namespace mooring::kubelet
