// The part of PodReader that resolves fieldRef and resourceFieldRef.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/net/ip.h"
#include "base/util/text.h"
#include "kube/api/quantity.h"
#include "kubelet/inputs/pod_reader.h"

namespace mooring::kubelet::inputs {
namespace {

// The members of an object that are text or whole numbers. A quantity may be either.
std::map<std::string, std::string> MapAt(const Json& value, const std::string& pointer) {
  std::map<std::string, std::string> map;
  const Json* object = ObjectAt(value, pointer.c_str());
  if (object == nullptr) return map;
  for (const auto& member : object->get_object()) {
    const Json& item = member.value();
    if (item.is_string()) map[std::string(member.key())] = std::string(item.get_string());
    if (item.is_int64()) map[std::string(member.key())] = absl::StrCat(item.get_int64());
  }
  return map;
}

// Controls, spaces other than ASCII's, formatting characters and private use.
bool IsInvisible(uint32_t code) {
  constexpr std::pair<uint32_t, uint32_t> kRanges[] = {
      {0x80, 0xa0},     {0xad, 0xad},     {0x1680, 0x1680}, {0x2000, 0x200f}, {0x2028, 0x202f},
      {0x205f, 0x206f}, {0x3000, 0x3000}, {0xe000, 0xf8ff}, {0xfeff, 0xfeff}};
  return std::ranges::any_of(
      kRanges, [&](const auto& range) { return code >= range.first && code <= range.second; });
}

// Quotes as Go's %q does. The JSON parser has checked that the text is UTF-8.
std::string GoQuoted(absl::string_view text) {
  constexpr absl::string_view kSpecial = "\a\b\f\n\r\t\v\\\"";
  constexpr absl::string_view kLetters = "abfnrtv\\\"";
  std::string quoted = "\"";
  while (!text.empty()) {
    const auto lead = static_cast<uint8_t>(text.front());
    const size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 1;
    const absl::string_view bytes = text.substr(0, size);
    uint32_t code = size == 1 ? lead : lead & (0x7fU >> size);
    for (const char byte : bytes.substr(1)) code = code << 6 | (byte & 0x3f);
    if (const size_t index = kSpecial.find(text.front()); index != absl::string_view::npos) {
      absl::StrAppend(&quoted, "\\", kLetters.substr(index, 1));
    } else if (code < ' ' || code == 0x7f) {
      absl::StrAppendFormat(&quoted, "\\x%02x", code);
    } else if (IsInvisible(code)) {
      absl::StrAppendFormat(&quoted, "\\u%04x", code);
    } else {
      absl::StrAppend(&quoted, bytes);
    }
    text.remove_prefix(bytes.size());
  }
  return quoted + "\"";
}

std::string FormatMap(const std::map<std::string, std::string>& map) {
  return absl::StrJoin(map, "\n", [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.first, "=", GoQuoted(entry.second));
  });
}

bool IsV4(const std::string& ip) { return !absl::StrContains(ip, ':'); }

// CPU is counted in thousandths, and everything else in whole units.
absl::StatusOr<absl::int128> Amount(const std::string& text, bool cpu) {
  if (text.empty()) return absl::int128(0);
  const absl::StatusOr<kube::Quantity> quantity = kube::Quantity::Parse(text);
  if (!quantity.ok()) return quantity.status();
  if (quantity->is_negative()) return absl::InvalidArgumentError(text + " is a negative quantity");
  if (!cpu) return absl::int128(quantity->units());
  if (quantity->is_whole()) return absl::int128(quantity->units()) * 1000;
  // The canonical form of a fraction is a number of thousandths, followed by a suffix.
  absl::int128 thousandths = 0;
  for (const char digit : quantity->ToString()) {
    if (digit < '0' || digit > '9') break;
    thousandths = thousandths * 10 + (digit - '0');
  }
  return thousandths;
}

}  // namespace

std::vector<std::string> PodReader::HostIps() {
  std::vector<std::string> ips = ValueOrNote(sources_.GetNode()).ips;
  if (ips.empty()) Note(absl::UnavailableError("the Node has no InternalIP or ExternalIP"));
  return ips;
}

// Returns the first address of each family, with the node's primary family first.
std::vector<std::string> PodReader::PodIps() {
  std::vector<std::string> given = pod_ips_;
  if (given.empty()) {
    if (BoolAt(json_, "/spec/hostNetwork")) return HostIps();
    given.push_back(base::TextAt(json_, "/status/podIP"));
    for (const Json& entry : ArrayAt(json_, "/status/podIPs")) {
      given.push_back(base::TextAt(entry, "/ip"));
    }
  }
  std::vector<std::string> ips;
  for (const std::string& text : given) {
    const std::optional<base::IpAddress> ip = base::IpAddress::Parse(text);
    if (ip && (ips.empty() || (ips.size() == 1 && IsV4(ips[0]) != ip->is_v4()))) {
      ips.push_back(ip->ToString());
    }
  }
  if (ips.size() == 2) {
    const std::vector<std::string> host = ValueOrNote(sources_.GetNode()).ips;
    if (IsV4(ips[0]) != (host.empty() || IsV4(host[0]))) std::swap(ips[0], ips[1]);
  }
  return ips;
}

std::string PodReader::Field(const Json& selector) {
  const std::string path = base::TextAt(selector, "/fieldPath");
  const auto first = [](const std::vector<std::string>& ips) { return ips.empty() ? "" : ips[0]; };
  if (path == "metadata.name") return pod_.name;
  if (path == "metadata.namespace") return pod_.namespace_name;
  if (path == "metadata.uid") return pod_.uid;
  if (path == "spec.nodeName" || path == "spec.host") return base::TextAt(json_, "/spec/nodeName");
  if (path == "spec.serviceAccountName") return base::TextAt(json_, "/spec/serviceAccountName");
  if (path == "status.hostIP") return first(HostIps());
  if (path == "status.hostIPs") return absl::StrJoin(HostIps(), ",");
  if (path == "status.podIP") return first(PodIps());
  if (path == "status.podIPs") return absl::StrJoin(PodIps(), ",");
  for (const std::string map : {"labels", "annotations"}) {
    absl::string_view rest = path;
    if (!absl::ConsumePrefix(&rest, "metadata." + map)) continue;
    if (rest.empty()) return FormatMap(MapAt(json_, "/metadata/" + map));
    if (absl::ConsumePrefix(&rest, "['") && absl::ConsumeSuffix(&rest, "']")) {
      return MapAt(json_, "/metadata/" + map)[std::string(rest)];
    }
  }
  Note(absl::InvalidArgumentError("the downward API has no field " + base::Quoted(path)));
  return "";
}

// A container with no limit may use what the whole pod may, or else all that the node offers.
std::string PodReader::DefaultLimit(const std::string& resource) {
  const std::string of_pod = MapAt(json_, "/spec/resources/limits")[resource];
  if (ValueOrNote(Amount(of_pod, resource == "cpu")) != 0) return of_pod;
  return ValueOrNote(sources_.GetNode()).allocatable[resource];
}

std::string PodReader::Resource(const Json& selector, const Json* container) {
  const std::string path = base::TextAt(selector, "/resource");
  const std::pair<std::string, std::string> parts = absl::StrSplit(path, absl::MaxSplits('.', 1));
  const auto& [list, resource] = parts;
  const bool cpu = resource == "cpu";
  const bool has_default = cpu || resource == "memory" || resource == "ephemeral-storage";
  if ((list != "limits" && list != "requests") ||
      (!has_default && !absl::StartsWith(resource, "hugepages-"))) {
    Note(absl::InvalidArgumentError("the downward API has no resource " + base::Quoted(path)));
    return "";
  }
  const std::string name = base::TextAt(selector, "/containerName");
  if (!name.empty() || container == nullptr) container = FindContainer(name);
  if (container == nullptr) return "";

  absl::int128 amount = ValueOrNote(Amount(MapAt(*container, "/resources/" + list)[resource], cpu));
  if (amount == 0 && list == "limits" && has_default) {
    amount = ValueOrNote(Amount(DefaultLimit(resource), cpu));
  }
  absl::int128 divisor = ValueOrNote(Amount(MapAt(selector, "")["divisor"], cpu));
  if (divisor == 0) divisor = cpu ? 1000 : 1;
  return absl::StrCat(static_cast<int64_t>(std::min<absl::int128>(
      (amount + divisor - 1) / divisor, std::numeric_limits<int64_t>::max())));
}

}  // namespace mooring::kubelet::inputs
