#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace mooring {

// The pod and the container that kubectl has named. Nothing has checked that they exist.
struct StreamTarget {
  std::string namespace_name;
  std::string pod;
  std::string uid;        // Usually empty. If it is set, the pod must have this UID.
  std::string container;  // Empty for port forwarding.
};

// The options of `kubectl logs`.
struct LogRequest {
  enum class Output { kAll, kStdout, kStderr };

  StreamTarget target;
  bool follow = false;                 // Whether to go on until the container ends.
  bool previous = false;               // Whether to read the container's previous run.
  bool timestamps = false;             // Whether each line begins with its time in RFC 3339.
  std::optional<int64_t> tail_lines;   // How many of the last lines to begin with.
  std::optional<absl::Time> since;     // From --since or --since-time.
  std::optional<int64_t> limit_bytes;  // Mooring enforces it: Write fails once it is reached.
  Output output = Output::kAll;        // Which of the container's outputs to read.
};

// The options of `kubectl exec`, `attach` and `cp`.
struct ExecRequest {
  StreamTarget target;
  std::vector<std::string> command;  // Empty for attach.
  bool input = false;                // Whether the client sends stdin.
  bool output = false;               // Whether it wants stdout.
  bool error = false;                // Whether it wants stderr. Never with `tty`.
  bool tty = false;                  // Whether the process should have a terminal.
};

// One connection through `kubectl port-forward`.
struct PortForwardRequest {
  StreamTarget target;
  int port = 0;  // The port in the pod.
};

// The size of the client's terminal, in characters.
struct TerminalSize {
  int width = 0;
  int height = 0;
  bool operator==(const TerminalSize&) const = default;
};

// The bytes between a handler and its client. It is valid until the handler returns, and safe on
// any thread, so one thread may Read while others Write. Do not derive from it, because later
// releases add methods.
class Stream {
 public:
  virtual ~Stream() = default;

  // Blocks until the client has sent some bytes, and returns how many it stored. It returns 0 at
  // the end of the input, after which the client may still be reading. A client that sends faster
  // than the handler reads is made to wait.
  virtual size_t Read(char* buffer, size_t size) = 0;
  // These send stdout and stderr, and block while the client is slow. They return false once the
  // stream is closed. They discard an output that the client has not asked for.
  virtual bool Write(absl::string_view data) = 0;
  virtual bool WriteError(absl::string_view data) = 0;
  // Says that no more output follows. A forwarded connection is half-closed.
  virtual void CloseOutput() = 0;
  // Discards the rest of the input. Read returns 0 from then on, even where it is already waiting.
  virtual void CloseInput() = 0;

  // Whether the client has gone, the idle timeout has passed or the Agent is stopping.
  virtual bool Closed() = 0;
  // Sets the function that is called once when Closed() becomes true, or at once if it is. A
  // handler that waits for anything else must return then, since Agent::Stop waits for it.
  //
  // This callback and the next run on another thread and must not block. Setting one, which may be
  // null, waits for a running call of the one before. They can be called until just after the
  // handler returns, so set them to null before destroying anything that they use.
  virtual void OnClose(std::function<void()> closed) = 0;
  // Sets the function that is called with the terminal's latest size, and with each later one.
  virtual void OnResize(std::function<void(TerminalSize)> resized) = 0;
};

// The descriptors of a process or a connection. Any of them may be -1, and two may be the same.
struct Descriptors {
  int input = -1;   // Receives what the client sends.
  int output = -1;  // Read for Stream::Write.
  int error = -1;   // Read for Stream::WriteError.
};

// Copies between the stream and pipes, a socket or the master side of a terminal, until `output`
// and `error` have ended or the stream is closed. It passes on the end of the input and the sizes
// of a terminal, and raises no SIGPIPE. With neither output, it returns at the end of the input. It
// takes the descriptors over, makes them non-blocking and closes them. It replaces the stream's
// callbacks, and closes its input.
absl::Status Relay(Stream& stream, Descriptors descriptors);

// The handlers behind kubectl. Each call runs on a thread of its own and may block. The message of
// an error reaches the user, except that `kubectl logs` has its own words for NotFound. Return that
// for a pod or container that is not there.
struct StreamHandlers {
  // Writes a container's log. The stream has no input.
  std::function<absl::Status(const LogRequest&, Stream&)> logs;
  // Runs a command, and returns its exit code.
  std::function<absl::StatusOr<int>(const ExecRequest&, Stream&)> exec;
  // Joins the container's main process. Returning OK ends the session with no error.
  std::function<absl::Status(const ExecRequest&, Stream&)> attach;
  // Carries one TCP connection to a port of the pod.
  std::function<absl::Status(const PortForwardRequest&, Stream&)> port_forward;
};

}  // namespace mooring
