#include "e2e/fuzz/targets.h"

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "base/fs/memory_files.h"
#include "base/http/http_request.h"
#include "base/keys/pkcs11_uri.h"
#include "base/keys/tpm_key_file.h"
#include "base/pki/key_reference.h"
#include "base/pki/x509.h"
#include "certmgr/approver/client_rules.h"
#include "certmgr/machine/evidence.h"
#include "certmgr/store/pending.h"
#include "e2e/fuzz/runtime_targets.h"
#include "kube/api/api.h"
#include "kube/api/quantity.h"
#include "kube/config/kubeconfig.h"
#include "kube/wire/watch_frames.h"
#include "kube/wire/wire.h"
#include "kubelet/config/flags.h"
#include "kubelet/grpc/grpc_session.h"
#include "kubelet/server/routes.h"
#include "proto/node.pb.h"
#include "testdata/testdata.h"

namespace mooring::fuzz {
namespace {

std::vector<std::string> Frames(absl::string_view input, bool json, size_t piece) {
  kube::WatchFrames frames(json);
  std::vector<std::string> all;
  for (size_t at = 0; at < input.size(); at += piece) {
    frames.Append(input.substr(at, piece));
    while (const auto frame = frames.Next().value_or(std::nullopt)) all.push_back(*frame);
  }
  return all;
}

bool WatchFrames(absl::string_view input) {
  bool accepted = false;
  for (const bool json : {false, true}) {
    const std::vector<std::string> frames = Frames(input, json, input.size());
    Require(frames == Frames(input, json, 3), "frames do not depend on where the stream is cut");
    for (const std::string& frame : frames)
      accepted = kube::DecodeWatchEvent(frame, json).ok() || accepted;
  }
  return accepted;
}

bool Envelope(absl::string_view input) {
  Require(!kube::ErrorFromReply(500, input).ok(), "status 500 is always an error");
  for (const bool json : {false, true}) kube::DecodeListPage(input, json).IgnoreError();
  api::Node node;
  return kube::Decode(input, node).ok();
}

bool Config(absl::string_view input) {
  base::MemoryFiles files;
  return files.Put("/config", input).ok() && kubelet::ReadOptions(files, {"--config=/config"}).ok();
}

bool Kubeconfig(absl::string_view input) {
  base::MemoryFiles files;
  files.Put("/given", input).IgnoreError();
  const auto config = kube::LoadKubeconfig(files, "/given");
  if (!config.ok()) return false;
  kube::LoadCredential(files, config->user).IgnoreError();
  files.Put("/written", kube::FormatKubeconfig(config->cluster, "/pair.pem")).IgnoreError();
  const auto written = kube::LoadKubeconfig(files, "/written");
  Require(written.ok() && written->cluster == config->cluster,
          "the kubeconfig that a bootstrap writes has the same cluster");
  return true;
}

bool Quantity(absl::string_view input) {
  const auto amount = kube::Quantity::Parse(input);
  Require(!amount.ok() || kube::Quantity::Parse(amount->ToString()) == amount,
          "the canonical form has the same value");
  return amount.ok();
}

bool StoredPem(absl::string_view input) {
  base::ParseCertificateRequest(input).IgnoreError();
  if (const auto pending = certmgr::ParsePending(input); pending.ok()) {
    Require(certmgr::ParsePending(certmgr::FormatPending(*pending)).ok(),
            "a pending key can be stored again");
  }
  return base::LoadKeyPair(input, input).ok();
}

bool MachineEvidence(absl::string_view input) {
  static const std::string kRequest = testdata::Read("keys-v1/request.pem");
  api::Csr csr;
  csr.mutable_spec()->set_request(kRequest);
  (*csr.mutable_metadata()->mutable_annotations())[certmgr::kEvidenceAnnotation] =
      std::string(input);
  Require(
      approver::JudgeClientCsr(csr, {}, INT32_MAX).verdict.decision != approver::Decision::kApprove,
      "no evidence is enough for an unknown machine");
  const auto evidence = certmgr::Evidence::Parse(input);
  if (!evidence.ok()) return false;
  const auto again = certmgr::Evidence::Parse(evidence->Format());
  Require(again.ok() && again->Format() == evidence->Format(), "evidence can be written again");
  return true;
}

bool KeyReference(absl::string_view input) {
  base::Pkcs11Uri::Parse(input).IgnoreError();
  const auto key = base::ParseKeyReference(input);
  if (!key.ok()) return false;
  base::TpmKeyFile::FromPem(key->reference).IgnoreError();
  const auto again = base::ParseKeyReference(base::ReferencedKey(*key).StoredForm());
  Require(again.ok() && again->store == key->store && again->reference == key->reference,
          "a reference can be stored again");
  return true;
}

bool Route(absl::string_view input) {
  base::RequestParser parser;
  std::string bytes(input);
  const base::RequestParser::Result& result = parser.Consume(bytes);
  if (!result.done || result.refusal != 0) return false;
  Require(!absl::StrContains(result.request.path + "/", "/../"), "no dot segment gets through");
  const kubelet::Route route =
      kubelet::ParseRoute(result.request.method, result.request.path, {"/own"});
  Require(route.endpoint == kubelet::Endpoint::kNone || !route.subresources.empty(),
          "every route needs a permission");
  return true;
}

bool Control(absl::string_view input) {
  bool accepted = false;
  int open_calls = 0;
  auto session = kubelet::GrpcSession::Start(
      [&](const std::string& /*method*/, const std::string& request, kubelet::GrpcCall& call) {
        Require(request.size() <= kubelet::GrpcSession::kMaxRequestBytes, "requests are limited");
        accepted = true;
        ++open_calls;
        call.Send(absl::Cord(request));
        if (request.size() % 2 == 0) call.Finish(absl::InternalError(request));
        return base::Handle([&open_calls] { --open_calls; });
      },
      [] {});
  constexpr size_t kPiece = 16;
  for (size_t at = 0; at < input.size() && session->Receive(input.substr(at, kPiece)).ok();
       at += kPiece) {
    absl::StatusOr<absl::string_view> output = session->NextOutput();
    while (output.ok() && !output->empty()) output = session->NextOutput();
    if (!output.ok()) break;
  }
  session.reset();
  Require(open_calls == 0, "every call ends with its connection");
  return accepted;
}

}  // namespace

std::vector<Target> Targets() {
  std::vector<Target> targets = {
      {"watch", WatchFrames}, {"envelope", Envelope},
      {"config", Config},     {"kubeconfig", Kubeconfig},
      {"quantity", Quantity}, {"pem", StoredPem},
      {"route", Route},       {"control", Control},
      {"spdy", Spdy},         {"websocket", WebSocketExec},
      {"pod", PodRules},      {"evidence", MachineEvidence},
      {"key", KeyReference},
  };
  for (Target& target : targets) target.seed = testdata::Read("fuzz/" + target.name);
  return targets;
}

}  // namespace mooring::fuzz
