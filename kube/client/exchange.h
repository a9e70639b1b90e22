#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "base/event/loop.h"
#include "kube/client/channel.h"
#include "kube/client/link.h"
#include "kube/wire/request.h"

namespace mooring::kube {

// One request, from waiting for a link to its last byte, through any resending and within its
// deadline. It begins on the next turn. Destroying it cancels it, and any callback may.
class Exchange {
 public:
  struct Callbacks {
    // The channel for the next try, or null if there is none yet. Must not destroy the exchange.
    std::function<std::shared_ptr<Channel>()> channel;
    // The HTTP status of each try, or 0 for none, and its channel unless that has gone.
    std::function<void(const std::string& method, int status, const Channel*)> tried;
    // Null to collect the body for `done`.
    std::function<void(absl::string_view)> data;
    std::function<void(absl::StatusOr<std::string>)> done;
  };

  Exchange(base::Env& env, Request request, Callbacks callbacks);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

 private:
  struct Try {
    std::weak_ptr<Channel> channel;
    std::shared_ptr<Link> link;  // Null until it is sent.
    std::string token;
    base::MonoTime sent;
    int status = 0;
    std::optional<absl::Duration> retry_after;
    std::string body;
    base::Handle news;  // From the channel, then from the link.
    base::Handle wire;
  };

  bool succeeded() const { return try_->status / 100 == 2; }
  bool streaming() const { return callbacks_->data && succeeded(); }

  void Begin();
  void Send();
  void OnHeaders(int status, const HttpFields& headers);
  void OnData(absl::string_view bytes);
  void OnEnd(const absl::Status& status);
  void OnBroken(const absl::Status& status);
  void OnLinkEnd(const absl::Status& status);
  void OnDeadline();
  void Later(absl::Duration delay, std::function<void()> step);
  void Again(absl::Duration delay, absl::Status error);
  // Tells the owner how this try went. False if the owner then destroyed the exchange.
  bool Tried();
  void Finish(absl::StatusOr<std::string> result);

  base::Loop& loop_;
  base::ClusterClock& cluster_clock_;
  const Request request_;
  const std::shared_ptr<const Callbacks> callbacks_;
  const base::MonoTime start_;
  int tries_ = 0;
  int breaks_ = 0;
  absl::Status last_error_;
  std::unique_ptr<Try> try_ = std::make_unique<Try>();
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  base::Handle step_;
  base::Handle deadline_;
};

}  // namespace mooring::kube
