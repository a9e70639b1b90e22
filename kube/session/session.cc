#include "kube/session/session.h"

#include <future>
#include <utility>

#include "base/env/file_follower.h"
#include "base/env/watchdog.h"
#include "base/thread/no_throw.h"
#include "base/util/try.h"
#include "kube/session/find_kubeconfig.h"
#include "kube/transport/real_transport.h"

namespace mooring::kube {
namespace {

using Loaded = std::pair<Kubeconfig, Credential>;

absl::StatusOr<Loaded> Load(const std::string& path) {
  const std::shared_ptr<base::Files> files = base::RealFiles();
  MOORING_ASSIGN(Kubeconfig config, FindKubeconfig(*files, path));
  MOORING_ASSIGN(Credential credential, LoadCredential(*files, config.user));
  return Loaded(std::move(config), std::move(credential));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> Session::Open(const std::string& kubeconfig,
                                                       const base::Logger& log,
                                                       std::shared_ptr<base::Files> files,
                                                       base::KeyStoreConfig key_store) {
  return base::NoThrow([&]() -> absl::StatusOr<std::unique_ptr<Session>> {
    MOORING_ASSIGN(const Loaded loaded, Load(kubeconfig));
    MOORING_ASSIGN(std::unique_ptr<base::RealLoop> loop, base::RealLoop::Start({.log = log}));
    std::unique_ptr<Session> session(new Session(std::move(loop)));
    session->cluster_ = loaded.first.cluster;
    session->loop_->Run([&] {
      session->env_ = std::make_unique<base::Env>(*session->loop_, std::move(files),
                                                  base::RandomKeys(), log, std::move(key_store));
      session->transport_ = NewRealTransport(*session->loop_);
      session->client_ = Client::Create(*session->env_, *session->transport_, "api-server");
      session->Use(kubeconfig, loaded.first, loaded.second);
    });
    return session;
  });
}

Session::~Session() {
  loop_->Run([this] {
    while (!work_.empty()) work_.pop_back();
    follower_.Reset();
    reload_.Reset();
    other_clients_.clear();
    client_.reset();
    transport_.reset();
    env_.reset();
  });
}

void Session::Use(const std::string& path, const Kubeconfig& config, Credential credential) {
  latest_cluster_ = config.cluster;
  client_->SetCluster(config.cluster);
  for (const auto& other : other_clients_) other->SetCluster(config.cluster);
  client_->SetCredential(std::move(credential));
  std::vector<std::string> paths = KubeconfigFiles(path);
  paths.insert(paths.end(), {config.user.certificate_file, config.user.key_file});
  std::erase(paths, "");
  if (paths == followed_) return;
  followed_ = paths;
  if (paths.empty()) return follower_.Reset();
  follower_ = base::FollowFiles(*env_, std::move(paths), [this, path](const auto&) {
    reload_ = base::Compute(
        *env_, base::FileOperation("reading", followed_.front()), [path] { return Load(path); },
        [this, path](const absl::StatusOr<Loaded>& loaded) {
          if (loaded.ok()) return Use(path, loaded->first, loaded->second);
          env_->log.Warning("Keeping the last good credential", {{"err", loaded.status()}});
        });
  });
}

Client& Session::AddClient(std::string part) {
  Client& client =
      *other_clients_.emplace_back(Client::Create(*env_, *transport_, std::move(part)));
  client.SetCluster(latest_cluster_);
  return client;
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
