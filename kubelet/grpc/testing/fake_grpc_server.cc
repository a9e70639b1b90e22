#include "kubelet/grpc/testing/fake_grpc_server.h"

#include <atomic>
#include <chrono>
#include <tuple>
#include <utility>

#include "grpc/grpc.h"
#include "grpcpp/generic/async_generic_service.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"

namespace mooring::kubelet {
namespace {

class UnaryCall final : public grpc::ServerGenericBidiReactor {
 public:
  UnaryCall(const FakeGrpcServer::Handler& handler, const std::string& method)
      : handler_(handler), method_(method.substr(method.rfind('/') + 1)) {
    StartRead(&buffer_);
  }

  void OnReadDone(bool ok) override {
    if (!ok) return OnCancel();
    grpc::Slice request;
    std::ignore = buffer_.DumpToSingleSlice(&request);
    const FakeGrpcServer::Answer answer = handler_(method_, {request.begin(), request.end()});
    if (!answer || finished_.exchange(true)) return;
    if (const absl::Status& error = answer->status(); !error.ok()) {
      return Finish({static_cast<grpc::StatusCode>(error.code()), std::string(error.message())});
    }
    const grpc::Slice reply(**answer);
    buffer_ = grpc::ByteBuffer(&reply, 1);
    StartWriteAndFinish(&buffer_, {}, grpc::Status::OK);
  }
  void OnCancel() override {
    if (!finished_.exchange(true)) Finish(grpc::Status::CANCELLED);
  }
  void OnDone() override { delete this; }

 private:
  const FakeGrpcServer::Handler& handler_;
  const std::string method_;
  grpc::ByteBuffer buffer_;
  std::atomic<bool> finished_ = false;
};

}  // namespace

class FakeGrpcServer::Service final : public grpc::CallbackGenericService {
 public:
  Service(const std::string& socket, FakeGrpcServer::Handler handler)
      : handler_(std::move(handler)),
        server_(grpc::ServerBuilder()
                    .AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials())
                    .RegisterCallbackGenericService(this)
                    .BuildAndStart()) {}
  ~Service() override { server_->Shutdown(std::chrono::system_clock::now()); }

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    return new UnaryCall(handler_, context->method());
  }

 private:
  const FakeGrpcServer::Handler handler_;
  const std::unique_ptr<grpc::Server> server_;
};

FakeGrpcServer::FakeGrpcServer(const std::string& socket, FakeGrpcServer::Handler handler)
    : service_(std::make_unique<Service>(socket, std::move(handler))) {
  // This reference is never released, because shutting the library down can take ten seconds.
  grpc_init();
}

FakeGrpcServer::~FakeGrpcServer() = default;

}  // namespace mooring::kubelet
