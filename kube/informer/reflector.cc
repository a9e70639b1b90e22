#include "kube/informer/reflector.h"

#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/event/waker.h"
#include "base/net/url.h"
#include "base/util/try.h"
#include "kube/client/retry.h"
#include "kube/wire/watch_frames.h"
#include "kube/wire/wire.h"

namespace mooring::kube {
namespace {

constexpr int kPageSize = 250;
constexpr absl::Duration kPageTimeout = absl::Seconds(30);
// How long after the time that the server was given we end a watch ourselves.
constexpr absl::Duration kWatchGrace = absl::Seconds(15);
// A watch that ends sooner than this, with no event, has not worked.
constexpr absl::Duration kShortWatch = absl::Seconds(5);

class Reflector : public std::enable_shared_from_this<Reflector> {
 public:
  Reflector(base::Loop& loop, Client& client, ReflectOptions options, ReflectCallbacks callbacks)
      : loop_(loop),
        client_(client),
        options_(std::move(options)),
        callbacks_(std::move(callbacks)),
        version_(options_.resource_version),
        waker_(loop, [this] { Reconcile(); }),
        retry_(loop, client, waker_) {
    waker_.Soon();
  }

  // A callback may call this, so whatever calls one holds a reference and looks at stopped_.
  void Stop() { stopped_ = true; }

 private:
  void Reconcile() {
    if (request_ || !retry_.Due()) return;
    version_.empty() ? List("") : Watch();
  }

  Request MakeRequest(absl::string_view query, absl::Duration timeout) const {
    std::string target = absl::StrCat(options_.resource.path, "?", query);
    if (!options_.field_selector.empty()) {
      absl::StrAppend(&target, "&fieldSelector=", base::PercentEncode(options_.field_selector));
    }
    if (!options_.label_selector.empty()) {
      absl::StrAppend(&target, "&labelSelector=", base::PercentEncode(options_.label_selector));
    }
    return {.target = std::move(target),
            .accept = std::string(options_.json ? kJson : kProtobuf),
            .timeout = timeout};
  }

  void List(const std::string& continue_token) {
    const bool first = continue_token.empty();
    const std::string query = absl::StrCat(
        "limit=", kPageSize, first ? "" : "&continue=", base::PercentEncode(continue_token));
    request_ = client_.Call(MakeRequest(query, kPageTimeout),
                            [this, first](const absl::StatusOr<std::string>& body) {
                              const auto self = shared_from_this();
                              OnPage(body.ok() ? DecodeListPage(*body, options_.json)
                                               : absl::StatusOr<ListPage>(body.status()),
                                     first);
                            });
  }

  void OnPage(const absl::StatusOr<ListPage>& page, bool first) {
    request_.Reset();
    if (!page.ok()) return Fail(page.status());
    if (page->resource_version.empty()) return Fail(absl::DataLossError("a list has no version"));
    if (first) Tell(callbacks_.listing);
    for (const std::string& object : page->objects)
      Tell(callbacks_.list_item ? callbacks_.list_item : callbacks_.changed, object);
    if (stopped_) return;
    if (!page->continue_token.empty()) return List(page->continue_token);
    version_ = page->resource_version;
    waker_.Soon();
    Working();
    Tell(callbacks_.listed);
  }

  void Watch() {
    const int64_t seconds =
        absl::ToInt64Seconds(base::RandomBetween(loop_, absl::Minutes(5), absl::Minutes(10)));
    const std::string query = absl::StrCat(
        "watch=true&allowWatchBookmarks=true&resourceVersion=", base::PercentEncode(version_),
        "&timeoutSeconds=", seconds);
    frames_ = WatchFrames(options_.json);
    begun_.reset();
    had_event_ = false;
    request_ = client_.Stream(
        MakeRequest(query, absl::Seconds(seconds) + kWatchGrace),
        [this](absl::string_view bytes) {
          const auto self = shared_from_this();
          if (const absl::Status status = Consume(bytes); !status.ok()) OnWatchEnd(status);
        },
        [this](const absl::Status& status) {
          const auto self = shared_from_this();
          OnWatchEnd(status);
        });
  }

  absl::Status Consume(absl::string_view bytes) {
    if (!begun_) {
      begun_ = loop_.Mono();
      Working();
    }
    frames_.Append(bytes);
    while (!stopped_) {
      MOORING_ASSIGN(const std::optional<std::string> frame, frames_.Next());
      if (!frame) break;
      MOORING_ASSIGN(const WatchEvent event, DecodeWatchEvent(*frame, options_.json));
      had_event_ = true;
      version_ = event.resource_version;
      if (event.type == WatchEvent::Type::kChanged) Tell(callbacks_.changed, event.object);
      if (event.type == WatchEvent::Type::kDeleted) Tell(callbacks_.deleted, event.object);
    }
    return absl::OkStatus();
  }

  void OnWatchEnd(const absl::Status& status) {
    request_.Reset();
    if (had_event_ || (begun_ && loop_.Mono() - *begun_ >= kShortWatch)) {
      fruitless_watches_ = 0;
      retry_.Succeeded();
    } else {
      ++fruitless_watches_;
    }
    // A server that was away may be back from a backup. A watch from a version that it has not
    // reached yet would then be silent, so only a list is safe.
    const bool server_was_away =
        !begun_ && (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status));
    if (server_was_away || absl::IsOutOfRange(status) || absl::IsDataLoss(status)) version_.clear();
    if (!status.ok() && !absl::IsOutOfRange(status)) return Fail(status);
    fruitless_watches_ > 1 ? retry_.Failed() : waker_.Soon();
  }

  void Fail(const absl::Status& status) {
    retry_.Failed();
    failing_ = true;
    Tell(callbacks_.health, status);
  }

  void Working() {
    if (std::exchange(failing_, false)) Tell(callbacks_.health, absl::OkStatus());
  }

  template <typename Callback, typename... Args>
  void Tell(const Callback& callback, const Args&... args) {
    if (callback && !stopped_) callback(args...);
  }

  base::Loop& loop_;
  Client& client_;
  const ReflectOptions options_;
  const ReflectCallbacks callbacks_;
  std::string version_;  // Empty while a list is needed.
  bool stopped_ = false;
  bool failing_ = false;
  int fruitless_watches_ = 0;  // In a row.

  // Of the current watch.
  WatchFrames frames_{false};
  std::optional<base::MonoTime> begun_;
  bool had_event_ = false;

  base::Waker waker_;
  Retry retry_;
  base::Handle request_;
};

}  // namespace

base::Handle Reflect(base::Env& env, Client& client, ReflectOptions options,
                     ReflectCallbacks callbacks) {
  return base::Handle(
      [reflector = std::make_shared<Reflector>(env.loop, client, std::move(options),
                                               std::move(callbacks))] { reflector->Stop(); });
}

}  // namespace mooring::kube
