// The reflector has three states, and `version_` tells the first from the others:
//
//   listing    It has no resource version, so it reads the whole collection.
//   watching   It watches from its version. A watch that ends is resumed from the last event. If
//              the version has expired, or etcd may have been restored meanwhile, it lists instead.
//   polling    etcd was restored, but the API server was not restarted. Its watch cache is ahead of
//              etcd and would replay lost history, so the reflector lists every kPollInterval until
//              that ends.
//
// A watchdog runs from the end of one working watch until the next has proved to work. Progress in
// a list restarts it.

#include "kube/informer/reflector.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/watchdog.h"
#include "base/event/waker.h"
#include "base/net/url.h"
#include "base/util/try.h"
#include "kube/client/retry.h"
#include "kube/informer/list.h"
#include "kube/informer/restore_detector.h"
#include "kube/wire/watch_frames.h"
#include "kube/wire/wire.h"

namespace mooring::kube {
namespace {

// The reflector ends a watch itself this long after the server should have.
constexpr absl::Duration kWatchGrace = absl::Seconds(15);
// How long a watch lasts when no ping would reveal that a proxy has stopped forwarding it.
constexpr absl::Duration kUnpingedWatch = absl::Seconds(20);
// A watch has proved to work when it brings an event or lasts this long.
constexpr absl::Duration kShortWatch = absl::Seconds(5);
constexpr absl::Duration kNotCurrentLimit = absl::Seconds(30);
// Noticing that a connection has stalled takes longer than this, and its watch was dead meanwhile.
constexpr absl::Duration kUnnoticedStall = absl::Seconds(5);
constexpr absl::Duration kPollInterval = absl::Seconds(10);
constexpr absl::Duration kMaxPause = absl::Seconds(1);
// The API server sends a bookmark once a minute.
constexpr absl::Duration kMaxSilence = absl::Seconds(75);

std::string Describe(const ListOptions& options) {
  const std::string& selector = options.field_selector;
  return absl::StrCat(options.resource.kind, "s", selector.empty() ? "" : " with ", selector);
}

Wait NotCurrent(const ListOptions& options) {
  return {.reason = base::Reason("WatchNotCurrent"),
          .message = absl::StrCat("the watch of ", Describe(options), " has not worked for ",
                                  absl::FormatDuration(kNotCurrentLimit)),
          .remedy = absl::StrCat("try `kubectl get --raw '", options.resource.path,
                                 "?watch=true&fieldSelector=", options.field_selector,
                                 "'` with the same kubeconfig, and check the API server's log and "
                                 "any proxy on the way")};
}

class ReflectorImpl final : public Reflector {
 public:
  ReflectorImpl(base::Env& env, Client& client, const ReflectOptions& options,
                ReflectCallbacks callbacks)
      : env_(env),
        client_(client),
        collection_{.resource = options.resource,
                    .field_selector = options.field_selector,
                    .label_selector = options.label_selector,
                    .json = options.json,
                    .for_embedder = options.for_embedder},
        watch_while_listing_(options.watch_while_listing),
        show_wait_(options.show_wait),
        callbacks_(std::move(callbacks)),
        hold_back_(options.hold_back),
        watchdog_(
            env, "watch " + Describe(collection_), [this] { return NotCurrent(collection_); },
            options.wait_dependencies),
        detector_(env.loop, client, collection_, [this] { OnRestoreSuspected(); }),
        waker_(env.loop, [this] { Reconcile(); }),
        retry_(env.loop, client, waker_) {
    SetVersion(options.resource_version);
    watchdog_.Expect(NotCurrentLimit());
    waker_.Soon();
  }

  void Pause() override {
    const base::MonoTime now = env_.loop.Mono();
    const std::optional<base::MonoTime> heard = std::exchange(last_heard_, std::nullopt);
    if (version_.empty() || list_ || !heard || now - *heard > kMaxSilence) return;
    pause_end_ = now + client_.AllowForLink(kMaxPause);
    watch_.reset();
    watchdog_.Expect(NotCurrentLimit());
    waker_.Soon();
  }

  bool Resume(const std::string& version, bool list) override {
    if (!std::exchange(pause_end_, std::nullopt)) return false;
    waker_.Soon();
    if (version_.empty() || VersionNumber(version) <= VersionNumber(version_)) return false;
    SetVersion(version);
    if (list) SetVersion("");
    return true;
  }

 private:
  struct Listing {
    base::Handle request;
    bool announced = false;  // The owner has been told that it has begun.
    std::string version;
    std::optional<uint64_t> cache_version;  // It is read first, and only after a restore.
  };

  struct Watching {
    WatchFrames frames;
    base::MonoTime planned_end;
    bool begun = false;
    bool proved = false;
    base::Handle proof_timer;
    base::Handle request;
  };

  absl::Duration NotCurrentLimit() const {
    return show_wait_ ? client_.AllowForLink(kNotCurrentLimit) : absl::InfiniteDuration();
  }

  void SetVersion(const std::string& version) {
    version_ = version;
    detector_.SetPosition(version);
    if (!version.empty()) last_position_ = VersionNumber(version);
  }

  void Reconcile() {
    if (watch_ || !retry_.Due()) return;
    if (!version_.empty()) {
      if (pause_end_ && env_.loop.Mono() < *pause_end_) return waker_.At(*pause_end_);
      pause_end_.reset();
      return Watch();
    }
    if (list_) return;
    if (next_poll_ && env_.loop.Mono() < *next_poll_) return waker_.At(*next_poll_);
    list_ = std::make_unique<Listing>();
    if (!restore_suspected_) return RequestList();
    list_->request = detector_.ReadCacheVersion([this](uint64_t version) {
      list_->cache_version = version;
      RequestList();
    });
  }

  void RequestList() {
    list_->request = List(
        env_.loop, client_, collection_,
        {.object =
             [this](absl::string_view object) {
               AnnounceList();
               Notify(callbacks_.list_item ? callbacks_.list_item : callbacks_.changed, object);
             },
         .done = [this](const absl::Status& status) { OnListEnd(status); },
         .version = [this](const std::string& version) { OnListVersion(version); },
         .progress = [this](size_t bytes) { OnListProgress(bytes); }});
  }

  void AnnounceList() {
    if (list_->announced) return;
    list_->announced = true;
    Notify(callbacks_.listing);
  }

  bool WatchesDuringList() const { return watch_while_listing_ && !restore_suspected_; }

  void OnListVersion(const std::string& version) {
    list_->version = version;
    if (VersionNumber(version) < last_position_) restore_suspected_ = true;
    last_position_ = VersionNumber(version);
    AnnounceList();
    if (!WatchesDuringList()) return;
    SetVersion(version);
    waker_.Soon();
  }

  // Only a list that gets further than any since the last working watch counts as progress.
  void OnListProgress(size_t bytes) {
    if (bytes <= furthest_list_) return;
    furthest_list_ = bytes;
    watchdog_.SatisfyAndExpect(NotCurrentLimit());
  }

  void OnListEnd(const absl::Status& status) {
    const std::unique_ptr<Listing> list = std::move(list_);
    if (!status.ok()) {
      watch_.reset();
      SetVersion("");
      return Fail(status);
    }
    furthest_list_ = SIZE_MAX;
    last_heard_ = env_.loop.Mono();
    if (restore_suspected_) {
      ChooseWatchOrPoll(*list);
    } else if (!watch_while_listing_) {
      SetVersion(list->version);
    }
    if (watch_ && watch_->proved) MarkCurrent();
    waker_.Soon();
    ReportWorking();
    Notify(callbacks_.listed);
  }

  void ChooseWatchOrPoll(const Listing& list) {
    // If the list itself revealed the restore, the cache has not been read yet.
    if (!list.cache_version) return;
    if (*list.cache_version <= VersionNumber(list.version)) {
      restore_suspected_ = false;
      next_poll_.reset();
      return SetVersion(list.version);
    }
    if (!next_poll_) {
      env_.log.Warning(
          "The API server's cache is ahead of etcd, so listing instead of watching; restart the "
          "API "
          "servers after restoring etcd",
          {{"kind", collection_.resource.kind}});
    }
    next_poll_ = env_.loop.Mono() + kPollInterval;
    MarkCurrent();
    watchdog_.Expect(NotCurrentLimit());
  }

  void OnRestoreSuspected() {
    env_.log.Info("Listing again, because the Lease is gone or etcd may have been restored",
                  {{"kind", collection_.resource.kind}});
    restore_suspected_ = true;
    list_.reset();
    watch_.reset();
    SetVersion("");
    watchdog_.Expect(NotCurrentLimit());
    waker_.Soon();
  }

  void Watch() {
    const absl::Duration length =
        client_.has_pings()
            ? absl::Trunc(base::RandomBetween(env_.loop, absl::Minutes(5), absl::Minutes(10)),
                          absl::Seconds(1))
            : kUnpingedWatch;
    // From version 0, bookmarks would make it a streamed list, which fails with an old etcd.
    const char* bookmarks = version_ == "0" ? "" : "&allowWatchBookmarks=true";
    Request request = CollectionRequest(
        collection_,
        absl::StrCat("watch=true", bookmarks, "&resourceVersion=", base::PercentEncode(version_),
                     "&timeoutSeconds=", absl::ToInt64Seconds(length)));
    request.timeout = length + client_.AllowForLink(kWatchGrace);
    request.hold_back = std::exchange(hold_back_, 0);
    watch_ = std::make_unique<Watching>(Watching{.frames = WatchFrames(collection_.json),
                                                 .planned_end = env_.loop.Mono() + length});
    watch_->request = client_.Stream(
        std::move(request),
        [this](absl::string_view bytes) {
          if (const absl::Status status = OnWatchBytes(bytes); !status.ok()) OnWatchEnd(status);
        },
        [this](const absl::Status& status) { OnWatchEnd(status); });
  }

  absl::Status OnWatchBytes(absl::string_view bytes) {
    if (!watch_->begun) {
      watch_->begun = true;
      watch_->proof_timer = env_.loop.After(kShortWatch, [this] { OnWatchLasted(); });
      ReportWorking();
    }
    watch_->frames.Append(bytes);
    while (true) {
      MOORING_ASSIGN(const std::optional<std::string> frame, watch_->frames.Next());
      if (!frame) return absl::OkStatus();
      MOORING_ASSIGN(const WatchEvent event, DecodeWatchEvent(*frame, collection_.json));
      if (event.resource_version.empty())
        return absl::DataLossError("a watch event has no resource version");
      SetVersion(event.resource_version);
      last_heard_ = env_.loop.Mono();
      OnWatchProved();
      if (event.type == WatchEvent::Type::kChanged) Notify(callbacks_.changed, event.object);
      if (event.type == WatchEvent::Type::kDeleted) Notify(callbacks_.deleted, event.object);
    }
  }

  void OnWatchLasted() {
    OnWatchProved();
    // The watch may have been planned before the client learnt which protocol it would get.
    if (client_.has_pings() || watch_->planned_end <= env_.loop.Mono() + kUnpingedWatch) return;
    watchdog_.Expect(NotCurrentLimit());
    waker_.Soon();
    watch_.reset();
  }

  void OnWatchProved() {
    watch_->proved = true;
    failed_watches_ = 0;
    if (!list_) MarkCurrent();
  }

  void MarkCurrent() {
    furthest_list_ = 0;
    retry_.Succeeded();
    watchdog_.Satisfy();
  }

  // A server that has restarted may be running on a restored etcd. If that has already passed the
  // watch's version again, nothing but a list can show what was lost.
  bool CanResume(const Watching& watch, const absl::Status& status) const {
    if (absl::IsOutOfRange(status) || absl::IsDataLoss(status)) return false;
    if (!watch.begun) return !absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status);
    const bool ended_as_planned =
        status.ok() &&
        absl::AbsDuration(env_.loop.Mono() - watch.planned_end) < client_.AllowForLink(kShortWatch);
    return ended_as_planned || detector_.heartbeats_cover_position();
  }

  void OnWatchEnd(const absl::Status& status) {
    const std::unique_ptr<Watching> watch = std::move(watch_);
    watchdog_.Expect(absl::IsUnavailable(status) ? NotCurrentLimit() - kUnnoticedStall
                                                 : NotCurrentLimit());
    if (!CanResume(*watch, status)) SetVersion("");
    if (!watch->proved) ++failed_watches_;
    // It is normal for one watch to end or expire, but not for the next to do so at once.
    const bool routine = (status.ok() || absl::IsOutOfRange(status)) && failed_watches_ <= 1;
    if (routine) return waker_.Soon();
    Fail(status.ok() ? absl::UnavailableError("the server ends each watch at once") : status);
  }

  void Fail(const absl::Status& status) {
    retry_.Failed();
    // Without a credential nothing was sent, and whoever obtains the credential has the wait.
    if (absl::IsFailedPrecondition(status)) watchdog_.SatisfyAndExpect(NotCurrentLimit());
    watchdog_.NoteError(status);
    failing_ = true;
    Notify(callbacks_.health, status);
  }

  void ReportWorking() {
    if (!failing_) return;
    failing_ = false;
    Notify(callbacks_.health, absl::OkStatus());
  }

  template <typename Callback, typename... Args>
  static void Notify(const Callback& callback, const Args&... args) {
    if (callback) callback(args...);
  }

  base::Env& env_;
  Client& client_;
  const ListOptions collection_;
  const bool watch_while_listing_;
  const bool show_wait_;
  const ReflectCallbacks callbacks_;
  double hold_back_;
  std::string version_;         // Where to watch from. It is empty while a list is needed.
  uint64_t last_position_ = 0;  // The latest version that a list or a watch gave.
  bool restore_suspected_ = false;
  std::optional<base::MonoTime> next_poll_;   // Set while polling.
  std::optional<base::MonoTime> last_heard_;  // The last list or event, unless a pause followed.
  std::optional<base::MonoTime> pause_end_;
  bool failing_ = false;
  int failed_watches_ = 0;    // Watches in a row that never proved to work.
  size_t furthest_list_ = 0;  // In bytes. It is SIZE_MAX once a list is complete.

  base::Watchdog watchdog_;
  RestoreDetector detector_;
  base::Waker waker_;
  Retry retry_;
  std::unique_ptr<Listing> list_;
  std::unique_ptr<Watching> watch_;
};

}  // namespace

std::unique_ptr<Reflector> Reflector::Start(base::Env& env, Client& client,
                                            const ReflectOptions& options,
                                            ReflectCallbacks callbacks) {
  return std::make_unique<ReflectorImpl>(env, client, options, std::move(callbacks));
}

}  // namespace mooring::kube
