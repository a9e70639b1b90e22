// The tarball, the image and the Debian package. $MOORING_TARBALL may name another architecture's
// tarball, with its emulator in $MOORING_EMULATOR.

#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/util/version.h"
#include "e2e/harness/containerd.h"
#include "e2e/harness/node.h"
#include "e2e/harness/story.h"
#include "e2e/ship/shell.h"
#include "gmock/gmock.h"

namespace mooring::e2e {
namespace {

using Strings = std::vector<std::string>;

void ExpectNotices(const std::string& text, const Strings& more = {}) {
  Strings sources = {"abseil", "boost", "mooring_nghttp2", "protobuf", "re2", "yaml-cpp"};
  sources.insert(sources.end(), more.begin(), more.end());
  for (const std::string& source : sources)
    EXPECT_TRUE(absl::StrContains(text, "======== " + source)) << source;
  EXPECT_TRUE(absl::StrContains(text, "TERMS AND CONDITIONS FOR USE"));  // Apache's, in full.
  if (absl::StrContains(Mooring({"version"}).out, "BoringSSL: Debian's"))
    EXPECT_TRUE(absl::StrContains(text, "OpenSSL License"));
}

// Unpacks the tarball's program, alone, into `root`. Returns the command that runs it there.
Strings InEmptyRoot(const std::string& root) {
  Shell(root, absl::StrCat("tar -xzf ", Artifact("MOORING_TARBALL", "mooring.tar.gz"),
                           " --strip-components=1 --wildcards '*/mooring'"));
  const char* emulator = std::getenv("MOORING_EMULATOR");
  if (emulator == nullptr) return {"/usr/sbin/chroot", root, "/mooring"};
  Shell(root, absl::StrCat("cp ", emulator, " emulator"));
  return {"/usr/sbin/chroot", root, "/emulator", "/mooring"};
}

Outcome RunWith(Strings command, const Strings& args) {
  command.insert(command.end(), args.begin(), args.end());
  return Must(cluster::Run({command}));
}

STORY(Tarball, HasTheUnitAndTheNoticesAndSaysThatItLoadsNoKeyStore) {
  const std::string root = Must(cluster::NewDirectory("tarball"));
  const Strings program = InEmptyRoot(root);
  EXPECT_TRUE(Contains(RunWith(program, {"version"}).out, "only file"));
  EXPECT_TRUE(
      Contains(RunWith(program, {"enroll", "--key-store=tpm:swtpm:path=/none"}).err, "is static"));
  const std::string read =
      "tar -xzOf " + Artifact("MOORING_TARBALL", "mooring.tar.gz") + " --wildcards ";
  EXPECT_TRUE(Contains(Shell(root, read + "'*/mooring.service'"), "Type=notify"));
  ExpectNotices(Shell(root, read + "'*/NOTICES'"), {"glibc", "gcc-", "zlib"});
}

// A DNS server that gives 127.0.0.1 for every name.
constexpr char kDnsServer[] = R"(
import socket
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.53", 53))
for _ in range(1000):
    query, client = server.recvfrom(512)
    question = query[12:query.index(0, 12) + 5]
    answers = int(question[-3] == 1)
    record = bytes.fromhex("c00c 0001 0001 0000003c 0004 7f000001") * answers
    server.sendto(query[:2] + bytes([0x81, 0x80, 0, 1, 0, answers, 0, 0, 0, 0]) + question + record, client)
)";

STORY(Tarball, InAnEmptyRootItResolvesANameJoinsAndRotates) {
  Node node("static", absl::StrCat("https://api.test:", TheCluster().port()));
  const auto dns = Must(Process::Start({{"/usr/bin/python3", "-c", kDnsServer}}));
  const std::string root = Must(cluster::NewDirectory("empty"));
  const Strings program = InEmptyRoot(root);
  WriteFile(root + "/etc/resolv.conf", "nameserver 127.0.0.53\n");
  WriteFile(root + "/etc/nsswitch.conf",
            "hosts: mdns4_minimal [NOTFOUND=return] resolve [!UNAVAIL=return] dns\n");
  Strings run = {"unshare", "--mount", "sh", "-c", R"(mount --rbind /proc "$0/proc" && exec "$@")",
                 root};
  run.insert(run.end(), program.begin(), program.end());
  node.Args();
  Shell(root, absl::StrCat("mkdir proc; cp --parents ", TheCluster().ca_file(), " ",
                           node.bootstrap_kubeconfig(), " ", node.flags["config"], " ."));
  node.Start(run);
  node.AwaitServing();
  for (const std::string which : {"client", "serving"}) {
    const Outcome rotated = RunWith(program, {"rotate", which, "--root-dir", node.root_dir()});
    EXPECT_EQ(rotated.code, 0) << rotated.err;
  }
  node.AwaitHeartbeat();
  EXPECT_EQ(node.ClientCsrs().size() + node.ServingCsrs().size(), 4);
  const std::string architecture = node.Object()["status"]["nodeInfo"]["architecture"].str();
  EXPECT_TRUE(Contains(Shell(root, "tar -tzf " + Artifact("MOORING_TARBALL", "mooring.tar.gz")),
                       architecture + "/"));
}

STORY(Image, SkopeoAndContainerdAcceptItAndItsProgramApprovesACsr) {
  const std::string directory = Must(cluster::NewDirectory("image"));
  const std::string image = DataPath("mooring-image.tar");
  const std::string name = absl::StrCat("localhost/mooring:", base::kVersion);
  const std::string skopeo = "skopeo --insecure-policy --tmpdir=. ";
  const Json config =
      Json::Parse(Shell(directory, skopeo + "inspect --config oci-archive:" + image));
  EXPECT_EQ(config["config"]["User"].str(), "65532:65532");
  EXPECT_TRUE(Contains(ReadFile(DataPath("deploy/fleet-job.yaml")), "image: " + name));

  const Containerd containerd;
  const std::string ctr =
      absl::StrCat("$MOORING_BIN/ctr --address ", containerd.endpoint().substr(7), " images ");
  EXPECT_TRUE(Contains(
      Shell(directory, absl::StrCat(ctr, "import --no-unpack ", image, "; ", ctr, "check")), name));

  EXPECT_EQ(Shell(directory, skopeo + "copy -q oci-archive:" + image + R"sh( dir:copy
      mkdir root
      tar -xf "copy/$(jq -r '.layers[].digest[7:]' copy/manifest.json)" -C root
      cd root && find . ! -type d | sort)sh"),
            "./usr/bin/mooring\n./usr/share/doc/mooring/NOTICES\n");
  Shell(directory, "kubectl=$MOORING_BIN/kubectl; $kubectl --kubeconfig " +
                       TheCluster().admin_kubeconfig() + " config view --flatten >root/kubeconfig");
  const auto approver = Must(Process::Start(
      {{"/usr/sbin/chroot", directory + "/root", config["config"]["Entrypoint"].items().at(0).str(),
        "approve", "--kubeconfig=/kubeconfig", "--provider-ip-prefixes=10.99.0.0/16"}}));
  Node node("approved-by-image");
  node.AutoApproveServing(false);
  node.Join();
  EXPECT_TRUE(Contains(node.ServingCsrs().at(0).object.Dump(), "MooringApproved"));
}

STORY(Package, UnpackedElsewhereItsProgramJoinsANodeAndLoadsNoTlsLibrary) {
  const std::string root = Must(cluster::NewDirectory("unpacked"));
  const std::string deb = DataPath("mooring.deb");
  Shell(root, "dpkg-deb --extract " + deb + " .");
  EXPECT_TRUE(Contains(ReadFile(root + "/lib/systemd/system/mooring.service"), "Type=notify"));
  EXPECT_TRUE(Contains(ReadFile(root + "/usr/share/mooring/kubelet.service"), "ExecStart=kubelet"));
  ExpectNotices(Shell(root, "zcat usr/share/doc/mooring/NOTICES.gz"));
  EXPECT_THAT(
      Shell(root, "dpkg-deb --field " + deb + " Depends"),
      testing::AllOf(testing::HasSubstr("libc6 (>="), testing::Not(testing::HasSubstr("ssl"))));
  EXPECT_THAT(Shell(root, "ldd usr/bin/mooring"),
              testing::Not(testing::ContainsRegex("libssl|libcrypto")));
  Node node("packaged");
  node.Start({root + "/usr/bin/mooring"});
  node.AwaitServing();
}

}  // namespace
}  // namespace mooring::e2e
