#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "base/event/handle.h"
#include "kubelet/grpc/grpc_session.h"

// What the services of the control API share. Used on the loop.
namespace mooring::kubelet::control {

// The methods that are served, by a name such as "mooring.control.v1.Control/GetStatus".
class Methods {
 public:
  template <typename Service, typename Request>
  void Add(const std::string& name, Service& service,
           base::Handle (Service::*method)(const Request&, GrpcCall&)) {
    methods_["mooring.control.v1." + name] = [&service, method](const std::string& bytes,
                                                                GrpcCall& call) {
      Request request;
      if (request.ParseFromString(bytes)) return (service.*method)(request, call);
      call.Finish(
          absl::InternalError(absl::StrCat("the request is not a ", request.GetTypeName())));
      return base::Handle();
    };
  }

  // A GrpcHandler.
  base::Handle Begin(const std::string& path, const std::string& request, GrpcCall& call) const;
  std::vector<std::string> Names() const;

 private:
  std::map<std::string, std::function<base::Handle(const std::string&, GrpcCall&)>> methods_;
};

// Ends a call with one message.
void Reply(GrpcCall& call, absl::Cord message);

// Counts calls that have no time limit.
class CallLimit {
 public:
  // `what` names the calls in an error, such as "watches".
  CallLimit(int limit, std::string what) : limit_(limit), what_(std::move(what)) {}
  // Takes a place, or ends the call and returns no handle. This object must outlive the handle.
  base::Handle Admit(GrpcCall& call);

 private:
  const int limit_;
  const std::string what_;
  int open_ = 0;
};

// Sends a call's messages as fast as its client reads them. A message that is still waiting is
// replaced by a later one with the same key. It must not outlive the call.
class Outbox {
 public:
  // A client that is further behind than this is disconnected.
  static constexpr size_t kMaxWaitingBytes = size_t{128} << 20;

  explicit Outbox(GrpcCall& call) : call_(call) {}
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;

  // With `last` the message goes to the back even if it replaces another.
  void Put(const std::string& key, std::string message, bool last = false);

 private:
  using Queue = std::list<std::pair<std::string, std::string>>;
  void SendSome();

  GrpcCall& call_;
  Queue queue_;
  std::map<std::string, Queue::iterator> by_key_;
  size_t waiting_bytes_ = 0;
};

}  // namespace mooring::kubelet::control
