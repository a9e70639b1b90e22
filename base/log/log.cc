#include "base/log/log.h"

#include <unistd.h>

#include <cstdio>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/util/text.h"

namespace mooring::base {

LogField::LogField(absl::string_view key, absl::Time value) : key(key), value(Rfc3339(value)) {}

LogField::LogField(absl::string_view key, absl::Duration value)
    : key(key), value(absl::FormatDuration(absl::Trunc(value, absl::Milliseconds(1)))) {}

Logger::Logger(LogSink sink, int verbosity) : sink_(std::move(sink)), verbosity_(verbosity) {}

void Logger::Info(absl::string_view message, Fields fields, Where where) const {
  Write(Severity::kInfo, message, fields, where);
}

void Logger::Warning(absl::string_view message, Fields fields, Where where) const {
  Write(Severity::kWarning, message, fields, where);
}

void Logger::Error(absl::string_view message, Fields fields, Where where) const {
  Write(Severity::kError, message, fields, where);
}

void Logger::Verbose(int level, absl::string_view message, Fields fields, Where where) const {
  if (level <= verbosity_) Write(Severity::kInfo, message, fields, where);
}

void Logger::Write(Severity severity, absl::string_view message, Fields fields, Where where) const {
  if (!sink_) return;
  std::string text = Quoted(message);
  for (const LogField& field : fields)
    absl::StrAppend(&text, " ", field.key, "=", Quoted(field.value));
  const absl::string_view path = where.file_name();
  sink_({.severity = severity,
         .time = absl::Now(),
         .file = path.substr(path.rfind('/') + 1),
         .line = static_cast<int>(where.line()),
         .text = std::move(text)});
}

void WriteToStderr(const LogRecord& record) {
  const std::string line =
      absl::StrFormat("%c%s %7d %s:%d] %s\n", "IWE"[static_cast<int>(record.severity)],
                      absl::FormatTime("%m%d %H:%M:%E6S", record.time, absl::LocalTimeZone()),
                      getpid(), record.file, record.line, record.text);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace mooring::base
