#include "e2e/harness/csi_plugin.h"

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/fs/files.h"
#include "base/thread/watched.h"
#include "e2e/harness/harness.h"
#include "grpcpp/generic/async_generic_service.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "proto/csi.pb.h"

namespace mooring::e2e {
namespace {

using Answer = std::function<std::optional<std::string>(const std::string& request)>;

class UnaryCall final : public grpc::ServerGenericBidiReactor {
 public:
  explicit UnaryCall(Answer answer) : answer_(std::move(answer)) { StartRead(&buffer_); }

  void OnReadDone(bool /*ok*/) override {
    grpc::Slice request;
    std::ignore = buffer_.DumpToSingleSlice(&request);
    const std::optional<std::string> reply = answer_({request.begin(), request.end()});
    if (!reply || finished_.exchange(true)) return;
    const grpc::Slice slice(*reply);
    buffer_ = grpc::ByteBuffer(&slice, 1);
    StartWriteAndFinish(&buffer_, {}, grpc::Status::OK);
  }
  void OnCancel() override {
    if (!finished_.exchange(true)) Finish(grpc::Status::CANCELLED);
  }
  void OnDone() override { delete this; }

 private:
  const Answer answer_;
  grpc::ByteBuffer buffer_;
  std::atomic<bool> finished_ = false;
};

}  // namespace

class CsiPlugin::Service final : public grpc::CallbackGenericService {
 public:
  Service(const std::string& socket, std::string name, std::string version)
      : name_(std::move(name)), version_(std::move(version)) {
    Must(base::RealFiles()->MakeDirectories(base::DirName(socket), 0755));
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials())
                  .RegisterCallbackGenericService(this)
                  .BuildAndStart();
  }
  ~Service() override { server_->Shutdown(std::chrono::system_clock::now()); }

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    return new UnaryCall([this, method = context->method()](const std::string& request) {
      return Reply(method, request);
    });
  }

  base::Watched<std::string> verdict;

 private:
  std::optional<std::string> Reply(const std::string& method, const std::string& request) {
    if (version_.empty()) return std::nullopt;
    if (method == "/pluginregistration.Registration/GetInfo") {
      csi::PluginInfo info;
      info.set_type("CSIPlugin");
      info.set_name(name_);
      info.add_supported_versions(version_);
      return info.SerializeAsString();
    }
    if (method == "/csi.v1.Node/NodeGetInfo") {
      csi::NodeGetInfoResponse node;
      node.set_node_id("id-" + name_);
      node.set_max_volumes_per_node(7);
      if (!absl::EndsWith(name_, ".k8s.io"))
        (*node.mutable_accessible_topology()->mutable_segments())[name_ + "/zone"] = "a";
      return node.SerializeAsString();
    }
    csi::RegistrationStatus status;
    if (method == "/pluginregistration.Registration/NotifyRegistrationStatus" &&
        status.ParseFromString(request)) {
      verdict.Set(status.plugin_registered() ? "registered" : status.error());
    }
    return "";
  }

  const std::string name_;
  const std::string version_;
  std::unique_ptr<grpc::Server> server_;
};

CsiPlugin::CsiPlugin(const std::string& root_dir, const std::string& name,
                     const std::string& version)
    : service_(std::make_unique<Service>(
          absl::StrCat(root_dir, "/plugins_registry/", name, "-reg.sock"), name, version)) {}

CsiPlugin::~CsiPlugin() = default;

std::string CsiPlugin::verdict() const { return service_->verdict.Get(); }

}  // namespace mooring::e2e
