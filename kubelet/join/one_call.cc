#include "kubelet/join/one_call.h"

#include <future>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/env/env.h"
#include "base/env/wait_reasons.h"
#include "base/event/real_loop.h"
#include "base/util/try.h"
#include "kube/client/client.h"
#include "kube/transport/real_transport.h"

namespace mooring::kubelet {
namespace {

constexpr char kPart[] = "api-server";

// It is made and destroyed on the loop.
struct Caller {
  explicit Caller(base::RealLoop& loop)
      : env(loop, base::RealFiles(), base::RandomKeys(), base::Logger()),
        transport(kube::NewRealTransport(loop)),
        client(kube::Client::Create(env, *transport, kPart)) {}

  base::Env env;
  std::unique_ptr<kube::Transport> transport;
  std::unique_ptr<kube::Client> client;
  base::Handle call;
};

// The client reports every failure to connect as Unavailable, and gives the cause in its wait.
absl::Status WithCause(const absl::Status& failure, const Wait* wait) {
  if (wait != nullptr && wait->reason == base::Reason("ApiServerNotTrusted")) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the pinned CA does not vouch for the server: ", failure.message(),
        "; use an address that is in the server's certificate, and give every hash that kubeadm "
        "prints"));
  }
  if (wait != nullptr && wait->reason == base::Reason("ApiServerCertificateDates")) {
    return absl::FailedPreconditionError(absl::StrCat(failure.message(), "; ", wait->remedy));
  }
  return failure;
}

}  // namespace

absl::StatusOr<std::string> GetOnce(const kube::Cluster& cluster, const std::string& token,
                                    const std::string& path, absl::Duration timeout) {
  MOORING_ASSIGN(const std::unique_ptr<base::RealLoop> loop, base::RealLoop::Start());
  std::promise<absl::StatusOr<std::string>> promise;
  std::optional<Caller> caller;
  loop->Run([&] {
    caller.emplace(*loop);
    caller->client->SetCluster(cluster);
    caller->client->SetCredential({.token = token});
    caller->call =
        caller->client->Call({.target = path,
                              .accept = std::string(kube::kJson),
                              .timeout = timeout,
                              .fixed_timeout = true},
                             [&](absl::StatusOr<std::string> reply) {
                               if (!reply.ok())
                                 reply = WithCause(reply.status(), caller->env.waits.Find(kPart));
                               promise.set_value(std::move(reply));
                             });
  });
  absl::StatusOr<std::string> reply = promise.get_future().get();
  loop->Run([&] { caller.reset(); });
  return reply;
}

}  // namespace mooring::kubelet
