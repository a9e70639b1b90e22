#include "kubelet/control/service.h"

#include <mutex>
#include <optional>
#include <utility>

#include "base/util/try.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/server_posix.h"
#include "kubelet/gateway/rotate.h"
#include "proto/control.grpc.pb.h"

namespace mooring::kubelet::control {
namespace {

constexpr int kMaxThreads = 64;
constexpr int kMaxRequestBytes = 64 << 10;

// The two libraries number their codes alike.
grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

Gateway::Limit WhileCalling(grpc::ServerContext* context) {
  return {.abandoned = [context] { return context->IsCancelled(); }};
}

class GrpcService final : public Service, public v1::Control::Service {
 public:
  explicit GrpcService(Wiring wiring) : wiring_(std::move(wiring)) {
    grpc::ServerBuilder builder;
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxThreads));
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    builder.RegisterService(this);
    server_ = builder.BuildAndStart();
  }

  ~GrpcService() override { server_->Shutdown(gpr_now(GPR_CLOCK_MONOTONIC)); }

  void Adopt(base::Descriptor connection) override {
    grpc::AddInsecureChannelFromFd(server_.get(), connection.Release());
  }

  grpc::Status GetStatus(grpc::ServerContext*, const v1::GetStatusRequest*,
                         v1::Status* reply) override {
    return ToGrpc(wiring_.node.gateway.Run([&] { *reply = ToMessage(wiring_.node.status()); }));
  }

  grpc::Status WatchStatus(grpc::ServerContext* context, const v1::WatchStatusRequest*,
                           grpc::ServerWriter<v1::Status>* writer) override {
    return Watch<v1::Status>(context, *writer,
                             [](const AgentStatus& status) { return ToMessage(status); });
  }

  grpc::Status WatchServingCertificate(grpc::ServerContext* context,
                                       const v1::WatchServingCertificateRequest*,
                                       grpc::ServerWriter<v1::Certificate>* writer) override {
    return Watch<v1::Certificate>(context, *writer, [](const AgentStatus& status) {
      return status.serving_certificate ? ToMessage(*status.serving_certificate)
                                        : v1::Certificate();
    });
  }

  grpc::Status Report(grpc::ServerContext*, const v1::ReportRequest* report,
                      v1::ReportResponse*) override {
    const std::lock_guard lock(report_mutex_);
    absl::StatusOr<bool> changed = false;
    absl::Status status =
        wiring_.node.gateway.Run([&] { changed = wiring_.reporters.Report(*report); });
    status.Update(changed.status());
    if (status.ok() && *changed) {
      const absl::Status saved = SaveReport(*wiring_.node.env.files, wiring_.directory, *report);
      if (!saved.ok())
        wiring_.node.env.log.Warning("A report holds only until the next restart",
                                     {{"err", saved}});
    }
    return ToGrpc(status);
  }

  grpc::Status ListPods(grpc::ServerContext* context, const v1::ListPodsRequest*,
                        v1::PodList* reply) override {
    const absl::StatusOr<PodList> list = wiring_.node.gateway.AwaitValue<PodList>(
        WhileCalling(context), [&](auto done) { return wiring_.node.pods.List(std::move(done)); });
    if (list.ok()) {
      reply->set_json(*list->json);
      reply->set_stale(list->stale);
    }
    return ToGrpc(list.status());
  }

  grpc::Status Rotate(grpc::ServerContext* context, const v1::RotateRequest* request,
                      v1::Certificate* reply) override {
    const bool client = request->kind() == v1::RotateRequest::CLIENT;
    if (!client && request->kind() != v1::RotateRequest::SERVING) {
      return {grpc::INVALID_ARGUMENT, "kind must be CLIENT or SERVING"};
    }
    Gateway::Limit limit = WhileCalling(context);
    if (request->timeout_milliseconds() > 0)
      limit.timeout = absl::Milliseconds(request->timeout_milliseconds());
    const absl::StatusOr<CertificateInfo> info =
        wiring_.node.gateway.AwaitValue<CertificateInfo>(limit, [&](auto done) {
          return RotateCertificate(
              client ? &wiring_.node.client_keeper : wiring_.node.serving_keeper, std::move(done));
        });
    if (info.ok()) *reply = ToMessage(*info);
    return ToGrpc(info.status());
  }

 private:
  // Sends `view` of the status whenever that differs from the last one sent, or from an empty one.
  template <typename Message>
  grpc::Status Watch(grpc::ServerContext* context, grpc::ServerWriter<Message>& writer,
                     Message (*view)(const AgentStatus&)) {
    Message latest;
    absl::Status status;
    do {
      const std::string sent = latest.SerializeAsString();
      status = wiring_.node.gateway.Until(WhileCalling(context), wiring_.node.subscribe, [&] {
        latest = view(wiring_.node.status());
        return latest.SerializeAsString() != sent;
      });
    } while (status.ok() && writer.Write(latest));
    return ToGrpc(status);
  }

  const Wiring wiring_;
  std::mutex report_mutex_;  // Keeps the saved reports in the order in which they took effect.
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

std::unique_ptr<Service> Service::Start(Wiring wiring) {
  return std::make_unique<GrpcService>(std::move(wiring));
}

}  // namespace mooring::kubelet::control
