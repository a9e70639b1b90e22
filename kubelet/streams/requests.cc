#include "kubelet/streams/requests.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/util/json.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "boost/json/serialize.hpp"

namespace mooring::kubelet::streams {
namespace {

namespace json = boost::json;

constexpr size_t kMaxResizeBytes = 256;
constexpr int kMaxPort = 65535;

// The path is /ROUTE/NAMESPACE/POD, then perhaps the pod's UID, then perhaps the container.
StreamTarget ParseTarget(const HttpRequest& request, bool has_container) {
  std::vector<std::string> parts = absl::StrSplit(request.path, '/', absl::SkipEmpty());
  StreamTarget target;
  if (has_container && parts.size() > 3) {
    target.container = parts.back();
    parts.pop_back();
  }
  parts.resize(4);
  target.namespace_name = parts[1];
  target.pod = parts[2];
  target.uid = parts[3];
  return target;
}

// Kubernetes takes any value but these as true, even an empty one.
bool Flag(const HttpRequest& request, absl::string_view name) {
  for (const auto& [key, value] : request.query) {
    if (key == name) return value != "0" && !absl::EqualsIgnoreCase(value, "false");
  }
  return false;
}

absl::StatusOr<std::optional<int64_t>> Number(const HttpRequest& request, absl::string_view name,
                                              int64_t least) {
  const absl::string_view text = request.Query(name);
  if (text.empty()) return std::nullopt;
  if (int64_t number = 0; absl::SimpleAtoi(text, &number) && number >= least) return number;
  return absl::InvalidArgumentError(
      absl::StrCat(name, " must be a whole number of at least ", least));
}

}  // namespace

absl::StatusOr<LogRequest> ParseLogRequest(const HttpRequest& request, absl::Time now) {
  LogRequest logs{.target = ParseTarget(request, /*has_container=*/true),
                  .follow = Flag(request, "follow"),
                  .previous = Flag(request, "previous"),
                  .timestamps = Flag(request, "timestamps")};
  MOORING_ASSIGN(logs.tail_lines, Number(request, "tailLines", 0));
  MOORING_ASSIGN(logs.limit_bytes, Number(request, "limitBytes", 1));
  MOORING_ASSIGN(const std::optional<int64_t> seconds, Number(request, "sinceSeconds", 1));
  if (seconds) logs.since = std::max(now - absl::Seconds(*seconds), absl::UnixEpoch());
  if (const absl::string_view text = request.Query("sinceTime"); !text.empty()) {
    if (seconds) return absl::InvalidArgumentError("sinceSeconds and sinceTime exclude each other");
    if (!absl::ParseTime(absl::RFC3339_full, text, &logs.since.emplace(), nullptr)) {
      return absl::InvalidArgumentError("sinceTime must be a time such as 2030-01-02T15:04:05Z");
    }
  }
  const absl::string_view output = request.Query("stream");
  if (output == "Stdout" || output == "Stderr") {
    logs.output = output == "Stdout" ? LogRequest::Output::kStdout : LogRequest::Output::kStderr;
  } else if (!output.empty() && output != "All") {
    return absl::InvalidArgumentError("stream must be All, Stdout or Stderr");
  }
  return logs;
}

absl::StatusOr<ExecRequest> ParseExecRequest(const HttpRequest& request, bool attach) {
  ExecRequest exec{.target = ParseTarget(request, /*has_container=*/true),
                   .input = request.Query("input") == "1",
                   .output = request.Query("output") == "1",
                   .tty = request.Query("tty") == "1"};
  exec.error = request.Query("error") == "1" && !exec.tty;
  if (!exec.input && !exec.output && !exec.error) {
    return absl::InvalidArgumentError("at least one of input, output and error must be 1");
  }
  if (attach) return exec;
  for (const auto& [name, value] : request.query) {
    if (name == "command") exec.command.push_back(value);
  }
  if (exec.command.empty()) return absl::InvalidArgumentError("there is no command");
  return exec;
}

StreamTarget ParsePortForwardTarget(const HttpRequest& request) {
  return ParseTarget(request, /*has_container=*/false);
}

absl::StatusOr<int> ParsePort(absl::string_view text) {
  if (int port = 0; absl::SimpleAtoi(text, &port) && port >= 1 && port <= kMaxPort) return port;
  return absl::InvalidArgumentError(base::Quoted(base::Truncated(text, 32)) +
                                    " is not a port from 1 to 65535");
}

std::vector<std::string> ListOf(const HttpFields& fields, absl::string_view name) {
  std::vector<std::string> items;
  for (const auto& [key, value] : fields) {
    if (key != name) continue;
    for (const absl::string_view item : absl::StrSplit(value, ',', absl::SkipWhitespace())) {
      items.emplace_back(absl::StripAsciiWhitespace(item));
    }
  }
  return items;
}

std::vector<TerminalSize> ResizeDecoder::Feed(absl::string_view bytes) {
  std::vector<TerminalSize> sizes;
  for (const char byte : bytes) {
    if (byte == '{' || partial_.size() == kMaxResizeBytes) partial_.clear();
    partial_ += absl::ascii_tolower(byte);  // Go matches names in any case, and clients differ.
    if (byte != '}') continue;
    const base::Json size = base::ParseJson(partial_);
    partial_.clear();
    const int64_t width = base::IntegerAt(size, "/width", -1);
    const int64_t height = base::IntegerAt(size, "/height", -1);
    if (width < 0 || width > UINT16_MAX || height < 0 || height > UINT16_MAX) continue;
    sizes.push_back({static_cast<int>(width), static_cast<int>(height)});
  }
  return sizes;
}

std::string OutcomeJson(const absl::StatusOr<int>& exit_code) {
  json::object status{{"metadata", json::object()}, {"status", "Failure"}};
  if (!exit_code.ok()) {
    status["reason"] = "InternalError";
    status["message"] = base::Printable(exit_code.status().message());
  } else if (*exit_code == 0) {
    status["status"] = "Success";
  } else {
    // Clients read the code as one unsigned byte.
    const std::string code = absl::StrCat(*exit_code > 0 && *exit_code < 256 ? *exit_code : 255);
    status["reason"] = "NonZeroExitCode";
    status["message"] = absl::StrCat("command terminated with exit code ", *exit_code);
    status["details"] = json::object{
        {"causes", json::array(1, json::object{{"reason", "ExitCode"}, {"message", code}})}};
  }
  return json::serialize(status);
}

}  // namespace mooring::kubelet::streams
