// The fetchers of input.h. The Node authorizer lets a node read a ConfigMap or Secret only by its
// name, and only while a pod that is bound to the node refers to it.

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/event/waker.h"
#include "base/util/json.h"
#include "boost/json/serialize.hpp"
#include "kube/client/retry.h"
#include "kube/informer/informer.h"
#include "kubelet/inputs/input.h"

namespace mooring::kubelet::inputs {
namespace {

namespace json = boost::json;
using base::Json;
using JsonInformer = kube::Informer<kube::JsonObject>;

// As the kubelet does, this replaces a token at 80% of its life or after a day.
constexpr double kTokenLifeToUse = 0.8;
constexpr absl::Duration kLongestTokenUse = absl::Hours(24);
constexpr absl::Duration kShortestTokenUse = absl::Seconds(10);

std::map<std::string, std::string> ToMap(const Json& object, const char* pointer, bool base64) {
  std::map<std::string, std::string> map;
  const Json* members = base::ObjectAt(object, pointer);
  if (members == nullptr) return map;
  for (const auto& member : members->get_object()) {
    std::string& value = map[std::string(member.key())];
    value = base::TextAt(member.value(), "");
    if (base64) absl::Base64Unescape(std::exchange(value, {}), &value);
  }
  return map;
}

Service ToService(const Json& object) {
  Service service{base::TextAt(object, "/metadata/name"), base::TextAt(object, "/spec/clusterIP")};
  for (const Json& port : base::ArrayAt(object, "/spec/ports")) {
    service.ports.push_back({base::TextAt(port, "/name"), base::TextAt(port, "/protocol"),
                             static_cast<int>(base::IntegerAt(port, "/port", 0))});
  }
  return service;
}

// Keeps what `convert` makes of each object, and has `combine` make one value of them all.
template <typename Item>
class Collection {
 public:
  using Items = std::map<std::string, Item>;

  Collection(base::Env& env, kube::Client& client, absl::string_view kind, std::string path,
             const std::string& name, std::function<Item(const Json&)> convert,
             std::function<Value(const Items&)> combine, FetchCallbacks callbacks)
      : path_(std::move(path)),
        report_(env.loop,
                [this, combine = std::move(combine), value = std::move(callbacks.value)] {
                  if (informer_.synced()) value(combine(items_));
                }),
        informer_(env, client,
                  {.resource = {"v1", kind, path_},
                   .field_selector = name.empty() ? "" : "metadata.name=" + name,
                   .show_wait = false},
                  {.changed =
                       [this, convert = std::move(convert)](const std::string& key,
                                                            const kube::JsonObject& object) {
                         items_[key] = convert(base::ParseJson(object.text));
                         report_.Soon();
                       },
                   .deleted =
                       [this](const std::string& key, const auto* /*last*/) {
                         items_.erase(key);
                         report_.Soon();
                       },
                   .listed = [this] { report_.Soon(); },
                   .health = std::move(callbacks.health)}) {}

 private:
  const std::string path_;
  Items items_;
  base::Waker report_;
  JsonInformer informer_;
};

class TokenRefresher {
 public:
  TokenRefresher(base::Env& env, kube::Client& client, const Pod& pod, const TokenSpec& spec,
                 std::optional<Token> saved, FetchCallbacks callbacks)
      : env_(env),
        client_(client),
        callbacks_(std::move(callbacks)),
        request_(MakeRequest(pod, spec)),
        saved_(std::move(saved)),
        waker_(env.loop, [this] { Reconcile(); }),
        retry_(env.loop, client, waker_),
        clock_changed_(env.cluster_clock.Subscribe([this] { waker_.Soon(); })) {
    waker_.Soon();
  }

 private:
  static kube::Request MakeRequest(const Pod& pod, const TokenSpec& spec) {
    json::object wanted{
        {"expirationSeconds", spec.expiration_seconds},
        {"boundObjectRef",
         json::object{
             {"kind", "Pod"}, {"apiVersion", "v1"}, {"name", pod.name}, {"uid", pod.uid}}}};
    if (!spec.audience.empty()) wanted["audiences"] = json::array(1, json::value(spec.audience));
    return {.method = "POST",
            .target = absl::StrCat("/api/v1/namespaces/", pod.namespace_name, "/serviceaccounts/",
                                   spec.service_account, "/token"),
            .body = json::serialize(json::object{{"kind", "TokenRequest"},
                                                 {"apiVersion", "authentication.k8s.io/v1"},
                                                 {"spec", std::move(wanted)}}),
            .content_type = std::string(kube::kJson),
            .accept = std::string(kube::kJson)};
  }

  void Reconcile() {
    const absl::Time now = env_.cluster_clock.Now();
    if (const std::optional<Token> saved = std::exchange(saved_, {});
        saved && now < saved->refresh) {
      Use(*saved);
    }
    if (now < refresh_ && env_.loop.Mono() < monotonic_refresh_) {
      waker_.At(refresh_ - env_.cluster_clock.skew());
      return waker_.At(monotonic_refresh_);
    }
    if (call_ || !retry_.Due()) return;
    call_ = client_.Call(request_, [this](const auto& reply) { OnReply(reply); });
  }

  void OnReply(const absl::StatusOr<std::string>& reply) {
    call_.Reset();
    const Json answer = base::ParseJson(reply.value_or(""));
    const std::string token = base::TextAt(answer, "/status/token");
    absl::Time expiry;
    if (token.empty() ||
        !absl::ParseTime(absl::RFC3339_full, base::TextAt(answer, "/status/expirationTimestamp"),
                         &expiry, nullptr)) {
      retry_.Failed();
      return callbacks_.health(reply.ok() ? absl::DataLossError("the reply has no token")
                                          : reply.status());
    }
    retry_.Succeeded();
    const absl::Time now = env_.cluster_clock.Now();
    const absl::Duration use =
        std::clamp((expiry - now) * kTokenLifeToUse, kShortestTokenUse, kLongestTokenUse);
    Use({token, now + use - base::RandomBetween(env_.loop, {}, use / 100)});
    waker_.Soon();
  }

  void Use(const Token& token) {
    refresh_ = token.refresh;
    // This still comes if the wall clock is set back.
    monotonic_refresh_ =
        env_.loop.Mono() + std::min(refresh_ - env_.cluster_clock.Now(), kLongestTokenUse);
    callbacks_.health(absl::OkStatus());
    callbacks_.value(token);
  }

  base::Env& env_;
  kube::Client& client_;
  const FetchCallbacks callbacks_;
  const kube::Request request_;
  std::optional<Token> saved_;
  absl::Time refresh_ = absl::InfinitePast();
  base::MonoTime monotonic_refresh_;
  base::Waker waker_;
  kube::Retry retry_;
  base::Handle clock_changed_;
  base::Handle call_;
};

}  // namespace

base::Handle WatchData(base::Env& env, kube::Client& client, bool secret,
                       const std::string& namespace_name, const std::string& name,
                       FetchCallbacks callbacks) {
  return base::Handle::Own(std::make_unique<Collection<Data>>(
      env, client, secret ? "Secret" : "ConfigMap",
      absl::StrCat("/api/v1/namespaces/", namespace_name, secret ? "/secrets" : "/configmaps"),
      name,
      [secret](const Json& object) {
        return Data{ToMap(object, "/data", /*base64=*/secret), ToMap(object, "/binaryData", true)};
      },
      [](const auto& items) { return items.empty() ? Value() : items.begin()->second; },
      std::move(callbacks)));
}

base::Handle WatchServices(base::Env& env, kube::Client& client, const std::string& namespace_name,
                           const std::string& name, FetchCallbacks callbacks) {
  return base::Handle::Own(std::make_unique<Collection<Service>>(
      env, client, "Service", absl::StrCat("/api/v1/namespaces/", namespace_name, "/services"),
      name, ToService,
      [](const auto& items) {
        Services services;
        for (const auto& [key, service] : items) services.push_back(service);
        return services;
      },
      std::move(callbacks)));
}

base::Handle WatchNode(base::Env& env, NodeFactsSource& node, FetchCallbacks callbacks) {
  const auto report = [&node, value = std::move(callbacks.value)] {
    if (const std::optional<NodeFacts>& facts = node.Read()) value(*facts);
  };
  auto work = std::make_unique<std::vector<base::Handle>>();
  work->push_back(env.loop.After(absl::ZeroDuration(), report));
  work->push_back(node.Subscribe(report));
  return base::Handle::Own(std::move(work));
}

base::Handle RefreshToken(base::Env& env, kube::Client& client, const Pod& pod,
                          const TokenSpec& spec, std::optional<Token> saved,
                          FetchCallbacks callbacks) {
  return base::Handle::Own(std::make_unique<TokenRefresher>(
      env, client, pod, spec, std::move(saved), std::move(callbacks)));
}

}  // namespace mooring::kubelet::inputs
