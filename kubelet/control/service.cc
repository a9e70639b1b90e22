#include "kubelet/control/service.h"

#include <array>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/event/waker.h"
#include "google/protobuf/io/coded_stream.h"
#include "kubelet/gateway/gateway.h"
#include "kubelet/gateway/rotate.h"

namespace mooring::kubelet::control {
namespace {

void Reply(GrpcCall& call, absl::Cord message) {
  call.Send(std::move(message));
  call.Finish(absl::OkStatus());
}

// Serialises a v1::PodList without copying its JSON, which may be many megabytes for each reader.
absl::Cord SerializePodList(const PodList& list) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 16> head{};
  uint8_t* end = CodedOutputStream::WriteTagToArray(
      v1::PodList::kJsonFieldNumber << 3 | kLengthDelimited, head.data());
  end = CodedOutputStream::WriteVarint64ToArray(list.json->size(), end);
  absl::Cord message(std::string(head.data(), end));
  message.Append(absl::MakeCordFromExternal(*list.json, [owner = list.json] {}));
  v1::PodList other_fields;
  other_fields.set_stale(list.stale);
  message.Append(other_fields.SerializeAsString());
  return message;
}

}  // namespace

base::Handle Service::Begin(const std::string& method, const std::string& request, GrpcCall& call) {
  absl::string_view name = method;
  if (absl::ConsumePrefix(&name, "/mooring.control.v1.Control/")) {
    if (name == "GetStatus") return Parse(request, call, &Service::GetStatus);
    if (name == "WatchStatus") return Parse(request, call, &Service::WatchStatus);
    if (name == "Report") return Parse(request, call, &Service::Report);
    if (name == "ListPods") return Parse(request, call, &Service::ListPods);
    if (name == "WatchServingCertificate") {
      return Parse(request, call, &Service::WatchServingCertificate);
    }
    if (name == "Rotate") return Parse(request, call, &Service::Rotate);
  }
  call.Finish(absl::UnimplementedError(absl::StrCat("there is no method ", method)));
  return {};
}

template <typename Request>
base::Handle Service::Parse(const std::string& bytes, GrpcCall& call,
                            base::Handle (Service::*method)(const Request&, GrpcCall&)) {
  Request request;
  if (request.ParseFromString(bytes)) return (this->*method)(request, call);
  call.Finish(absl::InternalError(absl::StrCat("the request is not a ", request.GetTypeName())));
  return {};
}

base::Handle Service::GetStatus(const v1::GetStatusRequest& /*request*/, GrpcCall& call) {
  Reply(call, absl::Cord(CurrentStatus().SerializeAsString()));
  return {};
}

base::Handle Service::WatchStatus(const v1::WatchStatusRequest& /*request*/, GrpcCall& call) {
  return Watch(call, [this] { return CurrentStatus().SerializeAsString(); });
}

base::Handle Service::Report(const v1::ReportRequest& request, GrpcCall& call) {
  return reporters_.Report(request, [&call](const absl::Status& status) {
    if (!status.ok()) return call.Finish(status);
    Reply(call, absl::Cord(v1::ReportResponse().SerializeAsString()));
  });
}

base::Handle Service::ListPods(const v1::ListPodsRequest& /*request*/, GrpcCall& call) {
  return node_.pods.List([&call](const absl::StatusOr<PodList>& list) {
    if (!list.ok()) return call.Finish(list.status());
    Reply(call, SerializePodList(*list));
  });
}

base::Handle Service::WatchServingCertificate(const v1::WatchServingCertificateRequest& /*request*/,
                                              GrpcCall& call) {
  return Watch(call, [this] { return CurrentStatus().serving_certificate().SerializeAsString(); });
}

base::Handle Service::Rotate(const v1::RotateRequest& request, GrpcCall& call) {
  const bool client = request.kind() == v1::RotateRequest::CLIENT;
  if (!client && request.kind() != v1::RotateRequest::SERVING) {
    call.Finish(absl::InvalidArgumentError("kind must be CLIENT or SERVING"));
    return {};
  }
  auto work = std::make_unique<std::vector<base::Handle>>();
  if (!work->emplace_back(AdmitLongCall(call))) return {};
  if (request.timeout_milliseconds() > 0) {
    const absl::Duration timeout = absl::Milliseconds(request.timeout_milliseconds());
    work->push_back(node_.loop.After(
        timeout, [this, &call, timeout] { call.Finish(TimedOut(node_.env.waits, timeout)); }));
  }
  work->push_back(RotateCertificate(client ? &node_.client_keeper : node_.serving_keeper,
                                    [&call](const absl::StatusOr<CertificateInfo>& info) {
                                      if (!info.ok()) return call.Finish(info.status());
                                      Reply(call, absl::Cord(ToMessage(*info).SerializeAsString()));
                                    }));
  return base::Handle::Own(std::move(work));
}

v1::Status Service::CurrentStatus() const {
  v1::Status status = ToMessage(node_.status());
  status.set_lease_duration_seconds(absl::ToInt64Seconds(node_.lease_duration));
  return status;
}

base::Handle Service::Watch(GrpcCall& call, std::function<std::string()> view) {
  struct Watching {
    base::Handle place;
    base::Waker waker;  // Merges a burst of changes into one look.
    base::Handle subscription;
  };
  base::Handle place = AdmitLongCall(call);
  if (!place) return {};
  const auto look = [&call, view = std::move(view), sent = std::make_shared<std::string>()] {
    std::string latest = view();
    if (latest == *sent) return;
    *sent = std::move(latest);
    call.Send(absl::Cord(*sent));
  };
  std::unique_ptr<Watching> watching(new Watching{std::move(place), {node_.loop, look}});
  watching->subscription = node_.subscribe([&waker = watching->waker] { waker.Soon(); });
  look();
  return base::Handle::Own(std::move(watching));
}

base::Handle Service::AdmitLongCall(GrpcCall& call) {
  if (long_calls_ == kMaxLongCalls) {
    call.Finish(absl::ResourceExhaustedError(
        absl::StrCat(kMaxLongCalls, " watches and rotations are open already")));
    return {};
  }
  ++long_calls_;
  return base::Handle([this] { --long_calls_; });
}

}  // namespace mooring::kubelet::control
