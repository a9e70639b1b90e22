#include "certmgr/client/kubeconfig_writer.h"

#include <utility>

#include "base/env/watchdog.h"
#include "certmgr/client/credential_files.h"
#include "certmgr/store/store_writer.h"

namespace mooring::certmgr {
namespace {

constexpr absl::string_view kPart = "kubeconfig";
constexpr absl::Duration kRestoreDelay = absl::Seconds(2);
constexpr absl::Duration kRetry = absl::Seconds(5);

}  // namespace

KubeconfigWriter::KubeconfigWriter(base::Env& env, PairStore store, std::string path,
                                   std::function<void()> written)
    : env_(env),
      store_(std::move(store)),
      path_(std::move(path)),
      written_(std::move(written)),
      waker_(env.loop, [this] { Reconcile(); }) {}

void KubeconfigWriter::Write(kube::Cluster cluster) {
  wanted_ = Wanted{.cluster = std::move(cluster)};
  waker_.Soon();
}

void KubeconfigWriter::Restore(kube::Cluster cluster) {
  if (wanted_) return;
  wanted_ = Wanted{.cluster = std::move(cluster), .only_if_missing = true};
  waker_.After(kRestoreDelay);
}

void KubeconfigWriter::Reconcile() {
  if (work_ || !wanted_) return;
  work_ = base::Compute(
      env_, base::FileOperation("writing", path_),
      [store = store_, path = path_, wanted = *wanted_] {
        if (wanted.only_if_missing &&
            !absl::IsNotFound(ReadKubeconfig(store.files(), path).status()))
          return absl::OkStatus();
        return WriteKubeconfig(store.files(), path, wanted.cluster, store.current_path());
      },
      [this, wanted = *wanted_](const absl::Status& status) {
        if (status.ok()) {
          if (wanted_ == wanted) wanted_ = {};
          env_.waits.Clear(kPart);
          written_();
        } else {
          env_.waits.Set(kPart, NotStored(status, base::DirName(path_)));
        }
        waker_.After(status.ok() ? absl::ZeroDuration() : kRetry);
        work_.Reset();
      });
}

}  // namespace mooring::certmgr
