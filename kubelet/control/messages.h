#pragma once

#include "mooring/status.h"
#include "proto/control.pb.h"

// Converts between the public status types and the control API's messages. Text is made printable
// on its way out, since a client refuses a whole message if one string in it is not UTF-8.
namespace mooring::kubelet::control {

namespace v1 = ::mooring::control::v1;

v1::Certificate ToMessage(const CertificateInfo& info);
v1::Status ToMessage(const AgentStatus& status);

Condition FromMessage(const v1::Condition& message);
Facts FromMessage(const v1::ReportRequest& report);
CertificateInfo FromMessage(const v1::Certificate& message);
AgentStatus FromMessage(const v1::Status& message);

}  // namespace mooring::kubelet::control
