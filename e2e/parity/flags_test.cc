// Flags that a kubelet starts with, and flags that it refuses.
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "e2e/harness/harness.h"
#include "e2e/parity/machine.h"
#include "e2e/parity/parity.h"
#include "gtest/gtest.h"
#include "re2/re2.h"

namespace mooring::e2e::parity {
namespace {

const bool kAccepted = AddCases(
    "Flags",
    {
        {.name = "NoneButTheUsual",
         .expected = {{"status.allocatable.pods", "110"}, {"csinode.owner", "the Node"}}},
        {.name = "WithoutAcceptPodsMooringHasNoRoomForPods",
         .prepare = [](Machine& machine) { machine.accept_pods = false; },
         .differences = {{"Allocatable `pods`", "status.allocatable.pods", "0"}}},
        {.name = "MooringsDefaultsAreSafer",
         .prepare =
             [](Machine& machine) {
               machine.omitted_flags = {"--rotate-certificates", "--anonymous-auth",
                                        "--authorization-mode", "--read-only-port"};
             },
         .settings = {"rotateCertificates", "authentication.anonymous", "authorization.mode",
                      "readOnlyPort"},
         .differences = {{"`rotateCertificates` is not set", "configz.rotateCertificates", "true"},
                         {"There is no `--config` file", "configz.authentication.anonymous.enabled",
                          "false"},
                         {"There is no `--config` file", "configz.authorization.mode", "Webhook"},
                         {"There is no `--config` file", "configz.readOnlyPort", "0"}}},
        {.name = "LabelsInEverySpelling",
         .flags = R"(--node-labels=bare,empty=,,rack=7, --node-labels twice=1,twice=2
       --node-labels=topology.kubernetes.io/zone=a,node.kubernetes.io/pool=b,kubelet.kubernetes.io/c
       --node-labels=kubernetes.io/hostname=other,node.kubernetes.io/instance-type=m5.large)",
         .prepare =
             [](Machine& machine) { machine.arguments = {"--node-labels= spaced = out ,x=y"}; },
         .expected = {{"metadata.labels.bare", ""},
                      {"metadata.labels.twice", "2"},
                      {"metadata.labels.spaced", "out"},
                      {"metadata.labels.kubernetes.io/hostname", "other"}}},
        {.name = "LabelsThatContradictTheMachine",
         .flags = "--node-labels=kubernetes.io/os=windows,kubernetes.io/arch=s390x",
         .expected = {{"metadata.labels.kubernetes.io/os", "linux"}}},
        {.name = "TaintsInEverySpelling",
         .flags = "--register-with-taints=a=b:NoSchedule,example.com/"
                  "c:NoExecute,d=:PreferNoSchedule,e:NoSchedule-",
         .expected = {{"spec.taints",
                       "a=b:NoSchedule example.com/c=:NoExecute d=:PreferNoSchedule "
                       "node.kubernetes.io/not-ready=:NoSchedule"}}},
        {.name = "RepeatedTaintsFlag",
         .flags = "--register-with-taints=a=b:NoSchedule --register-with-taints=c=d:NoSchedule"},
        {.name = "EmptyValuesAsTemplatesLeaveThem",
         .flags =
             R"(--node-labels= --register-with-taints= --cloud-provider= --node-ip= --provider-id=
       --hostname-override= --kube-reserved= --system-reserved= --eviction-hard= --reserved-cpus=
       --tls-cipher-suites= --tls-min-version= --config= --config-dir= --bootstrap-kubeconfig=
       --image-service-endpoint= --address= --cluster-dns= --feature-gates=)"},
        {.name = "GoSpellings",
         .flags = R"(--max_pods 0x20 --pods-per-core=+010 -v 2 -v=3 -v1 --register-node=T
       --enable-controller-attach-detach=0 --node-status-update-frequency=0.25m500ms
       --node-status-max-images=-1 --provider-id metal://a/b --version=false --)",
         .expected = {{"spec.providerID", "metal://a/b"}},
         .settings = {"maxPods", "podsPerCore", "nodeStatusUpdateFrequency",
                      "nodeStatusMaxImages"}},
        {.name = "NegativeAndZeroValuesOfUnusedSettings",
         .flags =
             R"(--volume-stats-agg-period=-1s --streaming-connection-idle-timeout=0 --pod-max-pids=-1
       --maximum-dead-containers=-1 --oom-score-adj=-999 --event-qps=0 --registry-qps=0
       --eviction-max-pod-grace-period=-1 --eviction-pressure-transition-period=0s)"},
        {.name = "ZeroCacheTimes",
         .flags = R"(--authentication-token-webhook --authentication-token-webhook-cache-ttl=0
       --authorization-webhook-cache-authorized-ttl=0s --authorization-webhook-cache-unauthorized-ttl=-1s)"},
        {.name = "HostNameInUpperCase",
         .hostname = "Upper.Example.COM",
         .node_name = "upper.example.com"},
        {.name = "HostNameOverrideInUpperCaseWithSpaces",
         .node_name = "overridden",
         .prepare =
             [](Machine& machine) { machine.arguments = {"--hostname-override= OverRidden "}; }},
        {.name = "AValueThatLooksLikeAFlag",
         .flags = "--provider-id --max-pods=1",
         .expected = {{"spec.providerID", "--max-pods=1"}}},
        {.name = "AnInvalidValueOfAnUnusedSetting",
         .flags = "--image-gc-high-threshold=101",
         .result = kRefusesToStart,
         .differences = {{"An invalid value in a setting about pods", "result", kJoins}}},
        {.name = "ServerDisabled",
         .flags = "--enable-server=false",
         .differences = {{"`enableServer` is false", "status.daemonEndpoints.kubeletEndpoint.Port",
                          "0"}}},
        {.name = "TlsSettingsOfAHardeningGuide",
         .flags = R"(--tls-min-version=VersionTLS12
       --tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305
       --tls-cipher-suites=TLS_RSA_WITH_AES_256_GCM_SHA384,TLS_AES_128_GCM_SHA256
       --tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256,TLS_RSA_WITH_3DES_EDE_CBC_SHA)",
         .settings = {"tlsMinVersion", "tlsCipherSuites"}},
        {.name = "ListeningLoggingAndFeatureGates",
         .flags = R"(--address=:: --logging-format=json --log-flush-frequency=1s --max-pods=0
       --feature-gates=RotateKubeletServerCertificate=true --pod-cidr=10.244.0.0/24
       --cluster-dns=10.96.0.10,fd00::a --resolv-conf=)",
         .prepare =
             [](Machine& machine) {
               machine.arguments = {"--kube-reserved= cpu = 1m , memory=1Ki,"};
             },
         .settings = {"address", "kubeReserved"}},
        {.name = "ServingFilesTogetherWithServerRotation",
         .flags = "--rotate-server-certificates --rotate-certificates"},
        {.name = "HostNameWithAnUnderscore",
         .hostname = "under_score",
         .result = kStaysOut,
         .kubelet_logs = "RFC 1123",
         .differences = {{"The node's name or a taint is one that the API server refuses", "result",
                          kRefusesToStart}}},
        {.name = "AnUnknownCipherSuiteAmongKnownOnes",
         .flags = "--tls-cipher-suites=TLS_NONE,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
         .result = kRefusesToStart,
         .differences = {{"`tlsCipherSuites` has an unknown name", "result", kJoins}}},
        {.name = "OldTlsVersion", .flags = "--tls-min-version=VersionTLS10"},
        {.name = "RegistrationOff",
         .flags = "--register-node=false",
         .result = kStaysOut,
         .kubelet_logs = R"(node \"$NAME\" not found)",
         .mooring_logs = "NodeNotCreated"},
        {.name = "VersionSetsTheReportedVersion",
         .flags = "--version=v1.34.3-gke.1",
         .expected = {{"status.nodeInfo.kubeletVersion", "v1.34.3-gke.1"}}},
        {.name = "VersionPrints", .flags = "--version", .result = kExits},
        {.name = "VersionRawPrints", .flags = "--version=raw", .result = kExits},
        {.name = "VersionOfAnotherRelease",
         .flags = "--version=v1.35.1",
         .result = kRefusesToStart,
         .differences = {{"`--version=vX` names another release", "result", kJoins}}},
        {.name = "Help", .flags = "-h", .result = kExits},
    });

const bool kOlder = AddCases(
    "FlagsOfKubelet130",
    {
        {.name = "CloudConfigAndOtherRemovedFlags",
         .flags =
             R"(--cloud-provider=external --node-ip=10.99.0.2 --cloud-config=$DIR/cloud.conf --register-schedulable
       --keep-terminated-pod-volumes=false --iptables-masquerade-bit=14 --iptables-drop-bit=15
       --pod-infra-container-image=pause:3.9)",
         .files = {{"cloud.conf", "[Global]\n"}},
         .release = "1.30"},
        {.name = "RegisterUnschedulable",
         .flags = "--register-schedulable=false",
         .expected = {{"spec.unschedulable", "true"}},
         .release = "1.30"},
        {.name = "KeepTerminatedPodVolumes",
         .flags = "--keep-terminated-pod-volumes",
         .expected = {{"metadata.annotations.volumes.kubernetes.io/keep-terminated-pod-volumes",
                       "true"}},
         .release = "1.30"},
    });

Case Refused(const std::string& name, const std::string& flags) {
  return {.name = name, .flags = flags, .result = kRefusesToStart};
}

const bool kRefused = AddCases(
    "RefusedFlags",
    {
        Refused("UnknownFlag", "--node-lables=a=b"),
        Refused("AnArgumentThatIsNotAFlag", "--register-node false"),
        Refused("LabelThatANodeMayNotSet", "--node-labels=node-role.kubernetes.io/master="),
        Refused("LabelWithABadValue", "--node-labels=a=b/c"),
        Refused("TaintWithoutAnEffect", "--register-with-taints=a=b"),
        Refused("TaintWithAnUnknownEffect", "--register-with-taints=a=b:Sometimes"),
        Refused("VersionThatIsNotOne", "--version=latest"),
        Refused("InTreeCloudProvider", "--cloud-provider=aws"),
        Refused("PortOutOfRange", "--port=65536"),
        Refused("NegativeMaxPods", "--max-pods=-1"),
        Refused("DurationWithoutAUnit", "--node-status-update-frequency=10"),
        Refused("UnknownCipherSuite", "--tls-cipher-suites=TLS_NONE"),
        Refused("UnknownAuthorizationMode", "--authorization-mode=RBAC"),
        Refused("UnknownEvictionSignal", "--eviction-hard=memory.free<1Gi"),
        Refused("UnknownReservedResource", "--kube-reserved=gpu=1"),
        Refused("NegativeReservation", "--system-reserved=cpu=-1"),
        Refused("TwoNodeIpsOfOneFamily", "--node-ip=10.99.0.2,10.99.0.3"),
        Refused("CertificateWithoutItsKey", "--tls-private-key-file="),
        Refused("UnspecifiedNodeIpInAPair", "--node-ip=0.0.0.0,fd00:99::2"),
        Refused("MissingClientCaFile", "--client-ca-file=$DIR/missing"),
        Refused("MissingKubeconfig", "--kubeconfig=$DIR/missing"),
        Refused("MissingConfigFile", "--config=$DIR/missing"),
        Refused("MissingConfigDirectory", "--config-dir=$DIR/missing"),
    });

bool IsUnknownToMooring(const std::string& flag) {
  // The second flag stops Mooring from starting if the first is accepted.
  return absl::StrContains(Mooring({"run", flag + "=1", "--config=/missing"}).err, "unknown flag");
}

TEST(KubeletHelp, ListsNoFlagThatMooringDoesNotKnow) {
  ASSERT_TRUE(IsUnknownToMooring("--no-such-flag"));
  for (const std::string& kubelet :
       {KubernetesDirectory("1.30") + "/kubelet", std::string("kubelet")}) {
    const Outcome help = Must(cluster::Run({.argv = {kubelet, "--help"}, .contained = true}));
    const RE2 pattern(R"(^ {2}(?:-\w,| {3}) (--[\w-]+))");
    int flags = 0;
    for (const absl::string_view line : absl::StrSplit(help.out, '\n')) {
      std::string flag;
      if (!RE2::PartialMatch(std::string(line), pattern, &flag)) continue;
      ++flags;
      EXPECT_FALSE(IsUnknownToMooring(flag)) << flag << " of " << kubelet;
    }
    EXPECT_GT(flags, 100);
  }
}

}  // namespace
}  // namespace mooring::e2e::parity
