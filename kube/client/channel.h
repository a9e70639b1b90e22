#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "kube/client/authenticator.h"
#include "kube/client/dialer.h"
#include "kube/client/link.h"
#include "kube/transport/transport.h"
#include "kube/wire/request.h"
#include "mooring/status.h"

namespace mooring::kube {

// The connections of one credential, and the decision to fail over.
//
// One link is usually enough. The channel dials another when every link is full, which happens with
// HTTP/1.1 or a low limit on HTTP/2 streams, and closes it after 30 s without use.
//
// It abandons all its links when one of them stalls, or when the server fails three requests in a
// row. That endpoint is then tried last. Calls in flight may finish on an abandoned link, and
// streams on it end at once.
//
// None of its callbacks may destroy it.
class Channel {
 public:
  // The two things that a channel can be waiting for. Each has a wait of its own.
  enum class Subject { kConnection, kCredential };

  struct Observer {
    std::function<void(Subject, const Wait&)> failed = [](Subject, const Wait&) {};
    // Called whenever the subject is seen to work, whether or not it had failed.
    std::function<void(Subject)> works = [](Subject) {};
    // Called on a new connection, unless the previous one turned out to be useless.
    std::function<void()> connected = [] {};
  };

  Channel(base::Env& env, Transport& transport, Servers& servers, Credential credential);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  // Retires its links, and tells the requests that are waiting for one to ask again.
  ~Channel();

  void Observe(Observer observer) { observer_ = std::move(observer); }
  const Credential& credential() const { return authenticator_.credential(); }
  const std::string& token() const { return authenticator_.secrets().token; }
  // The URL of the latest link, or "".
  const std::string& url() const { return url_; }
  bool dialling() const { return dialer_.dialling(); }

  // Returns a link with room for one more request. If it returns null, the caller should use
  // OnChange. A `required` request (a watch or a heartbeat) may exceed the limit on links.
  std::shared_ptr<Link> Acquire(bool required);
  // Called with OK when Acquire is worth calling again, or with the reason why there is no link.
  // Urgent subscribers are called first.
  base::Handle OnChange(bool urgent, std::function<void(const absl::Status&)> callback) {
    return (urgent ? urgent_waiters_ : waiters_).Subscribe(std::move(callback));
  }
  // Stops dialling until the next Acquire.
  void StopDialling();

  // These report what became of a request on a link from Acquire.
  void OnAnswer(const Link& link, const Request& request, int http_status,
                const std::string& token);
  void OnTimeout(const Link& link);
  void OnBreak(const Link& link, const absl::Status& status);

 private:
  struct Entry {
    std::shared_ptr<Link> link;
    bool answered = false;  // A reply has come on this link.
    base::Handle on_end;
    base::Handle on_release;
  };

  // Null if the link has been dropped.
  Entry* Find(const Link& link);
  void OnConnected(std::shared_ptr<Link> link);
  void OnRefreshed();
  void OnStalled(const Link& link, const absl::Status& status);
  void CountFailures(const Link& link, int count, absl::string_view what);
  void ReportUnreachable(const Link& link, const absl::Status& status);
  void Fail(Subject subject, const Wait& wait);
  void WakeWaiters(const absl::Status& status = absl::OkStatus());
  // Retires and forgets the links for which `unwanted` is true.
  void DropLinks(const std::function<bool(const Link&)>& unwanted);
  void DropAllLinks();
  void DropIdleLinksLater();
  void Restart();

  base::Env& env_;
  Servers& servers_;
  Observer observer_;
  base::Signal<const absl::Status&> urgent_waiters_;
  base::Signal<const absl::Status&> waiters_;
  Authenticator authenticator_;
  Dialer dialer_;
  std::shared_ptr<const base::KeyPair> pair_;  // The pair that the links and the dialer present.
  std::list<Entry> links_;                     // The oldest comes first.
  std::string url_;
  // Whether the server has served any request on the current links.
  bool served_ = false;
  // How many requests it has failed since it last served one.
  int failures_ = 0;
  // The previous link was useless, so making a new one is not yet a sign of recovery.
  bool needs_answer_ = false;
  // New connections fail. Answers on the existing links do not disprove that.
  bool dial_failed_ = false;
  std::optional<base::MonoTime> last_failover_;
  base::Handle idle_timer_;
  base::Handle servers_changed_;
};

}  // namespace mooring::kube
