#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "base/thread/mutex.h"
#include "base/thread/no_throw.h"
#include "base/thread/watched.h"
#include "base/util/text.h"
#include "kubelet/streams/piped_stream.h"
#include "kubelet/streams/sessions.h"

namespace mooring::kubelet::streams {
namespace {

constexpr absl::string_view kText = "text/plain";
// The answer begins with the first output, so that an error before then can be an HTTP error. A
// client that follows a silent container gets the headers after this long.
constexpr absl::Duration kLongestSilence = absl::Seconds(2);

int HttpStatusFor(const absl::Status& error) {
  if (absl::IsNotFound(error)) return 404;
  if (absl::IsInvalidArgument(error) || absl::IsFailedPrecondition(error)) return 400;
  if (absl::IsUnimplemented(error)) return 501;
  return 500;  // The API server would drop the text of a 503.
}

struct LogSession {
  LogSession(HttpExchange& exchange, const LogRequest& request)
      : connection(exchange, /*idle_timeout=*/absl::ZeroDuration()),
        bytes_left(request.limit_bytes.value_or(std::numeric_limits<int64_t>::max())),
        stream({.output = std::bind_front(&LogSession::Write, this),
                .error = std::bind_front(&LogSession::Write, this)}) {
    stream.EndInput();
  }

  bool Write(absl::string_view data) {
    const base::MutexLock lock(mutex);
    data = data.substr(0, bytes_left);
    bytes_left -= static_cast<int64_t>(data.size());
    const bool sent = connection.Use([&](HttpExchange& exchange) {
      if (!begun.exchange(true)) exchange.Stream(kText);
      return exchange.Write(data);
    });
    if (bytes_left == 0) Finish(absl::OkStatus());
    return sent && bytes_left > 0;
  }

  void Finish(const absl::Status& status) {
    if (!outcome.Get()) outcome.Set(status);
  }

  Connection connection;
  base::Mutex mutex;
  int64_t bytes_left ABSL_GUARDED_BY(mutex);
  std::atomic<bool> begun = false;
  base::Watched<std::optional<absl::Status>> outcome;
  PipedStream stream;
};

}  // namespace

void ServeLogs(HttpExchange& exchange, const LogRequest& request,
               const std::function<absl::Status(const LogRequest&, Stream&)>& handler,
               base::HookRunner& runner) {
  const auto session = std::make_shared<LogSession>(exchange, request);
  std::optional<absl::Status> outcome;
  {
    const absl::Cleanup end = [&] {
      session->stream.Close();
      session->connection.Detach(/*close=*/!outcome);
    };
    const absl::Status started = runner.Spawn("logs", [session, request, handler] {
      session->Finish(base::NoThrow([&] { return handler(request, session->stream); }));
    });
    if (!started.ok()) session->Finish(started);
    const auto is_set = [](const auto& status) { return status.has_value(); };
    for (absl::Duration waited; !outcome && !exchange.Closed(); waited += Connection::kPollPeriod) {
      if (request.follow && waited >= kLongestSilence && !session->begun) session->Write("");
      outcome = session->outcome.Await(is_set, Connection::kPollPeriod);
    }
  }
  if (!outcome) return;
  const std::string message = outcome->ok() ? "" : base::Printable(outcome->message()) + "\n";
  if (session->begun) {
    exchange.Write(message);
  } else {
    exchange.Respond(outcome->ok() ? 200 : HttpStatusFor(*outcome), kText, message);
  }
}

}  // namespace mooring::kubelet::streams
