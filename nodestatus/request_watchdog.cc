#include "nodestatus/request_watchdog.h"

#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"

namespace mooring::nodestatus {
namespace {

constexpr absl::Duration kFailingLimit = absl::Seconds(20);
constexpr absl::Duration kSilentLimit = absl::Seconds(30);

}  // namespace

absl::Duration TransferAllowance(size_t bytes) {
  // The link carries 2 kB/s, and a write of the Node brings it twice: in the reply and by the
  // watch. The rest is a margin for other traffic.
  return absl::Microseconds(1500) * static_cast<int64_t>(bytes);
}

RequestWatchdog::RequestWatchdog(base::Env& env, const kube::Client& client, std::string part,
                                 std::function<Wait()> overdue)
    : loop_(env.loop), client_(client), watchdog_(env, std::move(part), std::move(overdue)) {}

void RequestWatchdog::Expect(size_t object_bytes) {
  if (!due_since_) due_since_ = loop_.Mono();
  watchdog_.Expect(client_.AllowForLink(kSilentLimit, /*requests=*/2) +
                   TransferAllowance(object_bytes));
}

void RequestWatchdog::Satisfy() {
  due_since_.reset();
  watchdog_.Satisfy();
}

void RequestWatchdog::NoteError(const absl::Status& error) {
  if (!due_since_) return;
  // After a 404 or a 409, reading the object again usually resolves the matter.
  const int http_status = kube::HttpStatus(error);
  const bool refused = http_status != 0 && http_status != 404 && http_status != 409;
  if (refused || loop_.Mono() - *due_since_ >= kFailingLimit) return watchdog_.Fail(error);
  watchdog_.NoteError(error);
}

std::string RequestRemedy(const std::string& node_name, const std::string& access) {
  return absl::StrCat(
      "look for an admission webhook or policy that refuses or delays the request (kubectl get "
      "validatingwebhookconfigurations,mutatingwebhookconfigurations,validatingadmissionpolicies), "
      "and check the node's permission (kubectl auth can-i ",
      access, " --as=system:node:", node_name, " --as-group=system:nodes)");
}

}  // namespace mooring::nodestatus
