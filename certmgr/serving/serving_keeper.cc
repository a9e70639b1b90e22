#include "certmgr/serving/serving_keeper.h"

#include <utility>

#include "base/util/try.h"
#include "certmgr/rotation/ca_tracker.h"
#include "certmgr/rotation/load_best.h"
#include "certmgr/rotation/rotator.h"
#include "certmgr/serving/local_keepers.h"
#include "certmgr/serving/serving_names.h"

namespace mooring::certmgr {
namespace {

// Has the cluster issue a certificate for exactly the Node's addresses.
class IssuedServingKeeper final : public Keeper {
 public:
  IssuedServingKeeper(base::Env& env, kube::Client& client, kube::NodeInformer& informer,
                      const ServingConfig& config)
      : requester_{&client, config.kubeconfig},
        slot_(env),
        rotator_(env, slot_,
                 {.purpose = ServingPurpose(),
                  .directory = config.cert_dir,
                  .part = std::string(kServingPart)}),
        names_(env, informer, config.wait_for_cloud_provider, [this] { UpdateGoal(); }),
        cas_(env, slot_, client, base::JoinPath(config.cert_dir, "mooring-server-cas"),
             [this] { UpdateGoal(); }),
        loading_(LoadBestPair(env, rotator_, NodeNames(config.node_name).common_name,
                              {config.tls_cert_file, config.tls_private_key_file})) {}

  const CertificateSlot& slot() const override { return slot_; }

  absl::Status Rotate() override {
    rotator_.RotateNow();
    return absl::OkStatus();
  }

 private:
  void UpdateGoal() {
    rotator_.SetGoal({.names = names_.names(),
                      .requester = requester_,
                      .obstacle = names_.obstacle(),
                      .exact_names = true,
                      .ca_changed = cas_.ca_changed()});
  }

  const Requester requester_;
  CertificateSlot slot_;
  Rotator rotator_;
  ServingNames names_;
  CaTracker cas_;
  base::Handle loading_;
};

}  // namespace

absl::Status CheckServingFiles(base::Files& files, const ServingConfig& config) {
  if (config.tls_cert_file.empty()) return absl::OkStatus();
  const absl::Status status =
      ReadPair(files, config.tls_cert_file, config.tls_private_key_file).status();
  return status.ok() ? status : base::Within("tlsCertFile and tlsPrivateKeyFile", status);
}

std::unique_ptr<Keeper> StartServingKeeper(base::Env& env, kube::Client& client,
                                           kube::NodeInformer& informer, ServingConfig config) {
  if (config.server_tls_bootstrap)
    return std::make_unique<IssuedServingKeeper>(env, client, informer, config);
  if (!config.tls_cert_file.empty()) return StartOperatorKeeper(env, config);
  return StartSelfSignedKeeper(env, informer, std::move(config));
}

}  // namespace mooring::certmgr
