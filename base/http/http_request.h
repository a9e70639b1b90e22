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

// Fills in `path` and `query` from `target`. Refuses a bad escape, and a path with a control
// character or a dot segment, which could mean one thing to a check and another to a handler.
absl::Status DecodeTarget(HttpRequest& request);

// Reads one HTTP/1.x request from bytes as they come. Takes any bytes.
class RequestParser {
 public:
  struct Result {
    HttpRequest request;
    bool done = false;
    bool http_1_1 = true;
    bool keep_alive = false;
    // If not 0, the request is refused with this status, for this reason.
    int refusal = 0;
    std::string reason;
  };

  RequestParser();
  ~RequestParser();

  // Removes from `input` what it has used. Call again when there is more, until done or refused.
  const Result& Consume(std::string& input);

 private:
  class Impl;
  const std::unique_ptr<Impl> impl_;
};

// "Not Found" for 404.
absl::string_view ReasonPhrase(int status);

}  // namespace mooring::base
