#include "kubelet/cli/status_view.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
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

std::string Line(const std::string& text) { return base::Printable(text) + "\n"; }

// Draws the certificate's lifetime, with "#" for the part that has passed and "R" at the rotation.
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

absl::Time ClusterNow(const StatusView& view) { return view.now + view.status.clock_skew; }

// Says what is wrong with a Ready node, judged by results alone, since a failure may have no wait
// yet. Returns nothing if all is well.
std::string FailedOutcome(const StatusView& view) {
  const AgentStatus& status = view.status;
  if (!status.last_heartbeat) return "there has been no heartbeat yet";
  // A heartbeat in the future was made before the clock was set back, so its age is unknown.
  if (absl::AbsDuration(view.now - *status.last_heartbeat) > view.lease_duration) {
    return "the last heartbeat is older than the Lease's duration";
  }
  const auto expired = [&](const std::optional<CertificateInfo>& certificate) {
    return certificate && certificate->not_after <= ClusterNow(view);
  };
  if (expired(status.client_certificate)) return "the client certificate has expired";
  if (expired(status.serving_certificate)) return "the serving certificate has expired";
  if (status.port != 0 && !status.serving_certificate) return "there is no serving certificate";
  return "";
}

std::string Headline(const StatusView& view) {
  if (view.agent != AgentState::kResponding) {
    return absl::StrCat("the agent is not ",
                        view.agent == AgentState::kNotRunning ? "running" : "responding",
                        "; this is what its files show");
  }
  if (Healthy(view)) return "healthy";
  if (!view.status.ready) return "not Ready";
  const std::string outcome = FailedOutcome(view);
  return absl::StrCat("Ready, but not healthy", outcome.empty() ? "" : ": ", outcome);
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

// JSON's own escapes leave out characters such as U+009B, which a terminal obeys.
void MakePrintable(json::value& value) {
  if (json::string* text = value.if_string()) {
    *text = base::Printable({text->data(), text->size()});
  } else if (json::array* items = value.if_array()) {
    for (json::value& item : *items) MakePrintable(item);
  } else if (json::object* members = value.if_object()) {
    for (json::key_value_pair& member : *members) MakePrintable(member.value());
  }
}

}  // namespace

bool Healthy(const StatusView& view) {
  return view.agent == AgentState::kResponding && view.status.ready && view.status.waits.empty() &&
         FailedOutcome(view).empty();
}

std::string FormatCertificate(const CertificateInfo& certificate, absl::Time cluster_now) {
  std::string text = Line("  " + certificate.common_name);
  std::vector<std::string> names = certificate.dns_names;
  names.insert(names.end(), certificate.ip_addresses.begin(), certificate.ip_addresses.end());
  if (!names.empty()) text += Line("  SANs: " + absl::StrJoin(names, ", "));
  text += Line(absl::StrCat(
      "  ", LifetimeBar(certificate, cluster_now),
      certificate.next_rotation
          ? absl::StrCat(" rotation due ", Relative(certificate.next_rotation, cluster_now), ",")
          : "",
      cluster_now < certificate.not_after ? " expires " : " EXPIRED ",
      Relative(certificate.not_after, cluster_now), " (", base::Rfc3339(certificate.not_after),
      ")"));
  return text + Line("  " + (certificate.path.empty() ? "not on disk yet" : certificate.path));
}

std::string PrintableJson(absl::string_view json) {
  // Printable's escapes for these would not be JSON. A tab or a return can only be white space.
  const std::string text =
      absl::StrReplaceAll(json, {{"\x7f", "\\u007f"}, {"\t", " "}, {"\r", ""}});
  std::string shown;
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    absl::StrAppend(&shown, base::Printable(line), "\n");
  }
  return shown;
}

std::string FormatClockSkew(absl::Duration skew) {
  if (skew == absl::ZeroDuration()) return "";
  return absl::StrCat("This machine's clock is ", absl::FormatDuration(absl::AbsDuration(skew)),
                      skew < absl::ZeroDuration() ? " ahead of" : " behind",
                      " the API server's (check timedatectl).\n"
                      "Certificates are shown by the API server's clock.\n");
}

std::string FormatText(const StatusView& view) {
  const AgentStatus& status = view.status;
  const bool live = view.agent == AgentState::kResponding;
  std::string text = Line(absl::StrCat(
      "Node ", status.node_name.empty() ? "(unknown)" : status.node_name, ": ", Headline(view)));
  if (live) {
    text += "\n" + Line("API server   " +
                        (status.api_endpoint.empty() ? "none yet" : status.api_endpoint));
    text += Line("Secure port  " + (status.port == 0 ? "off" : absl::StrCat(status.port)));
    text += Line("Heartbeat    " + Relative(status.last_heartbeat, view.now));
    text += Line("Last report  " + Relative(status.last_report, view.now));
  }
  if (status.clock_skew != absl::ZeroDuration()) text += "\n" + FormatClockSkew(status.clock_skew);
  if (!status.conditions.empty()) text += "\nConditions\n";
  for (const Condition& condition : status.conditions) {
    text += Line(absl::StrFormat("  %-24s %-7s %s", condition.type, condition.status,
                                 condition.message.empty() ? condition.reason : condition.message));
  }
  for (const auto& [title, certificate] : {std::pair("Client", &status.client_certificate),
                                           std::pair("Serving", &status.serving_certificate)}) {
    absl::StrAppend(&text, "\n", title, " certificate\n",
                    *certificate ? FormatCertificate(**certificate, ClusterNow(view)) : "  none\n");
  }
  for (const Wait& wait : status.waits) {
    text += "\n" + Line(absl::StrCat("Waiting: ", wait.reason,
                                     live ? ", since " + Relative(wait.since, view.now) : ""));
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
  json::value object = json::object{{"running", view.agent != AgentState::kNotRunning},
                                    {"responding", view.agent == AgentState::kResponding},
                                    {"healthy", Healthy(view)},
                                    {"nodeName", status.node_name},
                                    {"apiEndpoint", status.api_endpoint},
                                    {"port", status.port},
                                    {"ready", status.ready},
                                    {"lastHeartbeat", ToJson(status.last_heartbeat)},
                                    {"lastReport", ToJson(status.last_report)},
                                    {"clockSkewSeconds", absl::ToInt64Seconds(status.clock_skew)},
                                    {"conditions", conditions},
                                    {"clientCertificate", ToJson(status.client_certificate)},
                                    {"servingCertificate", ToJson(status.serving_certificate)},
                                    {"waits", waits}};
  MakePrintable(object);
  return json::serialize(object) + "\n";
}

}  // namespace mooring::cli
