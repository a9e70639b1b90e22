#pragma once

#include <functional>

#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "kube/client/client.h"
#include "kubelet/inputs/rules.h"
#include "kubelet/pods/node_facts.h"

// The kinds of thing that pods need from the cluster: how each is fetched, and how it is saved.
namespace mooring::kubelet::inputs {

struct Token {
  std::string text;
  absl::Time refresh;  // By the API server's clock.
  bool operator==(const Token&) const = default;
};

// The first alternative stands for a ConfigMap or Secret that does not exist.
using Value = std::variant<std::monostate, Data, Services, Token, NodeFacts>;

// These convert a value to and from the content of its file. The second fails on a damaged file.
std::string FormatValue(const std::string& key, const Value& value);
std::optional<std::pair<std::string, Value>> ParseValue(const std::string& text);

// How a fetcher reports. Neither callback may destroy the fetcher.
struct FetchCallbacks {
  std::function<void(Value)> value;
  // Gets an error when the value is no longer current, and OK when it is again.
  std::function<void(const absl::Status&)> health;
};

// Each of these keeps one value current for as long as its handle lives. Used on the loop.
base::Handle WatchData(base::Env& env, kube::Client& client, bool secret,
                       const std::string& namespace_name, const std::string& name,
                       FetchCallbacks callbacks);
// An empty `name` stands for all the namespace's Services.
base::Handle WatchServices(base::Env& env, kube::Client& client, const std::string& namespace_name,
                           const std::string& name, FetchCallbacks callbacks);
base::Handle WatchNode(base::Env& env, NodeFactsSource& node, FetchCallbacks callbacks);
// A `saved` token is reported at once if it is not due yet.
base::Handle RefreshToken(base::Env& env, kube::Client& client, const Pod& pod,
                          const TokenSpec& spec, std::optional<Token> saved,
                          FetchCallbacks callbacks);

}  // namespace mooring::kubelet::inputs
