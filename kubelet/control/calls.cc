#include "kubelet/control/calls.h"

#include "absl/strings/strip.h"
#include "base/util/cord.h"

namespace mooring::kubelet::control {

base::Handle Methods::Begin(const std::string& path, const std::string& request,
                            GrpcCall& call) const {
  const auto found = methods_.find(std::string(absl::StripPrefix(path, "/")));
  if (found != methods_.end()) return found->second(request, call);
  call.Finish(absl::UnimplementedError(absl::StrCat("there is no method ", path)));
  return {};
}

std::vector<std::string> Methods::Names() const {
  std::vector<std::string> names;
  for (const auto& [name, method] : methods_) names.push_back(name);
  return names;
}

void Reply(GrpcCall& call, absl::Cord message) {
  call.Send(std::move(message));
  call.Finish(absl::OkStatus());
}

base::Handle CallLimit::Admit(GrpcCall& call) {
  if (open_ == limit_) {
    call.Finish(
        absl::ResourceExhaustedError(absl::StrCat(limit_, " ", what_, " are open already")));
    return {};
  }
  ++open_;
  return base::Handle([this] { --open_; });
}

void Outbox::Put(const std::string& key, std::string message, bool last) {
  if (waiting_bytes_ > kMaxWaitingBytes) {
    return call_.Finish(absl::ResourceExhaustedError("the client has stopped reading"));
  }
  const auto [entry, added] = by_key_.try_emplace(key);
  if (added) entry->second = queue_.insert(queue_.end(), {key, ""});
  if (last) queue_.splice(queue_.end(), queue_, entry->second);
  std::string& waiting = entry->second->second;
  waiting_bytes_ += message.size() - waiting.size();
  waiting = std::move(message);
  call_.AwaitDrained([this] { SendSome(); });
}

void Outbox::SendSome() {
  constexpr size_t kBatchBytes = size_t{32} << 10;
  for (size_t sent = 0; sent < kBatchBytes && !queue_.empty(); queue_.pop_front()) {
    auto& [key, message] = queue_.front();
    by_key_.erase(key);
    sent += message.size();
    waiting_bytes_ -= message.size();
    call_.Append(base::ToCord(message));
  }
  if (!queue_.empty()) call_.AwaitDrained([this] { SendSome(); });
}

}  // namespace mooring::kubelet::control
