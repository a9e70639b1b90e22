// The KubeletConfiguration file and its drop-ins.
#include <string>

#include "e2e/parity/machine.h"
#include "e2e/parity/parity.h"

namespace mooring::e2e::parity {
namespace {

const bool kAccepted = AddCases(
    "ConfigFile",
    {
        {.name = "Defaults",
         .config = "# Nothing is set.",
         .settings = {"maxPods", "nodeStatusUpdateFrequency", "nodeStatusReportFrequency",
                      "nodeLeaseDurationSeconds", "nodeStatusMaxImages", "evictionHard", "address",
                      "authentication.webhook", "authorization.webhook", "registerNode",
                      "enableControllerAttachDetach", "enableDebuggingHandlers",
                      "healthzBindAddress"}},
        {.name = "ZerosAndNullsMeanTheDefaults",
         .config = R"(maxPods: 0
nodeStatusUpdateFrequency: 0s
nodeStatusReportFrequency: 0s
nodeLeaseDurationSeconds: 0
address: ""
providerID: null
kubeReserved:
registerWithTaints: []
registerNode: ~
authentication: {webhook: {cacheTTL: 0s}, x509: {}}
authorization: {mode: "", webhook: {cacheAuthorizedTTL: 0s, cacheUnauthorizedTTL: 0s}})",
         .expected = {{"status.capacity.pods", "110"}},
         .settings = {"nodeStatusUpdateFrequency", "nodeStatusReportFrequency", "address",
                      "nodeLeaseDurationSeconds", "authentication.webhook",
                      "authorization.webhook"}},
        {.name = "NegativeValuesOfUnusedSettings",
         .config = "volumeStatsAggPeriod: -1s\npodPidsLimit: -1\noomScoreAdj: "
                   "-999\nevictionMaxPodGracePeriod: -1"},
        {.name = "YamlOfEveryKind",
         .config = R"(enableControllerAttachDetach: no
registerNode: Yes
maxPods: 0x20
podsPerCore: 1_0
nodeLeaseDurationSeconds: 50.0
nodeStatusMaxImages: 010
kubeReserved: &reserved {cpu: 100m, memory: "1e8"}
systemReserved:
  <<: *reserved
  cpu: '0.25'
providerID: >-
  metal://folded
registerWithTaints:
- {key: a, value: b, effect: NoSchedule, unknown: 1}
- {key: c, effect: NoExecute}
---
kind: Other)",
         .expected = {{"spec.providerID", "metal://folded"}},
         .settings = {"maxPods", "podsPerCore", "nodeLeaseDurationSeconds", "nodeStatusMaxImages"}},
        {.name = "SettingsOfAManagedCluster",
         .config = R"(address: 0.0.0.0
authentication: {anonymous: {enabled: false}, webhook: {enabled: true, cacheTTL: 2m0s}}
authorization: {mode: Webhook, webhook: {cacheAuthorizedTTL: 5m0s, cacheUnauthorizedTTL: 30s}}
cgroupDriver: cgroupfs
clusterDNS: [10.100.0.10]
clusterDomain: cluster.local
containerLogMaxSize: 10Mi
crashLoopBackOff: {}
evictionHard: {memory.available: 100Mi, nodefs.available: 10%, nodefs.inodesFree: 5%}
evictionSoft: {memory.available: 200Mi}
evictionSoftGracePeriod: {memory.available: 1m30s}
featureGates: {RotateKubeletServerCertificate: true}
hairpinMode: hairpin-veth
kubeReserved: {cpu: 70m, ephemeral-storage: 1Mi, memory: 574Mi}
logging: {verbosity: 2, flushFrequency: 0, options: {json: {infoBufferSize: "0"}}}
maxPods: 29
memorySwap: {}
memoryThrottlingFactor: 0.9
providerID: aws:///us-west-2a/i-0123456789abcdef0
serializeImagePulls: false
shutdownGracePeriod: 0s
tlsCipherSuites: [TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305])",
         .expected = {{"status.allocatable.pods", "29"}},
         .settings = {"evictionHard", "kubeReserved", "tlsCipherSuites", "logging.verbosity"}},
        {.name = "JsonWithTabs",
         .flags = "--config=kubelet.json",
         .files =
             {{"kubelet.json",
               "{\n\t\"kind\":\"KubeletConfiguration\",\n\t\"apiVersion\":\"kubelet.config.k8s."
               "io\\/v1beta1\",\n\t\"maxPods\":17,\"providerID\":\"aws:\\/\\/\\u0061\"\n}"}},
         .expected = {{"status.capacity.pods", "17"}, {"spec.providerID", "aws://a"}}},
        {.name = "WrittenOnWindows",
         .flags = "--config=config.yaml",
         .files = {{"config.yaml",
                    "\xEF\xBB\xBF---\r\nkind: KubeletConfiguration\r\napiVersion: "
                    "kubelet.config.k8s.io/v1beta1\r\nmaxPods: 17\r\n"}},
         .expected = {{"status.capacity.pods", "17"}}},
        {.name = "UnknownAndRepeatedKeys",
         .config = "fromTheFuture: {a: 1}\nmaxPods: 5\nmaxPods: 6\nauthentication: {unknown: true}",
         .expected = {{"status.capacity.pods", "6"}}},
        {.name = "KeyInTheWrongCase",
         .config = "MaxPods: 5",
         .expected = {{"status.capacity.pods", "110"}},
         .differences = {{"A configuration key in the wrong case", "result", kRefusesToStart}}},
        {.name = "AFlagOverridesABadValue",
         .flags = "--kube-reserved=cpu=100m",
         .config = "kubeReserved: {cpu: many}\nhealthzBindAddress: localhost"},
        {.name = "FlagsReplaceWholeMapsAndLists",
         .flags = "--kube-reserved=cpu=200m --eviction-hard=nodefs.available<1% "
                  "--register-with-taints=flag:NoSchedule",
         .config = R"(kubeReserved: {memory: 1Gi}
evictionHard: {memory.available: 1Gi}
registerWithTaints: [{key: file, effect: NoSchedule}]
nodeStatusUpdateFrequency: 7s)",
         .settings = {"kubeReserved", "evictionHard", "nodeStatusReportFrequency"}},
    });

const bool kDropIns = AddCases(
    "DropIns",
    {
        {.name = "WithoutAConfigFileThereAreNoDefaultThresholds",
         .flags = "--config-dir=$DIR/conf.d",
         .files = {{"conf.d/00-k3s-defaults.conf",
                    Configuration("evictionHard: {nodefs.available: 5%}")}},
         .expected = {{"configz.evictionHard.nodefs.available", "5%"},
                      {"configz.evictionHard.memory.available", kAbsent}},
         .settings = {"evictionHard"}},
        {.name = "WithoutAConfigFileOrThresholds",
         .flags = "--config-dir=$DIR/conf.d",
         .files = {{"conf.d/10.conf",
                    Configuration("maxPods: 9\nmergeDefaultEvictionSettings: true")}},
         .settings = {"evictionHard"}},
        {.name = "WithAConfigFileTheyAddToTheDefaultThresholds",
         .flags = "--config-dir=$DIR/conf.d",
         .config = "maxPods: 9",
         .files = {{"conf.d/10.conf", Configuration("evictionHard: {nodefs.available: 5%}")}},
         .expected = {{"configz.evictionHard.memory.available", "100Mi"}},
         .settings = {"evictionHard"}},
        {.name = "NullRemovesTheThresholds",
         .flags = "--config-dir=$DIR/conf.d",
         .config = "maxPods: 9",
         .files = {{"conf.d/10.conf", Configuration("evictionHard: null\nmaxPods: null")}},
         .expected = {{"status.capacity.pods", "110"}},
         .settings = {"evictionHard"}},
        {.name = "MergeInTheOrderOfADirectoryWalk",
         .flags = "--config-dir=$DIR/conf.d",
         .config = "kubeReserved: {cpu: 100m, memory: 1Gi}\nregisterWithTaints: [{key: a, effect: "
                   "NoSchedule}]",
         .files = {{"conf.d/10.conf",
                    Configuration(
                        "maxPods: 10\nkubeReserved: {cpu: null, ephemeral-storage: 1Mi}")},
                   {"conf.d/9/1.conf", Configuration("maxPods: 11\nproviderID: a://nested")},
                   {"conf.d/9.conf", Configuration("maxPods: 12\nnodeStatusUpdateFrequency: 7s")},
                   {"conf.d/.hidden.conf",
                    Configuration("registerWithTaints: [{key: b, effect: NoSchedule}]")},
                   {"conf.d/99.conf.bak", Configuration("maxPods: 13")},
                   {"conf.d/99.yaml", "not: [yaml"}},
         .expected = {{"status.capacity.pods", "12"}, {"spec.providerID", "a://nested"}},
         .settings = {"kubeReserved", "nodeStatusReportFrequency"}},
        {.name = "KeyInTheWrongCase",
         .flags = "--config-dir=$DIR/conf.d",
         .files = {{"conf.d/10.conf", Configuration("providerId: a://b")}},
         .expected = {{"spec.providerID", "a://b"}},
         .differences = {{"A configuration key in the wrong case", "result", kRefusesToStart}}},
        {.name = "TheDirectoryIsOneFile",
         .flags = "--config-dir=$DIR/conf.d/one.conf",
         .files = {{"conf.d/one.conf", Configuration("maxPods: 9")}},
         .expected = {{"status.capacity.pods", "9"}}},
        {.name = "TheDirectoryIsALink",
         .flags = "--config-dir=$DIR/link",
         .files = {{"conf.d/10.conf", Configuration("providerID: a://b")}},
         .prepare = [](Machine& machine) { machine.Link("link", "conf.d"); },
         .differences = {{"`--config-dir` is a symbolic link", "spec.providerID", "a://b"}}},
        {.name = "EmptyFile",
         .flags = "--config-dir=$DIR/conf.d",
         .files = {{"conf.d/10.conf", ""}},
         .result = kRefusesToStart,
         .differences = {{"An empty drop-in file", "result", kJoins}}},
    });

Case Refused(const std::string& name, const std::string& text) {
  return {.name = name,
          .flags = "--config=$DIR/bad.yaml",
          .files = {{"bad.yaml", text}},
          .result = kRefusesToStart};
}

const bool kRefused =
    AddCases("RefusedConfigFile",
             {
                 Refused("Empty", ""),
                 Refused("NoKind", "maxPods: 5\n"),
                 Refused("AnotherVersion",
                         "apiVersion: kubelet.config.k8s.io/v2\nkind: KubeletConfiguration\n"),
                 Refused("NotYaml", Configuration("maxPods: [5")),
                 Refused("TextForANumber", Configuration("maxPods: many")),
                 Refused("QuotedNumber", Configuration("maxPods: \"5\"")),
                 Refused("NumberForADuration", Configuration("nodeStatusUpdateFrequency: 10")),
                 Refused("NegativeLeaseDuration", Configuration("nodeLeaseDurationSeconds: -1")),
                 Refused("ThresholdOverAHundredPercent",
                         Configuration("evictionHard: {memory.available: 101%}")),
             });

}  // namespace
}  // namespace mooring::e2e::parity
