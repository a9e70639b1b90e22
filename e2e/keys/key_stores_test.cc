// Nodes whose keys are in swtpm and SoftHSM.

#include <csignal>
#include <filesystem>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/fs/files.h"
#include "base/keys/testing/memory_key_store.h"
#include "base/pki/p256.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"
#include "e2e/keys/emulators.h"
#include "gmock/gmock.h"
#include "mooring/certificate_manager.h"
#include "testdata/testdata.h"

namespace mooring::e2e {
namespace {

using testing::IsEmpty;

SoftwareTpm NewTpm(Node& node) {
  SoftwareTpm tpm(Must(cluster::NewDirectory("tpm")));
  node.flags["key-store"] = tpm.key_store();
  return tpm;
}

SoftwareToken NewToken(Node& node) {
  const SoftwareToken token(Must(cluster::NewDirectory("token")));
  Must(token.Initialize());
  node.flags["key-store"] = token.key_store();
  node.env["SOFTHSM2_CONF"] = token.config_file();
  return token;
}

// The files under the node's directory that hold a private key or were set aside.
std::vector<std::string> UnwantedFiles(const Node& node) {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(node.directory())) {
    if (!entry.is_regular_file()) continue;
    const std::string text = base::RealFiles()->Read(entry.path()).value_or("");
    if (absl::StrContains(absl::StrReplaceAll(text, {{"TSS2 PRIVATE", ""}}), "PRIVATE KEY") ||
        absl::StrContains(entry.path().string(), ".damaged")) {
      paths.push_back(entry.path());
    }
  }
  return paths;
}

void Rotate(Node& node, const std::string& which) {
  const Outcome outcome = Mooring({"rotate", which, "--root-dir", node.root_dir()});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
}

void JoinRotateAndRestart(Node& node) {
  node.Join();
  Rotate(node, "client");
  Rotate(node, "serving");
  node.AwaitNoWaits();
  node.Await("the pending keys to go", [&] {
    return !Exists(node.cert_dir() + "/kubelet-client-pending.key") &&
           !Exists(node.cert_dir() + "/kubelet-server-pending.key");
  });
  node.Kill();
  node.Rejoin();
  node.AwaitServing();
  EXPECT_EQ(node.ClientCsrs().size(), 2);
  EXPECT_EQ(node.ServingCsrs().size(), 2);
  EXPECT_THAT(UnwantedFiles(node), IsEmpty());
}

STORY(Tpm, KeepsEveryKeyAndOpenSslCanUseThem) {
  Node node("tpm");
  SoftwareTpm tpm = NewTpm(node);
  Must(tpm.Start());
  JoinRotateAndRestart(node);
  node.Stop();

  const Outcome signing =
      Must(cluster::Run({.argv = {"openssl", "pkeyutl", "-provider", "tpm2", "-provider", "default",
                                  "-propquery", "?provider=tpm2", "-sign", "-rawin", "-digest",
                                  "sha256", "-inkey", node.client_file()},
                         .env = {{"TPM2OPENSSL_TCTI", tpm.tcti()}},
                         .input = "message"}));
  EXPECT_TRUE(
      base::VerifyP256(Leaf(node.client_file()).public_key, base::Sha256("message"), signing.out))
      << signing.err;
}

STORY(Tpm, ThatIsLateOrRestartedIsAWaitAndOneThatIsClearedBringsNewKeys) {
  Node node("late-tpm");
  SoftwareTpm tpm = NewTpm(node);
  node.Start();
  node.AwaitWait("KeyStoreUnavailable");
  Must(tpm.Start());
  node.AwaitServing();
  node.AwaitNoWaits();

  node.Stop();
  tpm.Stop();
  node.Start();
  node.AwaitWait("KeyStoreUnavailable");
  Must(tpm.Start());
  node.AwaitServing();
  tpm.Stop();
  Must(tpm.Start());
  EXPECT_EQ(node.Secure("/healthz").status, 200);
  EXPECT_EQ(node.ClientCsrs().size(), 1);

  node.Stop();
  Must(tpm.Clear());
  node.Rejoin();
  node.AwaitServing();
  EXPECT_EQ(node.ClientCsrs().size(), 2);
  EXPECT_THAT(UnwantedFiles(node), IsEmpty());
}

STORY(Tpm, ThatHangsDelaysNoHeartbeatAndNoStop) {
  Node node("hung-tpm");
  node.config["nodeLeaseDurationSeconds"] = "4";
  SoftwareTpm tpm = NewTpm(node);
  Must(tpm.Start());
  node.Join();
  tpm.process().Signal(SIGSTOP);
  auto request = std::async(std::launch::async, [&] { return node.Secure("/healthz").status; });
  node.AwaitWait("KeyStoreUnavailable");
  node.AwaitHeartbeat();
  tpm.process().Signal(SIGCONT);
  EXPECT_EQ(request.get(), 200);
  node.AwaitNoWaits();

  tpm.process().Signal(SIGSTOP);
  request = std::async(std::launch::async, [&] { return node.Secure("/healthz").status; });
  node.AwaitWait("KeyStoreUnavailable");
  EXPECT_EQ(node.Stop(), 0);
}

STORY(Tpm, ThatOthersHaveFilledWithObjectsStillSigns) {
  Node node("full-tpm");
  SoftwareTpm tpm = NewTpm(node);
  Must(tpm.Start());
  for (int i = 0; i < 3; ++i)
    ASSERT_EQ(Must(cluster::Run({{"tpm2_createprimary", "-T", tpm.tcti(), "-G", "ecc"}})).code, 0);
  node.Join();
}

STORY(Pkcs11, KeepsEveryKeyAndDestroysRetiredOnes) {
  Node node("token");
  const SoftwareToken token = NewToken(node);
  JoinRotateAndRestart(node);
  EXPECT_EQ(token.Objects(), 4);
  for (int i = 0; i < 10; ++i) Rotate(node, i % 2 == 0 ? "client" : "serving");
  node.Kill();
  node.Rejoin();
  node.Await("retired keys to go", [&] { return token.Objects() == 4; });
  node.AwaitServing();
}

STORY(Pkcs11, AnUnpluggedTokenIsAWaitAndAWrongPinIsTriedOnce) {
  Node node("locked-token");
  const SoftwareToken token = NewToken(node);
  node.Join();
  Must(token.SetPlugged(false));
  EXPECT_NE(node.Secure("/healthz").status, 200);
  node.AwaitWait("KeyStoreUnavailable");
  Must(token.SetPlugged(true));
  node.AwaitNoWaits();
  node.Stop();

  WriteFile(token.pin_file(), "wrong-pin-1234\n");
  const std::string record = node.cert_dir() + "/mooring-refused-pin";
  node.Start();
  node.AwaitLog("has refused the PIN");
  // Each refusal writes the record again.
  const auto first_refusal = std::filesystem::last_write_time(record);
  EXPECT_FALSE(node.Logged("wrong-pin"));
  node.Stop();
  node.Start();
  node.AwaitLog("has refused the PIN");
  EXPECT_TRUE(Consistently(
      [&] { return std::filesystem::last_write_time(record) == first_refusal; }, absl::Seconds(7)));
  WriteFile(token.pin_file(), SoftwareToken::kPin);
  node.AwaitServing();
  EXPECT_FALSE(node.Logged(SoftwareToken::kPin));
  EXPECT_EQ(node.ClientCsrs().size(), 1);
  EXPECT_THAT(UnwantedFiles(node), IsEmpty());
}

void MoveThroughEveryStore(Node& node, const std::string& serving_key_file) {
  SoftwareTpm tpm = NewTpm(node);
  Must(tpm.Start());
  const SoftwareToken token = NewToken(node);
  node.flags.erase("key-store");
  node.Start();
  node.AwaitReady();
  std::filesystem::remove(node.bootstrap_kubeconfig());
  for (const std::string& store : {tpm.key_store(), token.key_store(), std::string("file")}) {
    node.AwaitNoWaits();
    node.Stop();
    node.flags["key-store"] = store;
    node.Rejoin();
    const std::string mark = store == "file" ? "EC PRIVATE KEY" : "key-store: " + store;
    node.Await("the keys to move", [&] {
      return absl::StrContains(ReadFile(node.client_file()), mark) &&
             absl::StrContains(ReadFile(serving_key_file), mark);
    });
    node.Await("the port", [&] { return !node.ServedCertificate().der.empty(); });
    node.Await("the old keys to go", [&] {
      return store == "file" ? token.Objects() == 0 : UnwantedFiles(node).empty();
    });
  }
  EXPECT_EQ(node.ClientCsrs().size(), 4);
}

STORY(KeyStores, AJoinedNodeMovesBetweenThemWithNoBootstrap) {
  Node node("mover");
  MoveThroughEveryStore(node, node.serving_file());
}

STORY(KeyStores, ASelfSignedKeyMovesToo) {
  Node node("self-signed-mover");
  node.config["serverTLSBootstrap"] = "false";
  MoveThroughEveryStore(node, node.cert_dir() + "/kubelet.key");
}

STORY(KeyStores, ANodeWithFilesLoadsNoneOfTheirLibraries) {
  Node node("plain");
  node.Join();
  const std::string maps = ReadFile(absl::StrCat("/proc/", node.process().pid(), "/maps"));
  EXPECT_TRUE(Contains(maps, "libc.so"));
  for (const char* name : {"libtss2", "softhsm", "p11-kit"}) EXPECT_FALSE(Contains(maps, name));
}

STORY(KeyStores, TheFirstFormatStillSigns) {
  const std::string directory = Must(cluster::NewDirectory("stored"));
  std::filesystem::copy(testdata::Path("keys-v1"), directory,
                        std::filesystem::copy_options::recursive);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory))
    std::filesystem::permissions(entry, std::filesystem::perms::owner_all);
  SoftwareTpm tpm(directory + "/tpm");
  Must(tpm.Start());
  const SoftwareToken token(directory + "/token");
  WriteFile(token.config_file(), "directories.tokendir = " + directory + "/token/tokens\n");
  for (const auto& [name, store] :
       {std::pair("in-tpm", tpm.key_store()), std::pair("in-token", token.key_store())}) {
    const Outcome enrolled =
        Must(cluster::Run({.argv = {MooringPath(), "enroll", "--root-dir", directory + "/" + name,
                                    "--key-store", store, "--hostname-override", name},
                           .env = {{"SOFTHSM2_CONF", token.config_file()}}}));
    ASSERT_EQ(enrolled.code, 0) << enrolled.err;
    EXPECT_TRUE(Contains(ReadFile(directory + "/machines.yaml"), enrolled.out));
  }
}

STORY(CertificateManager, UsesAnEmbeddersStoreAndHandsOverAKeyThatSigns) {
  Node node("custom");
  const auto token = std::make_shared<sim::MemoryKeyStore>();
  const auto manager = Must(CertificateManager::Start({.kubeconfig = node.bootstrap_kubeconfig(),
                                                       .directory = node.cert_dir(),
                                                       .signer_name = kClientSigner,
                                                       .common_name = node.user(),
                                                       .organizations = {"system:nodes"},
                                                       .renew_as_self = true,
                                                       .custom_key_store = token}));
  const Identity first = Must(manager->WaitForIdentity(absl::Minutes(1)));
  for (int i = 0; i < 4; ++i) {
    const std::string before = Must(manager->WaitForCertificate()).chain_pem;
    manager->Rotate();
    Await("a renewal", [&] { return Must(manager->WaitForCertificate()).chain_pem != before; });
  }
  Await("all but the last two keys and the one that is held to go",
        [&] { return token->size() == 3; });
  const std::string digest = base::Sha256("message");
  EXPECT_TRUE(
      base::VerifyP256(Must(base::ParseCertificates(first.certificate.chain_pem))[0].public_key,
                       digest, Must(first.key->Sign(digest))));
  EXPECT_THAT(UnwantedFiles(node), IsEmpty());
}

}  // namespace
}  // namespace mooring::e2e
