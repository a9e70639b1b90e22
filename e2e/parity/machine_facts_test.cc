// Capacity, allocatable and node info, on machines with their own /proc, /sys and /etc files.
#include <string>

#include "absl/strings/str_cat.h"
#include "e2e/harness/harness.h"
#include "e2e/parity/machine.h"
#include "e2e/parity/parity.h"

namespace mooring::e2e::parity {
namespace {

constexpr char kOsImage[] = "status.nodeInfo.osImage";
constexpr char kMachineId[] = "status.nodeInfo.machineID";
constexpr char kSystemUuid[] = "status.nodeInfo.systemUUID";

// The machine has 64 GiB of memory and 2 GiB of swap.
constexpr char kMeminfo[] = R"(MemTotal:       67108864 kB
MemFree:        60000000 kB
MemAvailable:   60000000 kB
SwapTotal:       2097152 kB
SwapFree:        2097152 kB
)";

// Gives the machine eight CPUs, of which the last two are offline.
void TakeTwoOfEightCpusOffline(Machine& machine) {
  const std::string system = "/sys/devices/system";
  machine.Write(system + "/cpu/online", "0-5\n");
  machine.Write(system + "/cpu/possible", "0-7\n");
  machine.Write(system + "/cpu/present", "0-7\n");
  machine.Write(system + "/node/node0/meminfo", "Node 0 MemTotal: 67108864 kB\n");
  machine.Write(system + "/node/node0/distance", "10\n");
  for (int cpu = 0; cpu < 8; ++cpu) {
    const std::string directory = absl::StrCat(system, "/cpu/cpu", cpu);
    machine.Write(directory + "/online", cpu < 6 ? "1\n" : "0\n");
    machine.Link(absl::StrCat(system, "/node/node0/cpu", cpu), directory);
    if (cpu >= 6) continue;
    machine.Write(directory + "/topology/core_id", absl::StrCat(cpu / 2, "\n"));
    machine.Write(directory + "/topology/physical_package_id", "0\n");
  }
}

const bool kResources = AddCases(
    "Resources",
    {
        {.name = "SwapHugePagesAndReservations",
         .config = R"(kubeReserved: {cpu: 70m, memory: 1465Mi, ephemeral-storage: 1Mi, pid: "1000"}
systemReserved: {cpu: "0.0305", memory: 0.5G}
evictionHard: {memory.available: 7.5%, nodefs.available: 1M, pid.available: 1%})",
         .files = {{"/proc/meminfo", kMeminfo},
                   {"/sys/kernel/mm/hugepages/hugepages-64kB/nr_hugepages", "0\n"},
                   {"/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", "100\n"},
                   {"/sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages", "2\n"}},
         .directories = {"/sys/kernel/mm"},
         .expected = {{"status.capacity.memory", "64Gi"},
                      {"status.capacity.hugepages-2Mi", "200Mi"},
                      {"status.nodeInfo.swap.capacity", "2147483648"}}},
        {.name = "OfflineCpusReservedCpusAndNoHugePages",
         .flags = "--reserved-cpus=0-1,4 --kube-reserved=cpu=500m,memory=1Gi --pods-per-core=3",
         .directories = {"/sys/devices/system", "/sys/kernel/mm"},
         .prepare = TakeTwoOfEightCpusOffline,
         .expected = {{"status.capacity.cpu", "6"},
                      {"status.allocatable.cpu", "3"},
                      {"status.capacity.pods", "18"},
                      {"status.capacity.hugepages-2Mi", kAbsent}}},
        {.name = "OneThresholdReplacesAllTheDefaults",
         .config = "evictionHard: {nodefs.available: 5%}",
         .files = {{"/proc/meminfo", kMeminfo}},
         .expected = {{"status.allocatable.memory", "64Gi"}}},
        {.name = "OneThresholdMergedWithTheDefaults",
         .config = "evictionHard: {nodefs.available: 5%}\nmergeDefaultEvictionSettings: true",
         .files = {{"/proc/meminfo", kMeminfo}},
         .expected = {{"status.allocatable.memory", "65436Mi"}}},
        {.name = "EmptyThresholds", .config = "evictionHard: {}", .settings = {"evictionHard"}},
        {.name = "ZeroAndAHundredPercentSwitchThresholdsOff",
         .config = "evictionHard: {memory.available: 100%, nodefs.available: 0%, "
                   "imagefs.available: 0%, containerfs.available: 1%}",
         .files = {{"/proc/meminfo", kMeminfo}},
         .expected = {{"status.allocatable.memory", "64Gi"}}},
        {.name = "AllocatableIgnoresEviction",
         .flags = "--experimental-allocatable-ignore-eviction --eviction-hard=memory.available<1Gi",
         .files = {{"/proc/meminfo", kMeminfo}},
         .expected = {{"status.allocatable.memory", "64Gi"}}},
        {.name = "ShortOfInodesAndProcessIds",
         .flags = "--eviction-hard=nodefs.inodesFree<1T,pid.available<1G",
         .expected = {{"status.conditions.DiskPressure", "True KubeletHasDiskPressure"},
                      {"status.conditions.PIDPressure", "True KubeletHasInsufficientPID"}}},
        {.name = "NoLocalStorageIsolation",
         .config = "localStorageCapacityIsolation: false",
         .expected = {{"status.capacity.ephemeral-storage", kAbsent}}},
        {.name = "ReservationAboveCapacity",
         .flags = "--kube-reserved=memory=65Gi",
         .files = {{"/proc/meminfo", kMeminfo}},
         .result = kRefusesToStart,
         .differences = {{"More is reserved than the machine has", "result", kJoins}}},
        {.name = "ReservedCpuThatDoesNotExist",
         .flags = "--reserved-cpus=4000",
         .result = kRefusesToStart,
         .differences = {{"More is reserved than the machine has", "result", kJoins}}},
    });

const bool kNodeInfo = AddCases(
    "NodeInfo",
    {
        {.name = "FirmwareUuidAndSingleQuotes",
         .files = {{"/sys/class/dmi/id/product_uuid", "EC2A1B2C-0000-1111-2222-333344445555\n"},
                   {"/etc/os-release", "NAME=x\nPRETTY_NAME='Single Quoted'\n"}},
         .directories = {"/sys/class"},
         .expected = {{kSystemUuid, "EC2A1B2C-0000-1111-2222-333344445555"}}},
        {.name = "NoFirmwareUuidAndAnApostrophe",
         .files = {{"/etc/os-release",
                    "PRETTY_NAME=\"Fedora 19 (Schr\xC3\xB6"
                    "dinger's \\\"Cat\\\")\"\n"}},
         .directories = {"/sys/class"},
         .expected = {{kSystemUuid, "0123456789abcdef0123456789abcdef"}}},
        {.name = "EmptyMachineIdAndNoPrettyName",
         .files = {{"/etc/machine-id", ""}, {"/etc/os-release", "NAME=Minimal\n"}},
         .directories = {"/sys/class"},
         .expected = {{kMachineId, ""}, {kOsImage, "Linux"}}},
        {.name = "NoFilesInEtc",
         .files = {{"/usr/lib/os-release", "PRETTY_NAME=Unquoted"}},
         .directories = {"/sys/class"},
         .prepare =
             [](Machine& machine) {
               machine.Remove("/etc/machine-id");
               machine.Remove("/etc/os-release");
             },
         .expected = {{kMachineId, ""}, {kOsImage, "Unquoted"}}},
        {.name = "IdFilesNamedByFlags",
         .flags = "--machine-id-file=$DIR/missing,$DIR/machine-id --boot-id-file=$DIR/boot-id",
         .files = {{"machine-id", " from-a-flag\n"}, {"boot-id", "boot-7\n"}},
         .expected = {{kMachineId, "from-a-flag"}, {"status.nodeInfo.bootID", "boot-7"}}},
    });

// Creates the Node as an earlier kubelet on other hardware might have left it. It has no huge pages
// of the stale size, since the kubelet may subtract them from the memory in its first report.
void CreateStaleNode(Machine& machine) {
  Create(kNodes, machine.Expand(R"({"metadata": {"name": "$NAME",
      "labels": {"kubernetes.io/os": "windows", "kubernetes.io/hostname": "old", "theirs": "kept"},
      "annotations": {"alpha.kubernetes.io/provided-node-ip": "10.1.1.1", "theirs": "kept",
                      "volumes.kubernetes.io/controller-managed-attach-detach": "true"}},
    "spec": {"unschedulable": true, "podCIDR": "10.244.1.0/24"},
    "status": {"capacity": {"cpu": "99", "hugepages-16Gi": "0"},
               "allocatable": {"cpu": "99", "hugepages-16Gi": "0", "example.com/gone": "1"},
               "addresses": [{"type": "ExternalIP", "address": "10.1.1.1"}],
               "images": [{"names": ["old"], "sizeBytes": 1}],
               "nodeInfo": {"kubeProxyVersion": "v1.29.0", "bootID": "old"}}})"));
}

const bool kExisting = AddCases(
    "ExistingNode",
    {
        {.name = "StaleFieldsAreReplaced",
         .flags = "--enable-controller-attach-detach=false --register-with-taints=late:NoSchedule",
         .prepare = CreateStaleNode,
         .expected = {{"metadata.labels.theirs", "kept"},
                      {"status.capacity.hugepages-16Gi", kAbsent}}},
        {.name = "TheCloudProvidersAddressesAreKept",
         .flags = "--cloud-provider=external --node-ip=10.99.0.2",
         .prepare = CreateStaleNode,
         .expected = {{"status.addresses", "ExternalIP=10.1.1.1"}}},
        {.name = "NewLabelsAndAProviderId",
         .flags = "--node-labels=rack=7 --provider-id=metal://late",
         .prepare =
             [](Machine& machine) {
               Create(kNodes, machine.Expand(R"({"metadata": {"name": "$NAME"}})"));
             },
         .differences = {{"`--node-labels` on a Node that exists", "metadata.labels.rack", "7"}}},
    });

}  // namespace
}  // namespace mooring::e2e::parity
