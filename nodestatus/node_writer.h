#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/event/waker.h"
#include "kube/client/retry.h"
#include "nodestatus/request_watchdog.h"
#include "nodestatus/write_pacer.h"
#include "nodestatus/writer_context.h"

namespace mooring::nodestatus {

// Sends one component's patches for the Node, one at a time. It paces them, retries after errors
// and shows a wait if they do not succeed. Whenever it answers "not now", it wakes the component
// later through `waker`.
class NodeWriter {
 public:
  // `overdue` is the wait to show, under `part`, while the patches fail.
  NodeWriter(const WriterContext& context, base::Waker& waker, const std::string& part,
             std::function<Wait()> overdue);

  // Starts a round. Returns the Node to compare with, or null if there is no current copy or a
  // patch is in flight.
  const api::Node* Begin();
  // Takes in the result of that comparison, and returns whether to Send now. `required` asks for a
  // patch even if there are no changes.
  bool Plan(FieldChanges changes, bool required = false);
  // Sends the patch that makes those changes, and calls `written` with the reply if it succeeds.
  void Send(std::string patch, absl::string_view subresource,
            std::function<void(const api::Node&)> written = nullptr);

 private:
  void OnError(const absl::Status& error);

  const WriterContext context_;
  base::Waker& waker_;
  std::string node_uid_;
  FieldChanges changes_;
  WritePacer pacer_;
  kube::Retry retry_;
  RequestWatchdog watchdog_;
  base::Handle request_;
};

}  // namespace mooring::nodestatus
