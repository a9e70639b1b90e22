#pragma once

#include <initializer_list>
#include <source_location>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "mooring/log.h"

namespace mooring::base {

struct LogField {
  LogField(absl::string_view key, const absl::AlphaNum& value) : key(key), value(value.Piece()) {}
  LogField(absl::string_view key, const absl::Status& value) : key(key), value(value.message()) {}
  LogField(absl::string_view key, absl::Time value);
  LogField(absl::string_view key, absl::Duration value);

  absl::string_view key;
  std::string value;
};

// Writes klog's structured lines, with every value quoted so that no input can forge one.
// Copyable, and as thread-safe as its sink. Without a sink it discards every record.
class Logger {
 public:
  using Fields = std::initializer_list<LogField>;
  using Where = std::source_location;

  Logger() = default;
  Logger(LogSink sink, int verbosity);

  void Info(absl::string_view message, Fields fields = {}, Where where = Where::current()) const;
  void Warning(absl::string_view message, Fields fields = {}, Where where = Where::current()) const;
  void Error(absl::string_view message, Fields fields = {}, Where where = Where::current()) const;
  // Like Info, but only if the verbosity is at least `level`.
  void Verbose(int level, absl::string_view message, Fields fields = {},
               Where where = Where::current()) const;

 private:
  void Write(Severity severity, absl::string_view message, Fields fields, Where where) const;

  LogSink sink_;
  int verbosity_ = 0;
};

// Writes one line with klog's header. May block.
void WriteToStderr(const LogRecord& record);

}  // namespace mooring::base
