// A container's environment, command and arguments.

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/net/ip.h"
#include "base/util/text.h"
#include "kubelet/inputs/pod_reader.h"

namespace mooring::kubelet::inputs {
namespace {

using Variables = std::map<std::string, std::string>;

std::string VariableName(const std::string& name) {
  return absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{"-", "_"}}));
}

void AddServiceVariables(const Service& service, Variables& variables) {
  const std::string prefix = VariableName(service.name);
  variables[prefix + "_SERVICE_HOST"] = service.cluster_ip;
  for (const Service::Port& port : service.ports) {
    const std::string number = absl::StrCat(port.port);
    const std::string protocol =
        port.protocol.empty() ? "tcp" : absl::AsciiStrToLower(port.protocol);
    const std::string url = protocol + "://" + base::JoinHostPort(service.cluster_ip, port.port);
    if (&port == &service.ports.front()) {
      variables[prefix + "_SERVICE_PORT"] = number;
      variables[prefix + "_PORT"] = url;
    }
    if (!port.name.empty()) variables[prefix + "_SERVICE_PORT_" + VariableName(port.name)] = number;
    const std::string link = absl::StrCat(prefix, "_PORT_", number, "_", VariableName(protocol));
    variables[link] = url;
    variables[link + "_PROTO"] = protocol;
    variables[link + "_PORT"] = number;
    variables[link + "_ADDR"] = service.cluster_ip;
  }
}

// Every pod learns of default/kubernetes, unless a Service of its own namespace has that name.
Variables ServiceVariables(PodReader& reader) {
  std::map<std::string, Service> visible;
  const auto add = [&](const std::string& namespace_name, const std::string& name) {
    for (const Service& service :
         reader.ValueOrNote(reader.sources().ListServices(namespace_name, name))) {
      if (service.cluster_ip.empty() || service.cluster_ip == "None") continue;
      visible[service.name] = service;
    }
  };
  const bool links = BoolAt(reader.json(), "/spec/enableServiceLinks", true);
  if (!links || reader.pod().namespace_name != "default") add("default", "kubernetes");
  if (links) add(reader.pod().namespace_name, "");
  Variables variables;
  for (const auto& [name, service] : visible) AddServiceVariables(service, variables);
  return variables;
}

class ContainerBuilder {
 public:
  ContainerBuilder(PodReader& reader, const Json& container)
      : reader_(reader), container_(container), variables_(ServiceVariables(reader)) {}

  // Each step overrides the ones before it, and sees only what they have defined.
  ResolvedContainer Build() && {
    for (const Json& source : ArrayAt(container_, "/envFrom")) {
      AddAll(source, DataKind::kConfigMap, "/configMapRef");
      AddAll(source, DataKind::kSecret, "/secretRef");
    }
    for (const Json& variable : ArrayAt(container_, "/env")) {
      const std::string name = base::TextAt(variable, "/name");
      if (const std::optional<std::string> value = ValueOf(name, variable)) Set(name, *value);
    }
    ResolvedContainer resolved{.command = ExpandAll("/command"), .args = ExpandAll("/args")};
    resolved.env = std::move(variables_);
    for (const auto& [name, value] : resolved.env) {
      if (!absl::StrContains(value, '\0')) continue;
      reader_.Note(absl::FailedPreconditionError(absl::StrCat(
          "variable ", base::Quoted(name), " has a NUL byte, which no environment can hold")));
    }
    return resolved;
  }

 private:
  // Returns whether the container is still within its limit.
  bool Count(size_t bytes) {
    if (bytes_ > kMaxContainerBytes) return false;
    bytes_ += bytes;
    if (bytes_ <= kMaxContainerBytes) return true;
    reader_.Note(absl::InvalidArgumentError(absl::StrCat(
        "the container's variables and arguments exceed ", kMaxContainerBytes >> 20, " MiB")));
    return false;
  }

  void Set(const std::string& name, const std::string& value) {
    if (Count(name.size() + value.size())) variables_[name] = value;
  }

  void AddAll(const Json& source, DataKind kind, const char* pointer) {
    const Json* reference = ObjectAt(source, pointer);
    if (reference == nullptr) return;
    const Data* object =
        reader_.FindData(kind, base::TextAt(*reference, "/name"), BoolAt(*reference, "/optional"));
    if (object == nullptr || !Count(0)) return;
    const std::string prefix = base::TextAt(source, "/prefix");
    for (const auto& [key, value] : object->data) Set(prefix + key, value);
  }

  // Returns nothing if the variable is to be left as it is.
  std::optional<std::string> ValueOf(const std::string& name, const Json& variable) {
    if (const std::string value = base::TextAt(variable, "/value"); !value.empty()) {
      return Expand(value);
    }
    const Json* from = ObjectAt(variable, "/valueFrom");
    if (from == nullptr) return "";
    if (const Json* field = ObjectAt(*from, "/fieldRef")) return reader_.Field(*field);
    if (const Json* resource = ObjectAt(*from, "/resourceFieldRef")) {
      return reader_.Resource(*resource, &container_);
    }
    if (const Json* key = ObjectAt(*from, "/configMapKeyRef")) {
      return KeyValue(DataKind::kConfigMap, *key);
    }
    if (const Json* key = ObjectAt(*from, "/secretKeyRef"))
      return KeyValue(DataKind::kSecret, *key);
    if (!BoolAt(*from, "/fileKeyRef/optional")) {
      reader_.Note(absl::UnimplementedError(absl::StrCat(
          "variable ", base::Quoted(name), " comes from ",
          ObjectAt(*from, "/fileKeyRef") != nullptr ? "a fileKeyRef" : "an unknown kind of source",
          ", which Mooring cannot read")));
    }
    return std::nullopt;
  }

  std::optional<std::string> KeyValue(DataKind kind, const Json& selector) {
    const std::string name = base::TextAt(selector, "/name");
    const std::string key = base::TextAt(selector, "/key");
    const bool optional = BoolAt(selector, "/optional");
    const Data* object = reader_.FindData(kind, name, optional);
    if (object == nullptr || !Count(0)) return std::nullopt;
    if (const auto found = object->data.find(key); found != object->data.end())
      return found->second;
    if (!optional) reader_.NoteMissingKey(kind, name, key);
    return std::nullopt;
  }

  // $$ becomes $, and $(NAME) the variable's value. All else stays, including an undefined $(NAME).
  std::string Expand(absl::string_view text) {
    std::string expanded;
    const size_t last_close = text.rfind(')');
    for (size_t at = 0; at < text.size() && bytes_ + expanded.size() <= kMaxContainerBytes;) {
      const absl::string_view two = text.substr(at, 2);
      if (two == "$(" && last_close != absl::string_view::npos && last_close > at) {
        const absl::string_view reference = text.substr(at, text.find(')', at) + 1 - at);
        const auto found = variables_.find(std::string(reference.substr(2, reference.size() - 3)));
        absl::StrAppend(&expanded, found == variables_.end() ? reference : found->second);
        at += reference.size();
      } else {
        expanded += text[at];
        at += two == "$$" ? 2 : 1;
      }
    }
    return expanded;
  }

  std::vector<std::string> ExpandAll(const char* pointer) {
    std::vector<std::string> words;
    for (const Json& word : ArrayAt(container_, pointer)) {
      words.push_back(Expand(base::TextAt(word, "")));
      if (!Count(words.back().size())) break;
    }
    return words;
  }

  PodReader& reader_;
  const Json& container_;
  Variables variables_;
  size_t bytes_ = 0;
};

}  // namespace

ResolvedContainer BuildContainer(PodReader& reader, const Json& container) {
  return ContainerBuilder(reader, container).Build();
}

}  // namespace mooring::kubelet::inputs
