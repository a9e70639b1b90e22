#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "mooring/status.h"

// Formats what `mooring status` and `mooring rotate` print. The output is safe on a terminal,
// whatever text the status holds.
namespace mooring::cli {

enum class AgentState { kNotRunning, kNotResponding, kResponding };

struct StatusView {
  // What the agent said, or what its files show if it did not answer.
  AgentStatus status;
  AgentState agent = AgentState::kNotRunning;
  // A heartbeat is stale once it is older than this.
  absl::Duration lease_duration = absl::Seconds(40);
  absl::Time now;  // By this machine's clock.
};

// Whether the agent answers, is Ready, has a recent heartbeat and valid certificates, and waits for
// nothing.
bool Healthy(const StatusView& view);

std::string FormatText(const StatusView& view);
std::string FormatJson(const StatusView& view);

// One certificate as FormatText shows it. `cluster_now` is the time on the API server.
std::string FormatCertificate(const CertificateInfo& certificate, absl::Time cluster_now);

// Valid JSON with the same meaning, in which no character can drive a terminal.
std::string PrintableJson(absl::string_view json);

// A sentence about AgentStatus::clock_skew, or nothing if that is zero.
std::string FormatClockSkew(absl::Duration skew);

}  // namespace mooring::cli
