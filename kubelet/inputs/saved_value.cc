// The files in which inputs are saved. docs/pod-inputs.md describes them.

#include <map>
#include <string>

#include "absl/strings/escaping.h"
#include "base/util/json.h"
#include "boost/json/serialize.hpp"
#include "kubelet/inputs/input.h"

namespace mooring::kubelet::inputs {
namespace {

namespace json = boost::json;
using base::Json;
using Map = std::map<std::string, std::string>;

constexpr int kVersion = 1;

json::object ToBase64(const Map& map) {
  json::object object;
  for (const auto& [key, value] : map) object[key] = absl::Base64Escape(value);
  return object;
}

bool FromBase64(const Json& file, const char* pointer, Map& map) {
  const Json* object = base::ObjectAt(file, pointer);
  if (object == nullptr) return false;
  for (const auto& member : object->get_object()) {
    if (!member.value().is_string() ||
        !absl::Base64Unescape(base::TextAt(member.value(), ""), &map[std::string(member.key())])) {
      return false;
    }
  }
  return true;
}

json::array ToJson(const Services& services) {
  json::array list;
  for (const Service& service : services) {
    json::array ports;
    for (const Service::Port& port : service.ports) {
      ports.push_back(
          json::object{{"name", port.name}, {"protocol", port.protocol}, {"port", port.port}});
    }
    list.push_back(json::object{
        {"name", service.name}, {"clusterIP", service.cluster_ip}, {"ports", std::move(ports)}});
  }
  return list;
}

Services ToServices(const Json& file) {
  Services services;
  for (const Json& saved : base::ArrayAt(file, "/services")) {
    Service& service = services.emplace_back(
        Service{base::TextAt(saved, "/name"), base::TextAt(saved, "/clusterIP")});
    for (const Json& port : base::ArrayAt(saved, "/ports")) {
      service.ports.push_back({base::TextAt(port, "/name"), base::TextAt(port, "/protocol"),
                               static_cast<int>(base::IntegerAt(port, "/port", 0))});
    }
  }
  return services;
}

std::optional<Value> ToValue(const Json& file) {
  const std::string type = base::TextAt(file, "/type");
  if (type == "absent") return Value();
  if (type == "services") return ToServices(file);
  if (type == "token") {
    return Token{base::TextAt(file, "/token"),
                 absl::FromUnixSeconds(base::IntegerAt(file, "/refresh", 0))};
  }
  if (Data data; type == "data" && FromBase64(file, "/data", data.data) &&
                 FromBase64(file, "/binaryData", data.binary_data)) {
    return data;
  }
  if (NodeFacts node; type == "node" && FromBase64(file, "/allocatable", node.allocatable)) {
    for (const Json& ip : base::ArrayAt(file, "/ips")) node.ips.push_back(base::TextAt(ip, ""));
    return node;
  }
  return std::nullopt;
}

}  // namespace

std::string FormatValue(const std::string& key, const Value& value) {
  json::object file{{"version", kVersion}, {"key", key}, {"type", "absent"}};
  if (const auto* data = std::get_if<Data>(&value)) {
    file["type"] = "data";
    file["data"] = ToBase64(data->data);
    file["binaryData"] = ToBase64(data->binary_data);
  } else if (const auto* services = std::get_if<Services>(&value)) {
    file["type"] = "services";
    file["services"] = ToJson(*services);
  } else if (const auto* token = std::get_if<Token>(&value)) {
    file["type"] = "token";
    file["token"] = token->text;
    file["refresh"] = absl::ToUnixSeconds(token->refresh);
  } else if (const auto* node = std::get_if<NodeFacts>(&value)) {
    file["type"] = "node";
    file["ips"] = json::array(node->ips.begin(), node->ips.end());
    file["allocatable"] = ToBase64(node->allocatable);
  }
  return json::serialize(file) + "\n";
}

std::optional<std::pair<std::string, Value>> ParseValue(const std::string& text) {
  const Json file = base::ParseJson(text);
  if (base::IntegerAt(file, "/version", 0) != kVersion) return std::nullopt;
  std::optional<Value> value = ToValue(file);
  if (!value) return std::nullopt;
  return std::pair(base::TextAt(file, "/key"), *std::move(value));
}

}  // namespace mooring::kubelet::inputs
