#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "mooring/http.h"
#include "mooring/streams.h"

// Reads what kubectl asks for, as pure functions that are safe on any input. Each error is an
// InvalidArgument that names the parameter.
namespace mooring::kubelet::streams {

// `now` is the time from which sinceSeconds counts.
absl::StatusOr<LogRequest> ParseLogRequest(const HttpRequest& request, absl::Time now);
absl::StatusOr<ExecRequest> ParseExecRequest(const HttpRequest& request, bool attach);
StreamTarget ParsePortForwardTarget(const HttpRequest& request);
absl::StatusOr<int> ParsePort(absl::string_view text);

// The items of every header or parameter with this name, each of which may be a list with commas.
std::vector<std::string> ListOf(const HttpFields& fields, absl::string_view name);

// Takes the sizes out of the resize channel, on which each is a JSON object.
class ResizeDecoder {
 public:
  // Returns the sizes that these bytes complete. It skips anything else.
  std::vector<TerminalSize> Feed(absl::string_view bytes);

 private:
  std::string partial_;
};

// The v1 Status with which an exec or attach ends.
std::string OutcomeJson(const absl::StatusOr<int>& exit_code);

}  // namespace mooring::kubelet::streams
