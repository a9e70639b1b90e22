#include "kubelet/cli/status_view.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/util/text.h"
#include "boost/json/serialize.hpp"
#include "boost/json/value.hpp"

namespace mooring::cli {
namespace {

namespace json = boost::json;

std::string Span(absl::Duration span) {
  if (span >= absl::Hours(48)) return absl::StrCat(span / absl::Hours(24), "d");
  if (span >= absl::Hours(2)) return absl::StrCat(span / absl::Hours(1), "h");
  if (span >= absl::Minutes(2)) return absl::StrCat(span / absl::Minutes(1), "m");
  return absl::StrCat(span / absl::Seconds(1), "s");
}

std::string Relative(std::optional<absl::Time> time, absl::Time now) {
  if (!time) return "never";
  return *time > now ? "in " + Span(*time - now) : Span(now - *time) + " ago";
}

// Messages may come from the cluster, and must not drive the terminal.
std::string Line(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return text + "\n";
}

// "#" is the life that is spent, and "R" the next rotation.
std::string LifetimeBar(const CertificateInfo& certificate, absl::Time now) {
  constexpr int kWidth = 30;
  const absl::Duration life =
      std::max(certificate.not_after - certificate.not_before, absl::Seconds(1));
  const auto cell = [&](absl::Time time) {
    return static_cast<int>(
        std::clamp(absl::FDivDuration(time - certificate.not_before, life), 0.0, 1.0) * kWidth);
  };
  std::string bar(cell(now), '#');
  bar.resize(kWidth, '-');
  if (certificate.next_rotation) bar[std::min(cell(*certificate.next_rotation), kWidth - 1)] = 'R';
  return "[" + bar + "]";
}

std::string Headline(const StatusView& view) {
  if (!view.running) return "the agent is not running; this is what its files say";
  if (Healthy(view)) return "healthy";
  return view.status.ready ? "Ready, but not healthy" : "not Ready";
}

json::value ToJson(std::optional<absl::Time> time) {
  return time ? json::value(base::Rfc3339(*time)) : json::value();
}

json::value ToJson(const std::optional<CertificateInfo>& certificate) {
  if (!certificate) return nullptr;
  const auto list = [](const std::vector<std::string>& items) {
    return json::array(items.begin(), items.end());
  };
  return json::object{{"commonName", certificate->common_name},
                      {"dnsNames", list(certificate->dns_names)},
                      {"ipAddresses", list(certificate->ip_addresses)},
                      {"notBefore", base::Rfc3339(certificate->not_before)},
                      {"notAfter", base::Rfc3339(certificate->not_after)},
                      {"nextRotation", ToJson(certificate->next_rotation)},
                      {"path", certificate->path}};
}

}  // namespace

bool Healthy(const StatusView& view) {
  return view.running && view.status.ready && view.status.last_heartbeat &&
         view.status.waits.empty();
}

std::string FormatCertificate(const CertificateInfo& certificate, absl::Time now) {
  std::string text = Line("  " + certificate.common_name);
  std::vector<std::string> names = certificate.dns_names;
  names.insert(names.end(), certificate.ip_addresses.begin(), certificate.ip_addresses.end());
  if (!names.empty()) text += Line("  SANs: " + absl::StrJoin(names, ", "));
  text += Line(absl::StrCat(
      "  ", LifetimeBar(certificate, now),
      certificate.next_rotation
          ? absl::StrCat(" rotation due ", Relative(certificate.next_rotation, now), ",")
          : "",
      now < certificate.not_after ? " expires " : " EXPIRED ", Relative(certificate.not_after, now),
      " (", base::Rfc3339(certificate.not_after), ")"));
  return text + Line("  " + (certificate.path.empty() ? "not on disk yet" : certificate.path));
}

std::string FormatText(const StatusView& view) {
  const AgentStatus& status = view.status;
  std::string text = Line(absl::StrCat(
      "Node ", status.node_name.empty() ? "(unknown)" : status.node_name, ": ", Headline(view)));
  if (view.running) {
    text += "\n" + Line("API server   " +
                        (status.api_endpoint.empty() ? "none yet" : status.api_endpoint));
    text += Line("Secure port  " + (status.port == 0 ? "off" : absl::StrCat(status.port)));
    text += Line("Heartbeat    " + Relative(status.last_heartbeat, view.now));
    text += Line("Last report  " + Relative(status.last_report, view.now));
  }
  if (!status.conditions.empty()) text += "\nConditions\n";
  for (const Condition& condition : status.conditions) {
    text += Line(absl::StrFormat("  %-24s %-7s %s", condition.type, condition.status,
                                 condition.message.empty() ? condition.reason : condition.message));
  }
  for (const auto& [title, certificate] : {std::pair("Client", &status.client_certificate),
                                           std::pair("Serving", &status.serving_certificate)}) {
    absl::StrAppend(&text, "\n", title, " certificate\n",
                    *certificate ? FormatCertificate(**certificate, view.now) : "  none\n");
  }
  for (const Wait& wait : status.waits) {
    text +=
        "\n" + Line(absl::StrCat("Waiting: ", wait.reason,
                                 view.running ? ", since " + Relative(wait.since, view.now) : ""));
    text += Line("  " + wait.message) + Line("  To end it: " + wait.remedy);
  }
  return text;
}

std::string FormatJson(const StatusView& view) {
  const AgentStatus& status = view.status;
  json::array conditions;
  for (const Condition& condition : status.conditions) {
    conditions.push_back(json::object{{"type", condition.type},
                                      {"status", condition.status},
                                      {"reason", condition.reason},
                                      {"message", condition.message}});
  }
  json::array waits;
  for (const Wait& wait : status.waits) {
    waits.push_back(json::object{{"reason", wait.reason},
                                 {"message", wait.message},
                                 {"remedy", wait.remedy},
                                 {"since", base::Rfc3339(wait.since)}});
  }
  return json::serialize(json::object{{"running", view.running},
                                      {"healthy", Healthy(view)},
                                      {"nodeName", status.node_name},
                                      {"apiEndpoint", status.api_endpoint},
                                      {"port", status.port},
                                      {"ready", status.ready},
                                      {"lastHeartbeat", ToJson(status.last_heartbeat)},
                                      {"lastReport", ToJson(status.last_report)},
                                      {"conditions", conditions},
                                      {"clientCertificate", ToJson(status.client_certificate)},
                                      {"servingCertificate", ToJson(status.serving_certificate)},
                                      {"waits", waits}}) +
         "\n";
}

}  // namespace mooring::cli
