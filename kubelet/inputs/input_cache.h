#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/env/watchdog.h"
#include "base/event/handle.h"
#include "base/event/signal.h"
#include "base/event/waker.h"
#include "kube/client/client.h"
#include "kubelet/inputs/input.h"
#include "kubelet/inputs/rules.h"
#include "kubelet/pods/node_facts.h"
#include "kubelet/pods/record_store.h"

namespace mooring::kubelet::inputs {

// Holds one current copy of each ConfigMap, Secret, token and list of Services for as long as some
// Reader uses it. Through an outage it serves the last copy. Used on the loop.
class InputCache {
 public:
  // Where it saves values, under Wiring::directory.
  static constexpr char kPlainFolder[] = "pod-inputs";
  static constexpr char kSecretsFolder[] = "pod-secrets";

  // The references outlive the cache.
  struct Wiring {
    base::Env& env;
    kube::Client& client;
    NodeFactsSource& node;
    std::string directory;  // What may not be kept below it is removed.
    bool persist = false;
    bool persist_secrets = false;
  };

  explicit InputCache(Wiring wiring);
  InputCache(const InputCache&) = delete;
  InputCache& operator=(const InputCache&) = delete;

  // Removes the saved inputs that no Reader uses. Call it once every pod has a Reader.
  void DropUnused();

  // The Sources of one user of the rules. It must not outlive the cache.
  class Reader final : public Sources {
   public:
    // `changed` is called when something that the last pass has read may have changed. It must not
    // use the cache at once.
    Reader(InputCache& cache, std::function<void()> changed)
        : cache_(cache), changed_(std::move(changed)) {}

    // Runs `pass`, and then holds on to just the inputs that it has read.
    void Run(const std::function<void()>& pass);

    absl::StatusOr<const Data*> GetConfigMap(const std::string& namespace_name,
                                             const std::string& name) override;
    absl::StatusOr<const Data*> GetSecret(const std::string& namespace_name,
                                          const std::string& name) override;
    absl::StatusOr<Services> ListServices(const std::string& namespace_name,
                                          const std::string& name) override;
    absl::StatusOr<std::string> GetToken(const Pod& pod, const TokenSpec& spec) override;
    absl::StatusOr<NodeFacts> GetNode() override;

   private:
    absl::StatusOr<const Data*> GetData(bool secret, const std::string& namespace_name,
                                        const std::string& name);
    // Returns null if the input is of another type, which for Data means that it does not exist.
    template <typename T, typename Start>
    absl::StatusOr<const T*> Get(const std::string& key, Start start);

    InputCache& cache_;
    const std::function<void()> changed_;
    std::map<std::string, base::Handle> held_;  // By key.
  };

 private:
  // Starts fetching an input. It is given the saved value, if there is one.
  using Fetcher = std::function<base::Handle(const Value* saved, FetchCallbacks)>;
  struct Entry {
    Fetcher start;
    std::optional<Value> value;
    absl::Status error;
    std::optional<base::MonoTime> troubled_since;  // It is set while the value is not current.
    int readers = 0;
    base::Signal<> changed;
    base::Handle head_start;
    base::Handle fetching;
  };

  base::Handle Hold(const std::string& key, Fetcher start, std::function<void()> changed);
  void Release(const std::string& key);
  void Fetch(const std::string& key, Entry& entry);
  void OnValue(const std::string& key, Entry& entry, Value value);
  void OnHealth(const std::string& key, Entry& entry, const absl::Status& status);
  void UseSaved(const std::string& key, Entry& entry);
  void OnLoaded(RecordStore& store, const RecordStore::Contents& contents);
  // Returns null if that input may not be saved.
  RecordStore* StoreFor(const std::string& key);
  void SetTroubled(const std::string& key, Entry& entry, bool troubled);
  void ShowTrouble();

  const Wiring wiring_;
  std::map<std::string, Entry> entries_;
  std::map<std::string, Value> saved_;  // What the disk had, until it is used or replaced.
  std::set<std::pair<absl::Duration, std::string>> troubled_;  // By Entry::troubled_since.
  int loading_ = 0;                                            // How many stores are being read.
  const base::MonoTime started_ = wiring_.env.loop.Mono();
  bool drop_unused_ = false;
  std::optional<RecordStore> plain_store_;
  std::optional<RecordStore> secret_store_;
  base::Watchdog unavailable_;
  base::Waker show_trouble_;
};

}  // namespace mooring::kubelet::inputs
