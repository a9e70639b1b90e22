#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "kube/client/authenticator.h"
#include "kube/client/dialer.h"
#include "kube/client/link.h"
#include "kube/transport/transport.h"
#include "mooring/status.h"

namespace mooring::kube {

// Whether both are null or have the same certificates.
bool SamePair(const base::KeyPair* a, const base::KeyPair* b);

// One credential's way to the cluster. It keeps one link, and gives it up for another when it
// closes, stalls or leads to a server that only fails. No callback of its own may destroy it.
class Channel {
 public:
  // Either may be null.
  struct Observer {
    std::function<void(const Wait&)> troubled;
    std::function<void()> connected;
  };

  Channel(base::Env& env, Transport& transport, Servers& servers, Credential credential);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  // Retires its link, and tells those who wait for one to ask again.
  ~Channel();

  void Observe(Observer observer) { observer_ = std::move(observer); }
  const Credential& credential() const { return authenticator_.credential(); }
  const std::string& token() const { return authenticator_.secrets().token; }
  // The URL of the last link, or "".
  const std::string& url() const { return url_; }

  // The link to send on. If it is null, OnSettled follows: with OK to ask again, or with why not.
  std::shared_ptr<Link> Acquire();
  base::Handle OnSettled(std::function<void(const absl::Status&)> callback) {
    return settled_.Subscribe(std::move(callback));
  }

  // What became of a request on a link from Acquire.
  void Answered(const Link& link, int http_status, const std::string& token);
  void TimedOut(const Link& link);
  void Broke(const Link& link, const absl::Status& status);

 private:
  // How the current link has done.
  struct Record {
    bool answered = false;
    bool served = false;  // With an answer that was no 5xx.
    int strikes = 0;      // Since the last such answer.
  };

  void OnConnected(std::shared_ptr<Link> link);
  void OnRefreshed();
  void OnStalled(const absl::Status& status);
  void Strike(int count, absl::string_view what);
  void Fail(const Wait& wait);
  void Report(const Wait& wait) const;
  void DropLink();
  void Restart();

  base::Env& env_;
  Servers& servers_;
  Observer observer_;
  base::Signal<const absl::Status&> settled_;
  Authenticator authenticator_;
  Dialer dialer_;
  std::shared_ptr<const base::KeyPair> pair_;  // What the link or the dialer has.
  std::shared_ptr<Link> link_;
  Record record_;
  std::string url_;
  // The last link connected and was of no use, so connecting again is no sign of recovery.
  bool in_doubt_ = false;
  std::optional<base::MonoTime> last_left_;
  base::Handle link_end_;
  base::Handle servers_changed_;
};

}  // namespace mooring::kube
