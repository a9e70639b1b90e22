#include "certmgr/serving/local_keepers.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/env/file_follower.h"
#include "base/env/wait_reasons.h"
#include "base/env/watchdog.h"
#include "base/event/waker.h"
#include "base/util/try.h"
#include "certmgr/csr/csr.h"
#include "certmgr/rotation/new_key.h"
#include "certmgr/rotation/schedule.h"
#include "certmgr/serving/self_signed.h"
#include "certmgr/serving/serving_names.h"
#include "certmgr/store/store_writer.h"

namespace mooring::certmgr {
namespace {

using Pair = std::shared_ptr<const base::KeyPair>;
using Key = std::shared_ptr<const base::Signer>;
// The content of the certificate's file, then that of the key's.
using Texts = std::vector<absl::StatusOr<std::string>>;

constexpr absl::string_view kStorePart = "serving-certificate-store";
constexpr absl::Duration kRetry = absl::Seconds(5);

absl::StatusOr<Pair> Load(const Texts& texts) {
  MOORING_TRY(texts[0].status());
  MOORING_TRY(texts[1].status());
  return base::LoadKeyPair(*texts[0], *texts[1]);
}

// Fills a slot from an operator's two files, and shows a wait while they are unfit to serve.
class OperatorFiles {
 public:
  OperatorFiles(base::Env& env, CertificateSlot& slot, std::vector<std::string> paths)
      : env_(env),
        slot_(slot),
        paths_(std::move(paths)),
        slot_changed_(slot.Subscribe([this] { ShowWait(); })) {}
  ~OperatorFiles() { env_.waits.Clear(kServingPart); }

  void Take(const Texts& texts) {
    const absl::StatusOr<Pair> found = Load(texts);
    load_error_ = found.status();
    if (!found.ok() && !slot_.loaded()) slot_.Fill({});
    if (found.ok() &&
        (!slot_.pair() || base::ToPem(slot_.pair()->chain) != base::ToPem((*found)->chain))) {
      env_.log.Info("Using the operator's serving certificate",
                    {{"path", paths_[0]}, {"expires", (*found)->leaf().not_after}});
      slot_.Fill({*found, paths_[0]});
    }
    ShowWait();
  }

  absl::Status RefuseRotation() const {
    return absl::FailedPreconditionError(
        "the serving certificate is not rotated: it is the operator's, in " + paths_[0]);
  }

 private:
  void ShowWait() {
    const std::string remedy =
        absl::StrCat("put a valid certificate in ", paths_[0], " and its key in ", paths_[1]);
    if (!load_error_.ok()) {
      env_.waits.Set(
          kServingPart,
          {.reason = base::Reason("ServingFilesUnusable"),
           .message = absl::StrCat(paths_[0], " and its key do not load: ", load_error_.message()),
           .remedy = remedy});
    } else if (slot_.validity().value_or(Validity::kValid) != Validity::kValid) {
      env_.waits.Set(kServingPart,
                     {.reason = base::Reason("ServingFilesOutOfDate"),
                      .message = absl::StrCat(
                          paths_[0], " ", DescribeDates(*slot_.pair(), env_.cluster_clock.Now())),
                      .remedy = env_.cluster_clock.known()
                                    ? remedy
                                    : "check this machine's clock (timedatectl), or " + remedy});
    } else {
      env_.waits.Clear(kServingPart);
    }
  }

  base::Env& env_;
  CertificateSlot& slot_;
  const std::vector<std::string> paths_;
  absl::Status load_error_;
  base::Handle slot_changed_;
};

class OperatorKeeper final : public Keeper {
 public:
  OperatorKeeper(base::Env& env, const std::vector<std::string>& paths)
      : slot_(env),
        files_(env, slot_, paths),
        follower_(
            base::FollowFiles(env, paths, [this](const Texts& texts) { files_.Take(texts); })) {}

  const CertificateSlot& slot() const override { return slot_; }
  absl::Status Rotate() override { return files_.RefuseRotation(); }

 private:
  CertificateSlot slot_;
  OperatorFiles files_;
  base::Handle follower_;
};

class SelfSignedKeeper final : public Keeper {
 public:
  SelfSignedKeeper(base::Env& env, kube::NodeInformer& informer, ServingConfig config)
      : env_(env),
        config_(std::move(config)),
        paths_{base::JoinPath(config_.cert_dir, kLocalCertificateName),
               base::JoinPath(config_.cert_dir, kLocalKeyName)},
        slot_(env),
        waker_(env.loop, [this] { Reconcile(); }),
        names_(env, informer, /*wait_for_cloud_provider=*/false, [this] { waker_.Soon(); }),
        clock_changed_(env.cluster_clock.Subscribe([this] { waker_.Soon(); })),
        keys_changed_(env.key_monitor.Subscribe([this] { waker_.Soon(); })) {
    FollowFiles();
  }

  const CertificateSlot& slot() const override { return slot_; }

  absl::Status Rotate() override {
    if (operator_files_) return operator_files_->RefuseRotation();
    forced_ = true;
    waker_.Soon();
    return absl::OkStatus();
  }

 private:
  // Starting again drops a reading from before a write of ours, and always brings a new one.
  void FollowFiles() {
    follower_ = base::FollowFiles(env_, paths_, [this](const Texts& texts) { OnFiles(texts); });
  }

  void OnFiles(const Texts& texts) {
    waker_.Soon();
    const auto chain = base::ParseCertificates(texts[0].value_or(""));
    if (chain.ok() && !IsGenerated(chain->front())) {
      if (!operator_files_) operator_files_.emplace(env_, slot_, paths_);
    } else if (chain.ok() || absl::IsNotFound(texts[0].status())) {
      // Garbage does not end an operator's claim, since it may be a copy in progress.
      operator_files_.reset();
    }
    if (operator_files_) {
      files_read_ = false;
      env_.waits.Clear(kStorePart);
      return operator_files_->Take(texts);
    }

    if (const auto key = base::LoadKey(texts[1].value_or(""));
        key.ok() && (*key)->public_key() != retired_) {
      key_ = env_.keys->Bind(*key);
    }
    const absl::StatusOr<Pair> found = Load(texts);
    if (!files_read_ && found.ok()) {
      generated_at_start_ = (*found)->key->public_key();
      Adopt(*found, paths_[0]);
    }
    files_read_ = true;
    if (absl::IsNotFound(found.status()) && !slot_.path().empty()) slot_.SetPath("");
  }

  void Reconcile() {
    if (!files_read_ || work_) return;
    RetireUnfitKey();
    if (const base::Names names = WantedNames(); RenewalNeeded(names)) return Sign(names);
    if (slot_.path().empty()) return Save();
    waker_.At(*slot_.next_rotation() - env_.cluster_clock.skew());
  }

  // A key in a file that appeared later may be an operator's, whose certificate is yet to be
  // copied.
  void RetireUnfitKey() {
    if (!key_ || KeyIsFit(env_, *key_)) return;
    if (key_->reference() == nullptr && key_->public_key() != generated_at_start_) return;
    retired_ = std::exchange(key_, nullptr)->public_key();
  }

  // Before the Node is known, the names of the last certificate are the best guess.
  base::Names WantedNames() const {
    base::Names names =
        names_.names().value_or(slot_.pair() ? slot_.pair()->leaf().names : base::Names());
    if (std::ranges::count(names.dns_names, config_.node_name) == 0)
      names.dns_names.push_back(config_.node_name);
    return names;
  }

  bool RenewalNeeded(base::Names names) const {
    const Pair& pair = slot_.pair();
    if (forced_ || !pair || !key_ || !slot_.next_rotation()) return true;
    // Another key has appeared in the key's file, and is not overwritten.
    if (slot_.path().empty() && key_->public_key() != pair->key->public_key()) return true;
    const base::Names& have = pair->leaf().names;
    names.common_name = have.common_name;
    names.organizations = have.organizations;
    return !Covers(have, names) || !Covers(names, have) ||
           env_.cluster_clock.Now() >= *slot_.next_rotation() ||
           slot_.validity() != Validity::kValid;
  }

  void Sign(const base::Names& names) {
    work_ = base::Compute(
        env_, {.what = "making a self-signed serving certificate", .remedy = NewKeyRemedy(env_)},
        [names, key = key_, keys = env_.keys, node = config_.node_name,
         now = env_.cluster_clock.Now(),
         serial = env_.loop.Random() >> 1]() -> absl::StatusOr<Pair> {
          MOORING_ASSIGN(Key signer, key ? absl::StatusOr<Key>(key) : keys->Generate());
          return SelfSign(node, names, std::move(signer), now, serial | 1);
        },
        [this](const absl::StatusOr<Pair>& made) {
          if (operator_files_) return EndWork(true);
          if (made.ok()) {
            env_.log.Info("Using a self-signed serving certificate",
                          {{"names", ListAlternativeNames((*made)->leaf().names)}});
            env_.waits.Clear(kServingPart);
            forced_ = false;
            Adopt(*made, "");
          } else {
            env_.waits.Set(kServingPart,
                           NewKeyWait(env_, "a self-signed certificate", made.status()));
            slot_.CountRenewError();
            if (!slot_.loaded()) slot_.Fill({});
          }
          EndWork(made.ok());
        });
  }

  void Adopt(const Pair& pair, std::string path) {
    key_ = env_.keys->Bind(pair->key);
    slot_.Fill({pair, std::move(path)}, RotationTime(pair->leaf(), pair->leaf().not_before));
  }

  void Save() {
    work_ = base::Compute(
        env_, base::FileOperation("writing", paths_[0]),
        [files = env_.files, directory = config_.cert_dir, pair = slot_.pair(),
         retired = retired_] { return SaveSelfSigned(*files, directory, *pair, retired); },
        [this](const absl::Status& status) {
          if (status.ok() || operator_files_) {
            env_.waits.Clear(kStorePart);
            slot_.SetPath(paths_[0]);
            env_.key_monitor.NoteFilesChanged();
            FollowFiles();
          } else {
            env_.waits.Set(kStorePart, NotStored(status, config_.cert_dir));
          }
          EndWork(status.ok());
        });
  }

  // After a failure, work_ stays set for a pause, which holds Reconcile back.
  void EndWork(bool succeeded) {
    work_ = env_.loop.After(succeeded ? absl::ZeroDuration() : kRetry, [this] {
      waker_.Soon();
      work_.Reset();
    });
  }

  base::Env& env_;
  const ServingConfig config_;
  const std::vector<std::string> paths_;
  CertificateSlot slot_;
  std::optional<OperatorFiles> operator_files_;  // Set while the files are an operator's.
  bool files_read_ = false;  // The files have been read since they were last an operator's.
  bool forced_ = false;
  Key key_;  // It is kept from one certificate to the next, so that the two files always agree.
  std::string generated_at_start_;  // The public key of the generated pair that was first found.
  std::string retired_;             // The public key that may be overwritten.
  base::Waker waker_;
  ServingNames names_;
  base::Handle clock_changed_;
  base::Handle keys_changed_;
  base::Handle follower_;
  base::Handle work_;
};

}  // namespace

std::unique_ptr<Keeper> StartOperatorKeeper(base::Env& env, const ServingConfig& config) {
  return std::make_unique<OperatorKeeper>(
      env, std::vector{config.tls_cert_file, config.tls_private_key_file});
}

std::unique_ptr<Keeper> StartSelfSignedKeeper(base::Env& env, kube::NodeInformer& informer,
                                              ServingConfig config) {
  return std::make_unique<SelfSignedKeeper>(env, informer, std::move(config));
}

}  // namespace mooring::certmgr
