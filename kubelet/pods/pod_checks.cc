#include "kubelet/pods/pod_checks.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/net/ip.h"
#include "base/util/json.h"
#include "base/util/text.h"
#include "base/util/try.h"
#include "kube/api/quantity.h"

namespace mooring::kubelet {
namespace {

using base::Json;

constexpr size_t kMaxReasonBytes = 128;
constexpr size_t kMaxEventMessageBytes = size_t{16} << 10;

struct Type {
  absl::string_view name;
  // Each field is NAME or NAME:TYPE, and is text if it has no type. A ! marks a field that is
  // required, and that must differ between the items of a list. [T is a list of T, and A|B a
  // choice.
  absl::string_view fields;
};

constexpr Type kTypes[] = {
    {"PodStatus",
     "observedGeneration:int64 phase:Pending|Running|Succeeded|Failed|Unknown "
     "conditions:[Condition message reason nominatedNodeName hostIP:ip hostIPs:[Ip podIP:ip "
     "podIPs:[Ip startTime:time initContainerStatuses:[Container containerStatuses:[Container "
     "ephemeralContainerStatuses:[Container qosClass:Guaranteed|Burstable|BestEffort resize "
     "resourceClaimStatuses:[ClaimStatus extendedResourceClaimStatus:ExtendedClaimStatus "
     "allocatedResources:quantities resources:Resources "
     "nodeAllocatableResourceClaimStatuses:[NodeClaimStatus"},
    {"Condition",
     "!type status:True|False|Unknown observedGeneration:int64 lastProbeTime:time "
     "lastTransitionTime:time reason message"},
    {"Ip", "!ip:ip"},
    {"Container",
     "!name state:State lastState:State ready:bool restartCount:int32 image imageID containerID "
     "started:bool allocatedResources:quantities resources:Resources volumeMounts:[Mount user:User "
     "allocatedResourcesStatus:[ResourceStatus stopSignal"},
    {"State", "waiting:Waiting running:Running terminated:Terminated"},
    {"Waiting", "reason message"},
    {"Running", "startedAt:time"},
    {"Terminated",
     "exitCode:int32 signal:int32 reason message startedAt:time finishedAt:time containerID"},
    {"Resources", "limits:quantities requests:quantities claims:[Claim"},
    {"Claim", "name request"},
    {"Mount", "name mountPath readOnly:bool recursiveReadOnly volumeStatus:VolumeStatus"},
    {"VolumeStatus", "image:ImageVolume"},
    {"ImageVolume", "imageRef"},
    {"User", "linux:LinuxUser"},
    {"LinuxUser", "uid:int64 gid:int64 supplementalGroups:[int64"},
    {"ResourceStatus", "name resources:[ResourceHealth"},
    {"ResourceHealth", "resourceID health message"},
    {"ClaimStatus", "name resourceClaimName"},
    {"ExtendedClaimStatus", "requestMappings:[RequestMapping resourceClaimName"},
    {"RequestMapping", "containerName resourceName requestName"},
    {"NodeClaimStatus", "resourceClaimName containers:[text resources:quantities"},
};

struct Field {
  absl::string_view name;
  absl::string_view type;
  bool is_key = false;
};

// Returns nothing for a type that is not an object.
std::vector<Field> FieldsOf(absl::string_view type) {
  std::vector<Field> fields;
  const Type* found = std::ranges::find(kTypes, type, &Type::name);
  if (found == std::end(kTypes)) return fields;
  for (absl::string_view word : absl::StrSplit(found->fields, ' ')) {
    const bool is_key = absl::ConsumePrefix(&word, "!");
    const size_t colon = word.find(':');
    fields.push_back({word.substr(0, colon),
                      colon == absl::string_view::npos ? "text" : word.substr(colon + 1), is_key});
  }
  return fields;
}

absl::Status Bad(const std::string& path, absl::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat(path, " ", why));
}

std::string Shown(absl::string_view text) { return base::Quoted(base::Truncated(text, 64)); }

absl::Status Check(const Json& value, absl::string_view type, const std::string& path);

absl::Status CheckText(const std::string& text, absl::string_view type, const std::string& path) {
  if (type == "time") {
    absl::Time time;
    const bool valid = absl::ParseTime(absl::RFC3339_full, text, &time, nullptr) &&
                       text.size() > 10 && text[10] == 'T' && text.back() != 'z';
    if (!valid) return Bad(path, "is not a time such as 2030-01-02T15:04:05Z: " + Shown(text));
  } else if (type == "ip") {
    if (!text.empty() && !base::IpAddress::Parse(text)) {
      return Bad(path, "is not an IP address: " + Shown(text));
    }
  } else if (type != "text" && !text.empty()) {
    const std::vector<absl::string_view> choices = absl::StrSplit(type, '|');
    if (!absl::c_linear_search(choices, text)) {
      return Bad(path, absl::StrCat("is ", Shown(text), ", and must be one of ",
                                    absl::StrJoin(choices, ", ")));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckList(const Json& value, absl::string_view item_type, const std::string& path) {
  if (!value.is_array()) return Bad(path, "must be a list");
  const std::vector<Field> fields = FieldsOf(item_type);
  const auto key = std::ranges::find(fields, true, &Field::is_key);
  std::set<std::string> keys;
  size_t index = 0;
  for (const Json& item : value.get_array()) {
    const std::string at = absl::StrCat(path, "[", index++, "]");
    MOORING_TRY(Check(item, item_type, at));
    if (key == fields.end()) continue;
    const std::string text = base::TextAt(item, absl::StrCat("/", key->name).c_str());
    if (text.empty()) return Bad(at, absl::StrCat("has no ", key->name));
    if (!keys.insert(text).second) return Bad(at, "repeats " + Shown(text));
  }
  return absl::OkStatus();
}

absl::Status CheckQuantities(const Json& value, const std::string& path) {
  if (!value.is_object()) return Bad(path, "must be an object");
  for (const auto& member : value.get_object()) {
    const Json& amount = member.value();
    if (amount.is_number() || kube::Quantity::Parse(base::TextAt(amount, "")).ok()) continue;
    return Bad(absl::StrCat(path, "[", Shown(std::string(member.key())), "]"), "is not a quantity");
  }
  return absl::OkStatus();
}

absl::Status CheckObject(const Json& value, absl::string_view type,
                         const std::vector<Field>& fields, const std::string& path) {
  if (!value.is_object()) return Bad(path, "must be an object");
  int present = 0;
  for (const auto& member : value.get_object()) {
    const std::string name(member.key());
    const auto field = std::ranges::find(fields, absl::string_view(name), &Field::name);
    if (field == fields.end()) {
      std::vector<absl::string_view> names;
      for (const Field& known : fields) names.push_back(known.name);
      return Bad(path, absl::StrCat("has no field ", Shown(name), "; its fields are ",
                                    absl::StrJoin(names, ", ")));
    }
    if (member.value().is_null()) continue;
    ++present;
    MOORING_TRY(Check(member.value(), field->type, absl::StrCat(path, ".", name)));
  }
  if (type == "State" && present > 1) {
    return Bad(path, "may have only one of waiting, running and terminated");
  }
  if (type == "Condition" && base::TextAt(value, "/status").empty()) {
    return Bad(path, "has no status");
  }
  return absl::OkStatus();
}

absl::Status Check(const Json& value, absl::string_view type, const std::string& path) {
  if (absl::ConsumePrefix(&type, "[")) return CheckList(value, type, path);
  if (type == "quantities") return CheckQuantities(value, path);
  if (type == "bool")
    return value.is_bool() ? absl::OkStatus() : Bad(path, "must be true or false");
  if (type == "int32" || type == "int64") {
    const bool fits =
        value.is_int64() &&
        (type == "int64" || (value.get_int64() >= INT32_MIN && value.get_int64() <= INT32_MAX));
    return fits ? absl::OkStatus() : Bad(path, absl::StrCat("must be an ", type));
  }
  if (const std::vector<Field> fields = FieldsOf(type); !fields.empty()) {
    return CheckObject(value, type, fields, path);
  }
  if (!value.is_string()) return Bad(path, "must be a string");
  return CheckText(std::string(value.get_string()), type, path);
}

}  // namespace

bool IsObjectName(absl::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '-' || c == '.';
  };
  return !name.empty() && name.size() <= 253 && absl::ascii_isalnum(name.front()) &&
         absl::c_all_of(name, allowed);
}

absl::Status CheckPodIdentity(const Pod& pod) {
  if (!IsObjectName(pod.namespace_name)) {
    return Bad("the pod's namespace", "is not valid: " + Shown(pod.namespace_name));
  }
  if (!IsObjectName(pod.name)) return Bad("the pod's name", "is not valid: " + Shown(pod.name));
  if (!IsObjectName(pod.uid) || pod.uid.size() > 128) {
    return Bad("the pod's UID", "is not valid: " + Shown(pod.uid));
  }
  return absl::OkStatus();
}

absl::Status CheckPodStatus(absl::string_view status_json) {
  if (status_json.size() > kMaxPodStatusBytes) {
    return Bad("status", absl::StrCat("is larger than ", kMaxPodStatusBytes >> 10, " KiB"));
  }
  boost::json::error_code error;
  const Json status = base::ParseJson(status_json, error);
  if (error) return Bad("status", "is not JSON: " + error.message());
  return Check(status, "PodStatus", "status");
}

absl::Status CheckPodEvent(const PodEvent& event) {
  if (event.reason.empty() || event.reason.size() > kMaxReasonBytes ||
      !base::IsVisibleAscii(event.reason)) {
    return Bad("an Event's reason",
               absl::StrCat("must be one word of at most ", kMaxReasonBytes, " ASCII characters"));
  }
  if (event.message.size() > kMaxEventMessageBytes) {
    return Bad("an Event's message",
               absl::StrCat("is longer than ", kMaxEventMessageBytes >> 10, " KiB"));
  }
  if (!event.container.empty() && !IsObjectName(event.container)) {
    return Bad("an Event's container", "is not valid: " + Shown(event.container));
  }
  return absl::OkStatus();
}

}  // namespace mooring::kubelet
