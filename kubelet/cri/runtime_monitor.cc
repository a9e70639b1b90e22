#include "kubelet/cri/runtime_monitor.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/env/wait_reasons.h"
#include "base/env/watchdog.h"
#include "base/event/waker.h"
#include "kubelet/cri/runtime_facts.h"
#include "kubelet/grpc/grpc_socket.h"
#include "proto/cri.pb.h"

namespace mooring::kubelet {
namespace {

constexpr char kPart[] = "runtime";
constexpr char kCidrPart[] = "pod-cidr";
constexpr absl::Duration kStatusPeriod = absl::Seconds(5);
constexpr absl::Duration kImagePeriod = absl::Seconds(30);
constexpr absl::Duration kTimeout = absl::Seconds(10);
constexpr absl::Duration kImageTimeout = absl::Minutes(2);
// The node stays Ready for this long without an answer, as in the kubelet, so that restarting the
// runtime does not taint it.
constexpr absl::Duration kDownGrace = absl::Seconds(30);
// How long the first report waits for the images, which would otherwise take a second one.
constexpr absl::Duration kImageGrace = absl::Seconds(1);

std::string PodCidrs(const api::Node* node) {
  if (node == nullptr) return "";
  const auto& cidrs = node->spec().pod_cidrs();
  return cidrs.empty() ? node->spec().pod_cidr() : absl::StrJoin(cidrs, ",");
}

// Runs three calls independently of each other: Status (after Version, whenever that may have
// changed) every 5 s, ListImages every 30 s, and UpdateRuntimeConfig until the runtime has the pod
// CIDRs. While Status fails, the other two pause, and RuntimeUnreachable is the only wait.
class RuntimeMonitor {
 public:
  RuntimeMonitor(base::Env& env, base::RealLoop& loop, kube::NodeInformer& informer,
                 const RuntimeEndpoints& endpoints, std::function<void(Facts)> publish)
      : env_(env),
        informer_(informer),
        publish_(std::move(publish)),
        runtime_(loop, endpoints.runtime),
        image_service_(endpoints.image_service.empty() ? runtime_
                                                       : GrpcSocket(loop, endpoints.image_service)),
        start_(env_.loop.Mono()),
        next_status_(start_),
        next_images_(start_),
        next_cidrs_(start_),
        images_watchdog_(
            env, "runtime images",
            {.reason = base::Reason("OperationOverdue"),
             .message = "the container runtime has not listed its images for " +
                        absl::FormatDuration(kImagePeriod),
             .remedy =
                 "try `crictl images`, and check the runtime's log and imageServiceEndpoint"}),
        waker_(env_.loop, [this] { Reconcile(); }),
        node_changed_(informer.Subscribe([this] { waker_.Soon(); })) {
    Reconcile();
  }

 private:
  void Reconcile() {
    if (!status_call_ && ReachedElseWake(next_status_)) Poll();
    if (failure_.ok()) {
      if (!image_call_ && ReachedElseWake(next_images_)) ListImages();
      const std::string cidrs = PodCidrs(informer_.node());
      if (!cidr_call_ && !cidrs.empty() && cidrs != accepted_cidrs_ && ReachedElseWake(next_cidrs_))
        SendCidrs(cidrs);
    }
    Publish();
  }

  // Returns whether the time has come, and otherwise schedules a Reconcile for it.
  bool ReachedElseWake(base::MonoTime time) {
    if (time <= env_.loop.Mono()) return true;
    waker_.At(time);
    return false;
  }

  void Poll() {
    if (!version_stale_) return GetStatus();
    status_call_ = runtime_.Call<cri::VersionResponse>(
        "/runtime.v1.RuntimeService/Version", cri::VersionRequest(), kTimeout,
        [this](const absl::StatusOr<cri::VersionResponse>& reply) {
          if (!reply.ok()) return OnStatus(reply.status());
          version_ = RuntimeVersion(*reply);
          version_stale_ = false;
          GetStatus();
        });
  }

  void GetStatus() {
    status_call_ = runtime_.Call<cri::StatusResponse>(
        "/runtime.v1.RuntimeService/Status", cri::StatusRequest(), kTimeout,
        [this](absl::StatusOr<cri::StatusResponse> reply) { OnStatus(std::move(reply)); });
  }

  void OnStatus(absl::StatusOr<cri::StatusResponse> reply) {
    status_call_.Reset();
    const base::MonoTime now = env_.loop.Mono();
    failure_ = reply.status();
    if (reply.ok()) {
      status_ = *std::move(reply);
      last_answer_ = now;
      backoff_.Reset();
      next_status_ = now + base::UntilNextTick(env_.loop, kStatusPeriod);
    } else {
      // The runtime that answers next may be another version, and may have forgotten the CIDRs.
      version_stale_ = true;
      accepted_cidrs_.clear();
      cidr_call_.Reset();
      env_.waits.Clear(kCidrPart);
      image_call_.Reset();
      images_watchdog_.Satisfy();
      next_images_ = now;
      next_status_ = now + backoff_.Next(env_.loop);
    }
    Reconcile();
  }

  void ListImages() {
    // The runtime can be upgraded between two polls without any call failing.
    version_stale_ = version_stale_ || last_answer_.has_value();
    images_watchdog_.Expect(kImagePeriod);
    image_call_ = image_service_.Call<cri::ListImagesResponse>(
        "/runtime.v1.ImageService/ListImages", cri::ListImagesRequest(), kImageTimeout,
        [this](const absl::StatusOr<cri::ListImagesResponse>& reply) {
          image_call_.Reset();
          if (reply.ok()) {
            images_ = NodeImages(*reply);
            images_watchdog_.Satisfy();
          } else {
            images_watchdog_.NoteError(reply.status());
          }
          images_failing_ = !reply.ok();
          next_images_ = env_.loop.Mono() +
                         base::UntilNextTick(env_.loop, reply.ok() ? kImagePeriod : kStatusPeriod);
          Reconcile();
        });
  }

  void SendCidrs(const std::string& cidrs) {
    cri::UpdateRuntimeConfigRequest request;
    request.mutable_runtime_config()->mutable_network_config()->set_pod_cidr(cidrs);
    cidr_call_ = runtime_.Call<cri::UpdateRuntimeConfigResponse>(
        "/runtime.v1.RuntimeService/UpdateRuntimeConfig", request, kTimeout,
        [this, cidrs](const auto& reply) { OnCidrsSent(cidrs, reply.status()); });
  }

  void OnCidrsSent(const std::string& cidrs, const absl::Status& status) {
    cidr_call_.Reset();
    if (status.ok()) {
      env_.log.Info("Gave the runtime the pod CIDRs", {{"cidrs", cidrs}});
      env_.waits.Clear(kCidrPart);
      accepted_cidrs_ = cidrs;
      // The runtime's network may have been waiting for them.
      next_status_ = env_.loop.Mono();
    } else {
      env_.waits.Set(
          kCidrPart,
          {.reason = base::Reason("PodCidrNotAccepted"),
           .message = std::string(status.message()),
           .remedy = "check the runtime's log and its CNI template (conf_template in containerd)"});
      next_cidrs_ = env_.loop.Mono() + kStatusPeriod;
    }
    Reconcile();
  }

  void Publish() {
    const bool answering = last_answer_ && !ReachedElseWake(*last_answer_ + kDownGrace);
    Facts facts{.images = images_};
    if (last_answer_) {
      facts.runtime_handlers = RuntimeHandlers(status_);
      if (status_.has_features()) {
        facts.supplemental_groups_policy = status_.features().supplemental_groups_policy();
      }
      facts.system.container_runtime_version = version_;
    }
    const std::string runtime = answering ? RuntimeProblem(status_, kRuntimeReady) : "";
    const std::string network = answering ? RuntimeProblem(status_, kNetworkReady) : "";
    if (!runtime.empty()) facts.not_ready.push_back(runtime);
    if (!network.empty()) facts.not_ready.push_back(network);
    if (failure_.ok()) {
      facts.pending =
          !last_answer_ || (!images_ && !images_failing_ && !ReachedElseWake(start_ + kImageGrace));
    } else if (!last_answer_ && !ReachedElseWake(start_ + kDownGrace)) {
      facts.pending = true;
    } else if (!answering) {
      facts.not_ready.push_back(absl::StrCat("container runtime is down: ", failure_.message()));
    }
    ShowWait(runtime, network);
    if (facts == published_) return;
    published_ = facts;
    publish_(std::move(facts));
  }

  void ShowWait(const std::string& runtime, const std::string& network) {
    if (!failure_.ok()) {
      env_.waits.Set(kPart, {.reason = base::Reason("RuntimeUnreachable"),
                             .message = std::string(failure_.message()),
                             .remedy = "start or restart the container runtime, and check that it "
                                       "serves CRI v1 at containerRuntimeEndpoint"});
    } else if (!runtime.empty()) {
      env_.waits.Set(kPart, {.reason = base::Reason("RuntimeNotReady"),
                             .message = runtime,
                             .remedy = "run `crictl info`, and check the container runtime's log"});
    } else if (!network.empty()) {
      env_.waits.Set(kPart, {.reason = base::Reason("NetworkNotReady"),
                             .message = network,
                             .remedy = "install a CNI configuration, usually in /etc/cni/net.d"});
    } else {
      env_.waits.Clear(kPart);
    }
  }

  base::Env& env_;
  const kube::NodeInformer& informer_;
  const std::function<void(Facts)> publish_;
  GrpcSocket runtime_;
  GrpcSocket image_service_;
  const base::MonoTime start_;

  // The last good replies.
  std::string version_;
  cri::StatusResponse status_;
  std::optional<std::vector<Image>> images_;
  std::optional<base::MonoTime> last_answer_;

  absl::Status failure_;  // Why the last Status or Version call failed.
  bool version_stale_ = true;
  bool images_failing_ = false;
  std::string accepted_cidrs_;
  Facts published_;
  base::Backoff backoff_{absl::Milliseconds(100), absl::Seconds(2)};
  base::MonoTime next_status_;
  base::MonoTime next_images_;
  base::MonoTime next_cidrs_;
  base::Watchdog images_watchdog_;
  base::Waker waker_;
  base::Handle node_changed_;
  base::Handle status_call_;
  base::Handle image_call_;
  base::Handle cidr_call_;
};

}  // namespace

base::Handle MonitorRuntime(base::Env& env, base::RealLoop& loop, kube::NodeInformer& informer,
                            const RuntimeEndpoints& endpoints, std::function<void(Facts)> publish) {
  return base::Handle::Own(
      std::make_unique<RuntimeMonitor>(env, loop, informer, endpoints, std::move(publish)));
}

}  // namespace mooring::kubelet
