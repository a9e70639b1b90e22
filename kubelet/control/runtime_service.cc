#include "kubelet/control/runtime_service.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "base/util/cord.h"
#include "base/util/text.h"
#include "kubelet/inputs/collection_watch.h"
#include "kubelet/pods/pod_checks.h"
#include "kubelet/streams/routes.h"

namespace mooring::kubelet::control {
namespace {

// Ends a call whose response has no fields.
void Acknowledge(GrpcCall& call, const absl::Status& status) {
  if (!status.ok()) return call.Finish(status);
  Reply(call, absl::Cord());
}

template <typename T>
void Answer(GrpcCall& call, const absl::StatusOr<T>& result) {
  if (!result.ok()) return call.Finish(result.status());
  Reply(call, base::ToCord(ToMessage(*result).SerializeAsString()));
}

ResolveOptions WithTimeout(int64_t milliseconds) {
  ResolveOptions options;
  if (milliseconds > 0) options.timeout = absl::Milliseconds(milliseconds);
  return options;
}

std::string PodChangeEvent(const Pod& pod, bool deleted) {
  v1::RuntimeEvent event;
  *event.mutable_pod()->mutable_id() = ToMessage(pod);
  event.mutable_pod()->set_json(pod.json);
  event.mutable_pod()->set_deleted(deleted);
  return event.SerializeAsString();
}

std::string ListedEvent(const std::vector<Pod>& pods, PodListSource source) {
  v1::RuntimeEvent event;
  event.mutable_listed()->set_cached(source == PodListSource::kCached);
  for (const Pod& pod : pods) *event.mutable_listed()->add_pods() = ToMessage(pod);
  return event.SerializeAsString();
}

}  // namespace

struct RuntimeService::Connected {
  const v1::ConnectRequest request;
  Outbox outbox;
  std::vector<base::Handle> work;
};

RuntimeService::RuntimeService(const ControlledNode& node, Reporters& reporters, Methods& methods)
    : node_(node),
      reporters_(reporters),
      broker_(node.loop, node.gateway, std::bind_front(&RuntimeService::Offer, this)) {
  methods.Add("Runtime/Connect", *this, &RuntimeService::Connect);
  methods.Add("Runtime/ReportPodStatus", *this, &RuntimeService::ReportPodStatus);
  methods.Add("Runtime/FinishPod", *this, &RuntimeService::FinishPod);
  methods.Add("Runtime/RecordPodEvent", *this, &RuntimeService::RecordPodEvent);
  methods.Add("Runtime/ResolveContainer", *this, &RuntimeService::ResolveContainer);
  methods.Add("Runtime/ReadVolume", *this, &RuntimeService::ReadVolume);
  methods.Add("Runtime/WatchVolume", *this, &RuntimeService::WatchVolume);
  methods.Add("Runtime/Watch", *this, &RuntimeService::Watch);
  methods.Add("Runtime/ServeStream", broker_, &StreamBroker::Serve);
  methods.Add("Runtime/ReportPodStats", *this, &RuntimeService::ReportPodStats);
}

base::Handle RuntimeService::Connect(const v1::ConnectRequest& request, GrpcCall& call) {
  absl::StatusOr<base::Handle> live;
  if (!node_.accept_pods) {
    live = absl::FailedPreconditionError("start the agent with --accept-pods to run a runtime");
  } else if (connected_ != nullptr) {
    live = absl::AlreadyExistsError("another runtime is connected to this agent");
  } else {
    live = reporters_.ConnectRuntime(request.ttl_seconds());
  }
  if (!live.ok()) {
    call.Finish(live.status());
    return {};
  }
  std::unique_ptr<Connected> runtime(new Connected{request, Outbox(call)});
  connected_ = runtime.get();
  Outbox& outbox = runtime->outbox;
  std::vector<base::Handle>& work = runtime->work;
  work.push_back(*std::move(live));
  work.emplace_back([this] { connected_ = nullptr; });
  work.push_back(node_.pods.manager().Subscribe([&outbox](const Pod& pod, bool deleted) {
    outbox.Put("pod " + pod.uid, PodChangeEvent(pod, deleted));
  }));
  work.push_back(node_.pods.manager().SubscribeListed(
      [&outbox](const std::vector<Pod>& pods, PodListSource source) {
        outbox.Put("listed", ListedEvent(pods, source), /*last=*/true);
      }));
  if (request.pod_stats()) {
    work.push_back(node_.pod_stats.Provide([this, &outbox](PodStatsSource::Done done) {
      v1::RuntimeEvent event;
      event.mutable_stats_wanted();
      outbox.Put("stats", event.SerializeAsString());
      return stats_.Subscribe(std::move(done));
    }));
  }
  return base::Handle::Own(std::move(runtime));
}

absl::Status RuntimeService::Offer(const v1::StreamRequest& request) {
  if (connected_ == nullptr && reporters_.has_runtime()) {
    return absl::UnavailableError("this node's runtime is not connected to its agent");
  }
  const v1::ConnectRequest& serves =
      connected_ != nullptr ? connected_->request : v1::ConnectRequest::default_instance();
  if (request.has_logs() && !serves.logs()) return streams::Unsupported("logs");
  if (request.has_exec() && !serves.exec()) return streams::Unsupported("exec");
  if (request.has_attach() && !serves.attach()) return streams::Unsupported("attach");
  if (request.has_port_forward() && !serves.port_forward()) {
    return streams::Unsupported("port-forward");
  }
  v1::RuntimeEvent event;
  *event.mutable_stream() = request;
  connected_->outbox.Put(absl::StrCat("stream ", request.id()), event.SerializeAsString());
  return absl::OkStatus();
}

base::Handle RuntimeService::ReportPodStatus(const v1::ReportPodStatusRequest& request,
                                             GrpcCall& call) {
  return node_.pods.manager().ReportStatus(FromMessage(request.pod()), request.status_json(),
                                           std::bind_front(Acknowledge, std::ref(call)));
}

base::Handle RuntimeService::FinishPod(const v1::FinishPodRequest& request, GrpcCall& call) {
  return node_.pods.manager().Finish(FromMessage(request.pod()),
                                     std::bind_front(Acknowledge, std::ref(call)));
}

base::Handle RuntimeService::RecordPodEvent(const v1::RecordPodEventRequest& request,
                                            GrpcCall& call) {
  Acknowledge(call, node_.pods.manager().RecordEvent(FromMessage(request.pod()),
                                                     {request.reason(), request.message(),
                                                      request.warning(), request.container()}));
  return {};
}

const Pod* RuntimeService::FindPod(const v1::PodId& id, GrpcCall& call) {
  node_.pods.source.StartWatch();
  const Pod wanted = FromMessage(id);
  const absl::Status valid = CheckPodIdentity(wanted);
  const absl::StatusOr<const Pod*> pod = valid.ok() ? node_.pods.source.Find(wanted) : valid;
  if (!pod.ok()) call.Finish(pod.status());
  return pod.value_or(nullptr);
}

base::Handle RuntimeService::ResolveContainer(const v1::ResolveContainerRequest& request,
                                              GrpcCall& call) {
  const Pod* pod = FindPod(request.pod(), call);
  if (pod == nullptr) return {};
  ResolveOptions options = WithTimeout(request.timeout_milliseconds());
  options.pod_ips.assign(request.pod_ips().begin(), request.pod_ips().end());
  return node_.pods.inputs().ResolveContainer(
      *pod, request.container(), options, [&call](const auto& result) { Answer(call, result); });
}

base::Handle RuntimeService::ReadVolume(const v1::VolumeRequest& request, GrpcCall& call) {
  const Pod* pod = FindPod(request.pod(), call);
  if (pod == nullptr) return {};
  return node_.pods.inputs().ReadVolume(*pod, request.volume(),
                                        WithTimeout(request.timeout_milliseconds()),
                                        [&call](const auto& result) { Answer(call, result); });
}

base::Handle RuntimeService::KeepWatching(
    GrpcCall& call, const std::function<absl::StatusOr<base::Handle>(Outbox&)>& start) {
  struct Watching {
    base::Handle place;
    Outbox outbox;
    base::Handle work;
  };
  std::unique_ptr<Watching> watching(new Watching{watches_.Admit(call), Outbox(call)});
  if (!watching->place) return {};
  absl::StatusOr<base::Handle> work = start(watching->outbox);
  if (!work.ok()) {
    call.Finish(work.status());
    return {};
  }
  watching->work = *std::move(work);
  return base::Handle::Own(std::move(watching));
}

base::Handle RuntimeService::WatchVolume(const v1::VolumeRequest& request, GrpcCall& call) {
  const Pod* pod = FindPod(request.pod(), call);
  if (pod == nullptr) return {};
  return KeepWatching(call, [&](Outbox& outbox) {
    return node_.pods.inputs().WatchVolume(
        *pod, request.volume(), [&outbox, &call](const absl::StatusOr<VolumeFiles>& files) {
          if (absl::IsNotFound(files.status())) return call.Finish(files.status());
          v1::Volume message = ToMessage(files.value_or(VolumeFiles()));
          message.set_error(base::Printable(files.status().message()));
          outbox.Put(files.ok() ? "files" : "error", message.SerializeAsString(), /*last=*/true);
        });
  });
}

base::Handle RuntimeService::Watch(const v1::WatchRequest& request, GrpcCall& call) {
  return KeepWatching(call, [&](Outbox& outbox) {
    return WatchCollection(node_.env, node_.pods.client,
                           {request.path(), request.field_selector(), request.label_selector()},
                           [&outbox](const WatchEvent& event) {
                             outbox.Put(MergeKey(event), ToMessage(event).SerializeAsString(),
                                        /*last=*/event.key.empty());
                           });
  });
}

base::Handle RuntimeService::ReportPodStats(const v1::ReportPodStatsRequest& request,
                                            GrpcCall& call) {
  stats_.Emit({FromMessage(request), node_.loop.Now()});
  Acknowledge(call, absl::OkStatus());
  return {};
}

}  // namespace mooring::kubelet::control
