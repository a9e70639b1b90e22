#include "kubelet/csi/registration.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/env/wait_reasons.h"

namespace mooring::kubelet {
namespace {

constexpr absl::Duration kTimeout = absl::Seconds(5);
constexpr absl::Duration kOverdue = absl::Seconds(15);
// This is the kubelet's timeout. It is long because a driver may have to ask its cloud.
constexpr absl::Duration kDriverTimeout = absl::Minutes(2);
// A socket's file appears a moment before its server listens.
constexpr absl::Duration kListenGrace = absl::Seconds(1);

bool IsVersionOne(absl::string_view version) {
  return absl::StartsWith(absl::StripPrefix(absl::StripAsciiWhitespace(version), "v"), "1.");
}

}  // namespace

Registration::Registration(base::Env& env, base::RealLoop& loop, std::string socket,
                           Callbacks callbacks)
    : env_(env),
      loop_(loop),
      path_(std::move(socket)),
      callbacks_(std::move(callbacks)),
      socket_(loop, path_),
      start_(env.loop.Mono()),
      watchdog_(env, "csi-plugin " + path_,
                {.reason = base::Reason("CsiPluginNotRegistered"),
                 .message = "plugin " + path_ + " has not finished registering",
                 .remedy = "check the driver's log, or if the driver is gone: rm " + path_}) {
  watchdog_.Expect(kOverdue);
  GetInfo();
}

void Registration::GetInfo() {
  step_ =
      socket_.Call<csi::PluginInfo>("/pluginregistration.Registration/GetInfo", csi::InfoRequest(),
                                    kTimeout, [this](const auto& info) { OnInfo(info); });
}

void Registration::OnInfo(const absl::StatusOr<csi::PluginInfo>& info) {
  if (!info.ok()) {
    if (env_.loop.Mono() - start_ >= kListenGrace) Fail(info.status());
    return Retry();
  }
  if (info->type() != "CSIPlugin") {
    env_.log.Info("Ignoring a plugin that is not a CSI driver",
                  {{"socket", path_}, {"type", info->type()}});
    callbacks_.failed();
    return Notify(absl::UnimplementedError("this node takes only plugins of type CSIPlugin"), true);
  }
  const auto conclude = [this](const absl::Status& result) {
    if (!result.ok()) Fail(result);
    Notify(result, result.ok());
  };
  const auto& versions = info->supported_versions();
  if (std::none_of(versions.begin(), versions.end(), IsVersionOne)) {
    return conclude(absl::InvalidArgumentError(absl::StrCat(
        "it supports CSI versions [", absl::StrJoin(versions, ", "), "], and none is 1.x")));
  }
  GrpcSocket driver = info->endpoint().empty() ? socket_ : GrpcSocket(loop_, info->endpoint());
  step_ = driver.Call<csi::NodeGetInfoResponse>(
      "/csi.v1.Node/NodeGetInfo", csi::NodeGetInfoRequest(), kDriverTimeout,
      [this, conclude, name = info->name()](const absl::StatusOr<csi::NodeGetInfoResponse>& node) {
        conclude(node.ok() ? Publish(name, *node) : node.status());
      });
}

absl::Status Registration::Publish(const std::string& name, const csi::NodeGetInfoResponse& node) {
  const auto& segments = node.accessible_topology().segments();
  return callbacks_.publish(
      {.name = name,
       .node_id = node.node_id(),
       .topology = {segments.begin(), segments.end()},
       .max_volumes = static_cast<int>(
           std::clamp<int64_t>(node.max_volumes_per_node(), 0, std::numeric_limits<int>::max()))});
}

void Registration::Notify(const absl::Status& result, bool final) {
  csi::RegistrationStatus request;
  request.set_plugin_registered(result.ok());
  request.set_error(std::string(result.message()));
  step_ = socket_.Call<csi::RegistrationStatusResponse>(
      "/pluginregistration.Registration/NotifyRegistrationStatus", request, kTimeout,
      [this, final](const auto& reply) {
        if (final && reply.ok()) return watchdog_.Satisfy();
        if (final) watchdog_.NoteError(reply.status());
        Retry();
      });
}

void Registration::Fail(const absl::Status& status) {
  watchdog_.Fail(status);
  callbacks_.failed();
}

void Registration::Retry() {
  step_ = env_.loop.After(backoff_.Next(env_.loop), [this] { GetInfo(); });
}

}  // namespace mooring::kubelet
