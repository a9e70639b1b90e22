#include "kube/session/session.h"

#include <future>
#include <utility>

#include "base/env/file_follower.h"
#include "base/util/try.h"
#include "kube/transport/http2_transport.h"

namespace mooring::kube {
namespace {

using Access = std::pair<Kubeconfig, Credential>;

absl::StatusOr<Access> Load(const std::string& path) {
  const std::shared_ptr<base::Files> files = base::RealFiles();
  MOORING_ASSIGN(Kubeconfig config,
                 path.empty() ? InClusterKubeconfig(*files) : LoadKubeconfig(*files, path));
  MOORING_ASSIGN(Credential credential, LoadCredential(*files, config.user));
  return Access(std::move(config), std::move(credential));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> Session::Open(const std::string& kubeconfig,
                                                       const base::Logger& log) {
  MOORING_ASSIGN(const Access access, Load(kubeconfig));
  MOORING_ASSIGN(std::unique_ptr<base::RealLoop> loop, base::RealLoop::Start({.log = log}));
  std::unique_ptr<Session> session(new Session(std::move(loop)));
  session->cluster_ = access.first.cluster;
  session->loop_->Run([&] {
    session->env_ =
        std::make_unique<base::Env>(*session->loop_, base::RealFiles(), base::RandomKeys(), log);
    session->transport_ = NewHttp2Transport(*session->loop_);
    session->client_ = Client::Create(*session->env_, *session->transport_, "api-server");
    session->Use(kubeconfig, access.first, access.second);
  });
  return session;
}

Session::~Session() {
  loop_->Run([this] {
    while (!work_.empty()) work_.pop_back();
    follower_.Reset();
    reload_.Reset();
    client_.reset();
    transport_.reset();
    env_.reset();
  });
}

void Session::Use(const std::string& path, const Kubeconfig& config, Credential credential) {
  client_->SetCluster(config.cluster);
  client_->SetCredential(std::move(credential));
  std::vector<std::string> paths = {path, config.user.certificate_file, config.user.key_file};
  std::erase(paths, "");
  if (std::exchange(followed_, paths) == paths) return;
  follower_ = base::FollowFiles(*env_, std::move(paths), [this, path](const auto&) {
    reload_ = base::Compute(
        *loop_, [path] { return Load(path); },
        [this, path](const absl::StatusOr<Access>& access) {
          if (access.ok()) return Use(path, access->first, access->second);
          env_->log.Warning("Keeping the last good credential", {{"err", access.status()}});
        });
  });
}

void Session::Keep(const std::function<base::Handle()>& start) {
  loop_->Run([&] { work_.push_back(start()); });
}

absl::StatusOr<std::string> Session::Call(Request request) {
  std::promise<absl::StatusOr<std::string>> promise;
  base::Handle call;
  loop_->Run([&] {
    call = client_->Call(std::move(request), [&promise](absl::StatusOr<std::string> reply) {
      promise.set_value(std::move(reply));
    });
  });
  absl::StatusOr<std::string> reply = promise.get_future().get();
  loop_->Run([&] { call.Reset(); });
  return reply;
}

}  // namespace mooring::kube
