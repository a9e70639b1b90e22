#include "kubelet/control/messages.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/util/text.h"

namespace mooring::kubelet::control {
namespace {

int64_t ToSeconds(std::optional<absl::Time> time) { return time ? absl::ToUnixSeconds(*time) : 0; }

std::optional<absl::Time> FromSeconds(int64_t seconds) {
  return seconds == 0 ? std::nullopt : std::optional(absl::FromUnixSeconds(seconds));
}

}  // namespace

v1::Certificate ToMessage(const CertificateInfo& info) {
  v1::Certificate message;
  message.set_common_name(base::Printable(info.common_name));
  for (const std::string& name : info.dns_names) message.add_dns_names(base::Printable(name));
  message.mutable_ip_addresses()->Add(info.ip_addresses.begin(), info.ip_addresses.end());
  message.set_not_before(ToSeconds(info.not_before));
  message.set_not_after(ToSeconds(info.not_after));
  message.set_next_rotation(ToSeconds(info.next_rotation));
  message.set_chain_pem(info.chain_pem);
  message.set_path(base::Printable(info.path));
  return message;
}

v1::Status ToMessage(const AgentStatus& status) {
  v1::Status message;
  message.set_node_name(base::Printable(status.node_name));
  message.set_api_endpoint(base::Printable(status.api_endpoint));
  message.set_port(status.port);
  message.set_ready(status.ready);
  for (const Condition& condition : status.conditions) {
    v1::Condition& entry = *message.add_conditions();
    entry.set_type(base::Printable(condition.type));
    entry.set_status(condition.status);
    entry.set_reason(base::Printable(condition.reason));
    entry.set_message(base::Printable(condition.message));
  }
  message.set_last_heartbeat(ToSeconds(status.last_heartbeat));
  message.set_last_report(ToSeconds(status.last_report));
  if (status.client_certificate)
    *message.mutable_client_certificate() = ToMessage(*status.client_certificate);
  if (status.serving_certificate)
    *message.mutable_serving_certificate() = ToMessage(*status.serving_certificate);
  for (const Wait& wait : status.waits) {
    v1::Wait& entry = *message.add_waits();
    entry.set_reason(wait.reason);
    entry.set_message(wait.message);
    entry.set_remedy(wait.remedy);
    entry.set_since(ToSeconds(wait.since));
  }
  message.set_clock_skew_seconds(absl::ToInt64Seconds(status.clock_skew));
  return message;
}

Condition FromMessage(const v1::Condition& message) {
  return {message.type(), message.status(), message.reason(), message.message()};
}

Facts FromMessage(const v1::ReportRequest& report) {
  const auto list = [](const auto& items) {
    return std::vector<std::string>(items.begin(), items.end());
  };
  const v1::SystemInfo& system = report.system();
  Facts facts{
      .capacity = {report.capacity().begin(), report.capacity().end()},
      .labels = {report.labels().begin(), report.labels().end()},
      .annotations = {report.annotations().begin(), report.annotations().end()},
      .not_ready = list(report.not_ready()),
      .pending = report.pending(),
      .system = {system.machine_id(), system.system_uuid(), system.boot_id(),
                 system.kernel_version(), system.os_image(), system.container_runtime_version(),
                 system.operating_system(), system.architecture(), system.swap_bytes()}};
  for (const v1::Condition& condition : report.conditions()) {
    facts.conditions.push_back(FromMessage(condition));
  }
  if (report.has_addresses()) facts.addresses.emplace();
  for (const auto& address : report.addresses().items()) {
    facts.addresses->push_back({address.type(), address.address()});
  }
  if (report.has_images()) facts.images.emplace();
  for (const auto& image : report.images().items()) {
    facts.images->push_back({list(image.names()), image.size_bytes()});
  }
  if (report.has_runtime_handlers()) facts.runtime_handlers.emplace();
  for (const auto& handler : report.runtime_handlers().items()) {
    facts.runtime_handlers->push_back(
        {handler.name(), handler.recursive_read_only_mounts(), handler.user_namespaces()});
  }
  if (report.has_volumes_in_use()) facts.volumes_in_use = list(report.volumes_in_use().items());
  if (report.has_declared_features())
    facts.declared_features = list(report.declared_features().items());
  if (report.has_supplemental_groups_policy()) {
    facts.supplemental_groups_policy = report.supplemental_groups_policy();
  }
  return facts;
}

CertificateInfo FromMessage(const v1::Certificate& message) {
  return {.common_name = message.common_name(),
          .dns_names = {message.dns_names().begin(), message.dns_names().end()},
          .ip_addresses = {message.ip_addresses().begin(), message.ip_addresses().end()},
          .not_before = absl::FromUnixSeconds(message.not_before()),
          .not_after = absl::FromUnixSeconds(message.not_after()),
          .next_rotation = FromSeconds(message.next_rotation()),
          .chain_pem = message.chain_pem(),
          .path = message.path()};
}

AgentStatus FromMessage(const v1::Status& message) {
  AgentStatus status{.node_name = message.node_name(),
                     .api_endpoint = message.api_endpoint(),
                     .port = message.port(),
                     .ready = message.ready(),
                     .last_heartbeat = FromSeconds(message.last_heartbeat()),
                     .last_report = FromSeconds(message.last_report()),
                     .clock_skew = absl::Seconds(message.clock_skew_seconds())};
  for (const v1::Condition& condition : message.conditions())
    status.conditions.push_back(FromMessage(condition));
  if (message.has_client_certificate())
    status.client_certificate = FromMessage(message.client_certificate());
  if (message.has_serving_certificate())
    status.serving_certificate = FromMessage(message.serving_certificate());
  for (const v1::Wait& wait : message.waits()) {
    status.waits.push_back(
        {wait.reason(), wait.message(), wait.remedy(), absl::FromUnixSeconds(wait.since())});
  }
  return status;
}

}  // namespace mooring::kubelet::control
