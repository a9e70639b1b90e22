#include "kubelet/stats/stats_pages.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "base/log/metrics.h"
#include "base/util/text.h"
#include "boost/json/serialize.hpp"
#include "boost/json/value.hpp"

namespace mooring::kubelet {
namespace {

namespace json = boost::json;

// The pod's figures, in the form of a container's. It started with the earliest of them.
ContainerStats Total(const PodStats& pod) {
  ContainerStats total;
  for (const ContainerStats& container : pod.containers) {
    total.cpu_time += container.cpu_time;
    total.memory_working_set_bytes += container.memory_working_set_bytes;
    if (container.started == absl::UnixEpoch()) continue;  // The runtime did not say.
    if (total.started == absl::UnixEpoch() || container.started < total.started) {
      total.started = container.started;
    }
  }
  return total;
}

// Appends the metrics with `time` on each sample. Scrapers divide by the difference of two such
// times, so a slow link does not distort their rates.
void AppendWithTime(std::string& page, const base::MetricsText& metrics, absl::Time time) {
  const std::string stamp = absl::StrCat(" ", absl::ToUnixMillis(time));
  for (const absl::string_view line : absl::StrSplit(metrics.text(), '\n', absl::SkipEmpty())) {
    absl::StrAppend(&page, line, absl::StartsWith(line, "#") ? absl::string_view() : stamp, "\n");
  }
}

void AppendNodeMetrics(std::string& page, const StatsSample& sample) {
  base::MetricsText metrics;
  if (const auto& cpu_time = sample.machine.cpu_time) {
    metrics.Counter("node_cpu_usage_seconds_total", "The CPU time that the node has used.",
                    absl::ToDoubleSeconds(*cpu_time));
  }
  if (const auto& memory = sample.machine.memory) {
    metrics.Gauge("node_memory_working_set_bytes", "The node's working set.",
                  static_cast<double>(memory->working_set));
    metrics.Gauge("node_swap_usage_bytes", "The swap space that the node uses.",
                  static_cast<double>(memory->swap_usage));
  }
  AppendWithTime(page, metrics, sample.machine_time);
}

void AppendPodMetrics(std::string& page, const PodSample& sample) {
  // The format requires the samples of one name to be together.
  base::MetricsText container_cpu;
  base::MetricsText container_memory;
  base::MetricsText starts;
  base::MetricsText pod_cpu;
  base::MetricsText pod_memory;
  for (const PodStats& pod : sample.pods) {
    if (pod.containers.empty()) continue;
    for (const ContainerStats& container : pod.containers) {
      const base::MetricsText::Labels labels = {
          {"container", container.name}, {"namespace", pod.namespace_name}, {"pod", pod.name}};
      container_cpu.Counter("container_cpu_usage_seconds_total",
                            "The CPU time that the container has used since it started.",
                            absl::ToDoubleSeconds(container.cpu_time), labels);
      container_memory.Gauge("container_memory_working_set_bytes", "The container's working set.",
                             static_cast<double>(container.memory_working_set_bytes), labels);
      if (container.started == absl::UnixEpoch()) continue;
      starts.Gauge("container_start_time_seconds", "When the container started, in Unix time.",
                   absl::ToDoubleSeconds(container.started - absl::UnixEpoch()), labels);
    }
    const ContainerStats total = Total(pod);
    const base::MetricsText::Labels labels = {{"namespace", pod.namespace_name}, {"pod", pod.name}};
    pod_cpu.Counter("pod_cpu_usage_seconds_total",
                    "The CPU time that the pod's running containers have used.",
                    absl::ToDoubleSeconds(total.cpu_time), labels);
    pod_memory.Gauge("pod_memory_working_set_bytes", "The pod's working set.",
                     static_cast<double>(total.memory_working_set_bytes), labels);
  }
  for (const auto* metrics : {&container_cpu, &container_memory, &pod_cpu, &pod_memory}) {
    AppendWithTime(page, *metrics, sample.time);
  }
  page += starts.text();
}

// Kubernetes writes an unknown time as null.
json::value StartTime(absl::Time time) {
  return time == absl::UnixEpoch() ? json::value() : json::value(base::Rfc3339(time));
}

json::object Cpu(const std::string& time, absl::Duration used, std::optional<absl::Duration> rate) {
  json::object cpu{{"time", time}};
  if (rate) cpu["usageNanoCores"] = absl::ToInt64Nanoseconds(*rate);
  cpu["usageCoreNanoSeconds"] = absl::ToInt64Nanoseconds(used);
  return cpu;
}

json::object Interface(const InterfaceUsage& interface) {
  return {{"name", interface.name},
          {"rxBytes", interface.rx_bytes},
          {"rxErrors", interface.rx_errors},
          {"txBytes", interface.tx_bytes},
          {"txErrors", interface.tx_errors}};
}

json::object Network(const std::string& time, const std::vector<InterfaceUsage>& interfaces) {
  json::object network{{"name", ""}};
  json::array list;
  for (const InterfaceUsage& interface : interfaces) {
    // The kubelet repeats the figures of eth0, and of no other interface, at the top.
    if (interface.name == "eth0") network = Interface(interface);
    list.push_back(Interface(interface));
  }
  network["time"] = time;
  network["interfaces"] = std::move(list);
  return network;
}

json::object NodeSummary(const StatsSample& sample) {
  const MachineUsage& machine = sample.machine;
  const std::string time = base::Rfc3339(sample.machine_time);
  json::object node{{"nodeName", base::Printable(sample.node_name)}};
  node["startTime"] = StartTime(machine.booted.value_or(absl::UnixEpoch()));
  if (machine.cpu_time) node["cpu"] = Cpu(time, *machine.cpu_time, sample.rates.OfNode());
  if (const auto& memory = machine.memory) {
    node["memory"] =
        json::object{{"time", time},
                     {"availableBytes", std::max<int64_t>(0, memory->total - memory->working_set)},
                     {"usageBytes", memory->usage},
                     {"workingSetBytes", memory->working_set},
                     {"rssBytes", memory->rss},
                     {"pageFaults", memory->page_faults},
                     {"majorPageFaults", memory->major_page_faults}};
    node["swap"] = json::object{
        {"time", time},
        {"swapAvailableBytes", std::max<int64_t>(0, memory->swap_total - memory->swap_usage)},
        {"swapUsageBytes", memory->swap_usage}};
  }
  if (machine.interfaces && !machine.interfaces->empty()) {
    node["network"] = Network(time, *machine.interfaces);
  }
  if (const auto& disk = sample.filesystem) {
    node["fs"] =
        json::object{{"time", base::Rfc3339(sample.filesystem_time)},
                     {"availableBytes", disk->available},
                     {"capacityBytes", disk->capacity},
                     {"usedBytes", disk->used},
                     {"inodesFree", disk->inodes_free},
                     {"inodes", disk->inodes},
                     {"inodesUsed", std::max<int64_t>(0, disk->inodes - disk->inodes_free)}};
  }
  if (const auto& tasks = machine.tasks) {
    node["rlimit"] =
        json::object{{"time", time}, {"maxpid", tasks->limit}, {"curproc", tasks->count}};
  }
  return node;
}

void AddFigures(json::object& object, const std::string& time, const ContainerStats& figures,
                std::optional<absl::Duration> rate) {
  object["startTime"] = StartTime(figures.started);
  object["cpu"] = Cpu(time, figures.cpu_time, rate);
  object["memory"] =
      json::object{{"time", time}, {"workingSetBytes", figures.memory_working_set_bytes}};
}

json::object PodSummary(const PodStats& pod, const std::string& time, const CpuRates& rates) {
  json::object summary;
  summary["podRef"] =
      json::object{{"name", pod.name}, {"namespace", pod.namespace_name}, {"uid", pod.uid}};
  json::array containers;
  std::optional<absl::Duration> pod_rate = absl::ZeroDuration();
  for (const ContainerStats& container : pod.containers) {
    const std::optional<absl::Duration> rate = rates.Of(pod, container);
    pod_rate = pod_rate && rate ? std::optional(*pod_rate + *rate) : std::nullopt;
    json::object entry{{"name", container.name}};
    AddFigures(entry, time, container, rate);
    containers.push_back(std::move(entry));
  }
  if (!containers.empty()) AddFigures(summary, time, Total(pod), pod_rate);
  summary["containers"] = std::move(containers);
  return summary;
}

}  // namespace

std::string ResourceMetricsText(const StatsSample& sample) {
  std::string page;
  AppendNodeMetrics(page, sample);
  AppendPodMetrics(page, sample.pods);
  base::MetricsText outcome;
  outcome.Gauge("resource_scrape_error",
                "1 if some figures of the node or its pods could not be read, else 0.",
                sample.incomplete ? 1 : 0);
  return page + outcome.text();
}

std::string SummaryJson(const StatsSample& sample) {
  const std::string time = base::Rfc3339(sample.pods.time);
  json::array pods;
  for (const PodStats& pod : sample.pods.pods) pods.push_back(PodSummary(pod, time, sample.rates));
  json::object summary;
  summary["node"] = NodeSummary(sample);
  summary["pods"] = std::move(pods);
  return json::serialize(summary);
}

}  // namespace mooring::kubelet
