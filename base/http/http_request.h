#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "mooring/http.h"

namespace mooring::base {

inline constexpr size_t kMaxHeaderBytes = size_t{64} << 10;
inline constexpr size_t kMaxBodyBytes = size_t{256} << 10;

// Fills in `path` and `query` from `target`. It refuses a bad escape, and a path with a control
// character or a dot segment, which authorisation and a handler could read differently.
absl::Status DecodeTarget(HttpRequest& request);

// Parses one HTTP/1.x request as its bytes arrive. It is safe on any input.
class RequestParser {
 public:
  struct Result {
    HttpRequest request;
    bool done = false;
    bool http_1_1 = true;
    bool keep_alive = false;
    // If this is not 0, the request must be answered with this status and `reason`.
    int refusal = 0;
    std::string reason;
  };

  RequestParser();
  ~RequestParser();

  // Removes from `input` the bytes that it has parsed. Call it again when there are more, until the
  // request is done or refused. The caller may then move the result away.
  Result& Consume(std::string& input);

 private:
  class Impl;
  const std::unique_ptr<Impl> impl_;
};

// Roughly how much memory the request takes.
size_t MemoryUsed(const HttpRequest& request);

// The standard text for a status, such as "Not Found" for 404.
absl::string_view ReasonPhrase(int status);

}  // namespace mooring::base
