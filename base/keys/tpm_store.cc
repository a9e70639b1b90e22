#include "base/keys/tpm_store.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/keys/tpm_key_file.h"
#include "base/keys/tss2.h"
#include "base/pki/boringssl.h"
#include "base/pki/p256.h"
#include "base/util/try.h"

namespace mooring::base {
namespace {

// A first attempt may find the TPM not started, full, testing itself, or reset since the last one.
constexpr int kAttempts = 3;

constexpr TSS2L_SYS_AUTH_COMMAND kEmptyPassword{.count = 1,
                                                .auths = {{.sessionHandle = TPM2_RS_PW}}};
constexpr TPM2B_SENSITIVE_CREATE kNoSecret{};
constexpr TPM2B_DATA kNoData{};
constexpr TPML_PCR_SELECTION kNoPcrs{};

// A P-256 key that the TPM makes and never lets out. Using it cannot count towards a lock-out.
TPM2B_PUBLIC KeyTemplate(TPMA_OBJECT purpose, TPMT_SYM_DEF_OBJECT symmetric) {
  return {.publicArea = {.type = TPM2_ALG_ECC,
                         .nameAlg = TPM2_ALG_SHA256,
                         .objectAttributes = purpose | TPMA_OBJECT_FIXEDTPM |
                                             TPMA_OBJECT_FIXEDPARENT | TPMA_OBJECT_NODA |
                                             TPMA_OBJECT_SENSITIVEDATAORIGIN |
                                             TPMA_OBJECT_USERWITHAUTH,
                         .parameters = {.eccDetail = {.symmetric = symmetric,
                                                      .scheme = {.scheme = TPM2_ALG_NULL},
                                                      .curveID = TPM2_ECC_NIST_P256,
                                                      .kdf = {.scheme = TPM2_ALG_NULL}}}}};
}

// The TPM derives the parent from this, so it must be the template that OpenSSL's provider uses.
TPM2B_PUBLIC ParentTemplate() {
  return KeyTemplate(
      TPMA_OBJECT_RESTRICTED | TPMA_OBJECT_DECRYPT,
      {.algorithm = TPM2_ALG_AES, .keyBits = {.aes = 128}, .mode = {.aes = TPM2_ALG_CFB}});
}

absl::string_view View(const TPM2B_ECC_PARAMETER& number) {
  return Text(number.buffer, number.size);
}

// A response code without the number of the parameter or session that it is about.
TSS2_RC Cause(TSS2_RC code) {
  constexpr TSS2_RC kErrorBits = 0x3f;
  const bool from_tpm = (code & TSS2_RC_LAYER_MASK) == TSS2_TPM_RC_LAYER ||
                        (code & TSS2_RC_LAYER_MASK) == TSS2_RESMGR_TPM_RC_LAYER;
  if (!from_tpm) return code;
  return code & ((code & TPM2_RC_FMT1) != 0 ? TPM2_RC_FMT1 | kErrorBits : ~TSS2_RC_LAYER_MASK);
}

absl::Status Check(TSS2_RC code, absl::string_view command) {
  if (code == TSS2_RC_SUCCESS) return absl::OkStatus();
  const TSS2_RC cause = Cause(code);
  absl::string_view meaning = "the TPM refuses";
  if ((code & TSS2_RC_LAYER_MASK) == TSS2_TCTI_RC_LAYER) meaning = "the TPM cannot be reached";
  if (code == TSS2_TCTI_RC_NOT_SUPPORTED) meaning = "tpm2-tss has no TCTI of that name";
  if (cause == TPM2_RC_BAD_AUTH) meaning = "the TPM's owner hierarchy has a password";
  if (cause == TPM2_RC_HIERARCHY) meaning = "the TPM's owner hierarchy is disabled";
  return absl::UnavailableError(
      absl::StrCat(meaning, " (", command, " gave 0x", absl::Hex(code), ")"));
}

// One connection to the TPM, with the parent key loaded. There may be no resource manager to clean
// up after it, so it flushes whatever it has loaded.
class Connection {
 public:
  explicit Connection(const Tss2& tss)
      : tss_(tss), memory_(tss.context_size(0) / sizeof(std::max_align_t) + 1) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    for (const TPM2_HANDLE handle : {parent_, key_}) {
      if (handle != 0) tss_.flush(sys(), handle);
    }
    if (tcti_ != nullptr) tss_.close_tcti(&tcti_);
  }

  // Deriving the parent takes a real TPM up to a second, so it is kept in `saved` for next time.
  absl::Status Open(const std::string& tcti, std::optional<TPMS_CONTEXT>& saved) {
    MOORING_TRY(Check(tss_.open_tcti(tcti.c_str(), &tcti_), "opening the TCTI"));
    MOORING_TRY(Check(tss_.initialize(sys(), tss_.context_size(0), tcti_, nullptr), "Initialize"));
    if (saved) return Repair(tss_.load_context(sys(), &*saved, &parent_), "TPM2_ContextLoad");
    const TPM2B_PUBLIC parent = ParentTemplate();
    MOORING_TRY(Repair(tss_.create_primary(sys(), TPM2_RH_OWNER, &kEmptyPassword, &kNoSecret,
                                           &parent, &kNoData, &kNoPcrs, &parent_, nullptr, nullptr,
                                           nullptr, nullptr, nullptr, nullptr),
                       "TPM2_CreatePrimary"));
    return Repair(tss_.save_context(sys(), parent_, &saved.emplace()), "TPM2_ContextSave");
  }

  absl::StatusOr<KeyStore::NewKey> Create() {
    const TPM2B_PUBLIC wanted = KeyTemplate(TPMA_OBJECT_SIGN_ENCRYPT, {.algorithm = TPM2_ALG_NULL});
    TPM2B_PUBLIC public_part{};
    TPM2B_PRIVATE private_part{};
    MOORING_TRY(
        Repair(tss_.create(sys(), parent_, &kEmptyPassword, &kNoSecret, &wanted, &kNoData, &kNoPcrs,
                           &private_part, &public_part, nullptr, nullptr, nullptr, nullptr),
               "TPM2_Create"));
    TpmKeyFile file;
    MOORING_ASSIGN(file.public_part, Marshal(tss_.marshal_public, public_part));
    MOORING_ASSIGN(file.private_part, Marshal(tss_.marshal_private, private_part));
    const TPMS_ECC_POINT& point = public_part.publicArea.unique.ecc;
    MOORING_ASSIGN(std::string public_key, P256KeyFromPoint(View(point.x), View(point.y)));
    return KeyStore::NewKey{file.ToPem(), std::move(public_key)};
  }

  absl::Status Load(const TpmKeyFile& file) {
    TPM2B_PUBLIC public_part{};
    TPM2B_PRIVATE private_part{};
    if (tss_.unmarshal_public(Bytes(file.public_part), file.public_part.size(), nullptr,
                              &public_part) != TSS2_RC_SUCCESS ||
        tss_.unmarshal_private(Bytes(file.private_part), file.private_part.size(), nullptr,
                               &private_part) != TSS2_RC_SUCCESS) {
      return absl::NotFoundError("the TSS2 PRIVATE KEY block is damaged");
    }
    const TSS2_RC code = tss_.load(sys(), parent_, &kEmptyPassword, &private_part, &public_part,
                                   &key_, nullptr, nullptr);
    // An error that names a parameter is about the key, since its two parts are the only ones.
    constexpr TSS2_RC kAboutParameter = TPM2_RC_FMT1 | TPM2_RC_P;
    if (Cause(code) != code && (code & kAboutParameter) == kAboutParameter) {
      return absl::NotFoundError(
          "the TPM does not know the key: it has been cleared, or another TPM made the key");
    }
    return Repair(code, "TPM2_Load");
  }

  absl::StatusOr<std::string> Sign(absl::string_view bytes) {
    TPM2B_DIGEST digest{.size = TPM2_SHA256_DIGEST_SIZE};
    if (bytes.size() != digest.size) return absl::InvalidArgumentError("the digest is not SHA-256");
    std::ranges::copy(bytes, digest.buffer);
    const TPMT_SIG_SCHEME scheme{.scheme = TPM2_ALG_ECDSA,
                                 .details = {.ecdsa = {.hashAlg = TPM2_ALG_SHA256}}};
    const TPMT_TK_HASHCHECK no_ticket{.tag = TPM2_ST_HASHCHECK, .hierarchy = TPM2_RH_NULL};
    TPMT_SIGNATURE result{};
    MOORING_TRY(Repair(
        tss_.sign(sys(), key_, &kEmptyPassword, &digest, &scheme, &no_ticket, &result, nullptr),
        "TPM2_Sign"));
    return EncodeEcdsaSignature(View(result.signature.ecdsa.signatureR),
                                View(result.signature.ecdsa.signatureS));
  }

 private:
  TSS2_SYS_CONTEXT* sys() { return reinterpret_cast<TSS2_SYS_CONTEXT*>(memory_.data()); }

  template <typename Function, typename T>
  static absl::StatusOr<std::string> Marshal(Function marshal, const T& value) {
    std::vector<uint8_t> bytes(sizeof(T));
    size_t size = 0;
    MOORING_TRY(Check(marshal(&value, bytes.data(), bytes.size(), &size), "Marshal"));
    return std::string(Text(bytes.data(), size));
  }

  // Works like Check, and removes the causes that would make the next attempt fail too.
  absl::Status Repair(TSS2_RC code, absl::string_view command) {
    if (Cause(code) == TPM2_RC_INITIALIZE) tss_.startup(sys(), TPM2_SU_CLEAR);
    if (Cause(code) == TPM2_RC_OBJECT_MEMORY) FlushLeftovers();
    return Check(code, command);
  }

  // Without a resource manager, a process that was killed leaves its objects in the TPM.
  void FlushLeftovers() {
    TPMS_CAPABILITY_DATA found{};
    constexpr TPM2_HANDLE kFirstTransient = 0x80000000;
    if (tss_.get_capability(sys(), nullptr, TPM2_CAP_HANDLES, kFirstTransient, TPM2_MAX_CAP_HANDLES,
                            nullptr, &found, nullptr) != TSS2_RC_SUCCESS) {
      return;
    }
    for (const TPM2_HANDLE handle : std::span(found.data.handles.handle, found.data.handles.count))
      tss_.flush(sys(), handle);
    parent_ = key_ = 0;
  }

  const Tss2 tss_;
  std::vector<std::max_align_t> memory_;
  TSS2_TCTI_CONTEXT* tcti_ = nullptr;
  TPM2_HANDLE parent_ = 0;
  TPM2_HANDLE key_ = 0;
};

class TpmStore final : public KeyStore, public std::enable_shared_from_this<TpmStore> {
 public:
  explicit TpmStore(std::string tcti) : tcti_(std::move(tcti)) {}

  absl::StatusOr<NewKey> Generate(const std::string& /*name*/) override {
    return Run<NewKey>([](Connection& tpm) { return tpm.Create(); });
  }

  absl::StatusOr<std::shared_ptr<const Key>> Load(const std::string& reference) override {
    MOORING_ASSIGN(const TpmKeyFile file, TpmKeyFile::FromPem(reference));
    using Loaded = std::shared_ptr<const Key>;
    return Run<Loaded>([&](Connection& tpm) -> absl::StatusOr<Loaded> {
      MOORING_TRY(tpm.Load(file));
      return std::make_shared<TpmKey>(shared_from_this(), file);
    });
  }

  absl::Status Destroy(const std::string& /*name*/) override { return absl::OkStatus(); }

 private:
  class TpmKey final : public Key {
   public:
    TpmKey(std::shared_ptr<TpmStore> store, TpmKeyFile file)
        : store_(std::move(store)), file_(std::move(file)) {}

    absl::StatusOr<std::string> Sign(absl::string_view digest) const override {
      return store_->Run<std::string>([&](Connection& tpm) -> absl::StatusOr<std::string> {
        MOORING_TRY(tpm.Load(file_));
        return tpm.Sign(digest);
      });
    }

   private:
    const std::shared_ptr<TpmStore> store_;
    const TpmKeyFile file_;
  };

  template <typename T, typename Operation>
  absl::StatusOr<T> Run(const Operation& operation) {
    if (!tss_) {
      absl::StatusOr<Tss2> loaded = Tss2::Load();
      if (!loaded.ok()) return Within("cannot load tpm2-tss", loaded.status());
      tss_ = *loaded;
    }
    absl::StatusOr<T> result;
    for (int i = 0; i < kAttempts && !result.ok(); ++i) {
      Connection connection(*tss_);
      const absl::Status opened = connection.Open(tcti_, saved_parent_);
      result = opened.ok() ? operation(connection) : absl::StatusOr<T>(opened);
      if (!result.ok()) saved_parent_.reset();
    }
    return result;
  }

  const std::string tcti_;
  std::optional<Tss2> tss_;
  std::optional<TPMS_CONTEXT> saved_parent_;
};

}  // namespace

std::shared_ptr<KeyStore> NewTpmStore(std::string tcti) {
  return std::make_shared<TpmStore>(std::move(tcti));
}

}  // namespace mooring::base
