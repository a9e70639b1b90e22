#include "kubelet/control/service.h"

#include <array>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/cord.h"
#include "base/event/waker.h"
#include "base/util/cord.h"
#include "base/util/version.h"
#include "google/protobuf/io/coded_stream.h"
#include "kubelet/gateway/gateway.h"
#include "kubelet/gateway/rotate.h"

namespace mooring::kubelet::control {
namespace {

// Serialises a v1::PodList without copying its JSON, which may be many megabytes for each reader.
absl::Cord SerializePodList(const PodList& list) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 16> head{};
  uint8_t* end = CodedOutputStream::WriteTagToArray(
      v1::PodList::kJsonFieldNumber << 3 | kLengthDelimited, head.data());
  end = CodedOutputStream::WriteVarint64ToArray(list.json->size(), end);
  absl::Cord message = base::ToCord(std::string(head.data(), end));
  message.Append(absl::MakeCordFromExternal(*list.json, [owner = list.json] {}));
  v1::PodList other_fields;
  other_fields.set_stale(list.stale);
  message.Append(base::ToCord(other_fields.SerializeAsString()));
  return message;
}

}  // namespace

Service::Service(const ControlledNode& node, Reporters& reporters, Methods& methods)
    : node_(node), reporters_(reporters), methods_(methods) {
  methods.Add("Control/GetVersion", *this, &Service::GetVersion);
  methods.Add("Control/GetStatus", *this, &Service::GetStatus);
  methods.Add("Control/WatchStatus", *this, &Service::WatchStatus);
  methods.Add("Control/Report", *this, &Service::Report);
  methods.Add("Control/ListPods", *this, &Service::ListPods);
  methods.Add("Control/WatchServingCertificate", *this, &Service::WatchServingCertificate);
  methods.Add("Control/Rotate", *this, &Service::Rotate);
}

base::Handle Service::GetVersion(const v1::GetVersionRequest& /*request*/, GrpcCall& call) {
  v1::Version version;
  version.set_version(base::kVersion);
  for (const std::string& name : methods_.Names()) version.add_methods(name);
  Reply(call, base::ToCord(version.SerializeAsString()));
  return {};
}

base::Handle Service::GetStatus(const v1::GetStatusRequest& /*request*/, GrpcCall& call) {
  Reply(call, base::ToCord(CurrentStatus().SerializeAsString()));
  return {};
}

base::Handle Service::WatchStatus(const v1::WatchStatusRequest& /*request*/, GrpcCall& call) {
  return Watch(call, [this] { return CurrentStatus().SerializeAsString(); });
}

base::Handle Service::Report(const v1::ReportRequest& request, GrpcCall& call) {
  return reporters_.Report(request, [&call](const absl::Status& status) {
    if (!status.ok()) return call.Finish(status);
    Reply(call, base::ToCord(v1::ReportResponse().SerializeAsString()));
  });
}

base::Handle Service::ListPods(const v1::ListPodsRequest& /*request*/, GrpcCall& call) {
  return node_.pods.source.List([&call](const absl::StatusOr<PodList>& list) {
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
  if (!work->emplace_back(long_calls_.Admit(call))) return {};
  if (request.timeout_milliseconds() > 0) {
    const absl::Duration timeout = absl::Milliseconds(request.timeout_milliseconds());
    work->push_back(node_.loop.After(
        timeout, [this, &call, timeout] { call.Finish(TimedOut(node_.env.waits, timeout)); }));
  }
  work->push_back(RotateCertificate(client ? &node_.client_keeper : node_.serving_keeper,
                                    [&call](const absl::StatusOr<CertificateInfo>& info) {
                                      if (!info.ok()) return call.Finish(info.status());
                                      Reply(call,
                                            base::ToCord(ToMessage(*info).SerializeAsString()));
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
  base::Handle place = long_calls_.Admit(call);
  if (!place) return {};
  const auto look = [&call, view = std::move(view), sent = std::make_shared<std::string>()] {
    std::string latest = view();
    if (latest == *sent) return;
    *sent = std::move(latest);
    call.Send(base::ToCord(*sent));
  };
  std::unique_ptr<Watching> watching(new Watching{std::move(place), {node_.loop, look}});
  watching->subscription = node_.subscribe([&waker = watching->waker] { waker.Soon(); });
  look();
  return base::Handle::Own(std::move(watching));
}

}  // namespace mooring::kubelet::control
