#pragma once

#include <functional>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace mooring {

enum class Severity { kInfo, kWarning, kError };

// One entry of the log.
struct LogRecord {
  Severity severity = Severity::kInfo;
  absl::Time time;
  absl::string_view file;  // The source file's base name. It is valid for the life of the process.
  int line = 0;
  std::string text;  // One line of the form "message" key="value", with control characters escaped.
  std::string node;  // The name of the Agent's node. It is empty if the record is not an Agent's.
};

// Receives log records, one at a time, on a thread that Mooring keeps for it. It may block. While
// it is a thousand records behind, further records are dropped, and the next one says how many.
using LogSink = std::function<void(const LogRecord&)>;

}  // namespace mooring
