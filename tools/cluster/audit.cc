#include "tools/cluster/audit.h"

#include <algorithm>
#include <fstream>

namespace mooring::cluster {
namespace {

AuditEvent ToEvent(const Json& raw) {
  const Json object = raw["objectRef"];
  AuditEvent event{.user = raw["user"]["username"].str(),
                   .verb = raw["verb"].str(),
                   .resource = object["resource"].str(),
                   .name = object["name"].str(),
                   .code = static_cast<int>(raw["responseStatus"]["code"].integer()),
                   .raw = raw};
  if (object["subresource"]) event.resource += "/" + object["subresource"].str();
  absl::ParseTime(absl::RFC3339_full, raw["requestReceivedTimestamp"].str(), &event.time, nullptr);
  absl::ParseTime(absl::RFC3339_full, raw["stageTimestamp"].str(), &event.answered, nullptr);
  return event;
}

bool Matches(const AuditQuery& query, const AuditEvent& event) {
  const auto fits = [](const std::string& wanted, const std::string& found) {
    return wanted.empty() || wanted == found;
  };
  const std::string& verb = event.verb;
  const bool writes = verb == "create" || verb == "update" || verb == "patch" || verb == "delete";
  return event.time >= query.since && fits(query.user, event.user) &&
         (query.verb == "write" ? writes : fits(query.verb, verb)) &&
         fits(query.resource, event.resource) && fits(query.name, event.name);
}

}  // namespace

std::vector<AuditEvent> AuditLog::Find(const AuditQuery& query) {
  const base::MutexLock lock(mutex_);
  ReadNewEvents();
  std::vector<AuditEvent> found;
  for (const AuditEvent& event : events_) {
    if (Matches(query, event)) found.push_back(event);
  }
  std::ranges::sort(found, {}, &AuditEvent::time);
  return found;
}

void AuditLog::ReadNewEvents() {
  std::ifstream file(path_);
  file.seekg(static_cast<std::streamoff>(offset_));
  // A line that runs into the end of the file is still being written.
  for (std::string line; std::getline(file, line) && !file.eof();) {
    offset_ += line.size() + 1;
    const Json raw = Json::Parse(line);
    if (ids_.insert(raw["auditID"].str()).second) events_.push_back(ToEvent(raw));
  }
}

}  // namespace mooring::cluster
