#include "e2e/bench/report.h"

#include <algorithm>
#include <ctime>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/fs/files.h"
#include "tools/cluster/json.h"

namespace mooring::bench {
namespace {

double Median(const std::vector<double>& sorted) {
  return (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
}

std::string Number(double value) {
  return value >= 100 ? absl::StrFormat("%.0f", value) : absl::StrFormat("%.3g", value);
}

}  // namespace

void Report::Add(const std::string& measure, const std::string& unit, const std::string& who,
                 double value) {
  const auto found = std::ranges::find(rows_, measure, &Row::measure);
  std::vector<double>& samples =
      (found != rows_.end() ? *found : rows_.emplace_back(Row{measure, unit})).samples[who];
  samples.insert(std::ranges::upper_bound(samples, value), value);
}

std::string Report::Table() const {
  std::string text =
      "| Measure | Mooring | kubelet | Floor | To kubelet | To floor "
      "|\n|---|---|---|---|---|---|\n";
  for (const Row& row : rows_) {
    absl::StrAppend(&text, "| ", row.measure, row.unit.empty() ? "" : ", ", row.unit, " |");
    for (const char* who : {kMooring, kKubelet, kFloor}) {
      if (const auto found = row.samples.find(who); found != row.samples.end()) {
        const std::vector<double>& samples = found->second;
        absl::StrAppend(&text, " ", Number(Median(samples)));
        if (samples.size() > 1)
          absl::StrAppend(&text, " (", Number(samples.front()), "–", Number(samples.back()), ")");
      }
      text += " |";
    }
    for (const char* who : {kKubelet, kFloor}) {
      if (row.samples.contains(who) && Median(row.samples.at(who)) > 0) {
        absl::StrAppendFormat(&text, " %.3f",
                              Median(row.samples.at(kMooring)) / Median(row.samples.at(who)));
      }
      text += " |";
    }
    text += "\n";
  }
  return text;
}

std::string Report::Json() const {
  const auto format = [](std::string* out, const Row& row) {
    absl::StrAppend(out, "{\"measure\":", cluster::Json::Quote(row.measure),
                    ",\"unit\":", cluster::Json::Quote(row.unit));
    for (const auto& [who, samples] : row.samples)
      absl::StrAppend(out, ",\"", who, "\":[", absl::StrJoin(samples, ","), "]");
    *out += "}";
  };
  return absl::StrCat("[", absl::StrJoin(rows_, ",\n", format), "]\n");
}

std::string Report::Chart() const {
  constexpr double kLongestBar = 330;
  std::string body;
  int y = 16;
  for (const Row& row : rows_) {
    if (!row.samples.contains(kKubelet)) continue;
    double longest = 0;
    for (const auto& [who, samples] : row.samples) longest = std::max(longest, Median(samples));
    if (longest == 0) continue;
    absl::StrAppendFormat(&body, "<text x='10' y='%d'>%s</text>\n", y + 11, row.measure);
    for (const auto& [who, colour] :
         {std::pair(kMooring, "#1769aa"), {kKubelet, "#999"}, {kFloor, "#2e7d32"}}) {
      if (!row.samples.contains(who)) continue;
      const double median = Median(row.samples.at(who));
      const double width = std::max(1.0, kLongestBar * median / longest);
      absl::StrAppendFormat(&body,
                            "<rect x='300' y='%d' width='%.0f' height='13' fill='%s'/><text "
                            "x='%.0f' y='%d'>%s %s %s</text>\n",
                            y, width, colour, 306 + width, y + 11, who, Number(median), row.unit);
      y += 15;
    }
    y += 12;
  }
  return absl::StrFormat(
      "<svg xmlns='http://www.w3.org/2000/svg' width='760' height='%d' font-family='sans-serif' "
      "font-size='12'>\n"
      "<rect width='100%%' height='100%%' fill='white'/>\n%s<text x='10' y='%d'>Medians, each "
      "measure on its own scale. The kubelet also carries "
      "pod machinery: its memory and CPU are not like for like.</text>\n</svg>\n",
      y + 24, body, y + 10);
}

double ProcessStatus(int pid, const std::string& field) {
  const std::string status =
      base::RealFiles()->Read(absl::StrCat("/proc/", pid, "/status")).value();
  return std::stod(status.substr(status.find("\n" + field + ":") + field.size() + 2));
}

double ResidentMib(int pid, const std::string& field) { return ProcessStatus(pid, field) / 1024; }

absl::Duration CpuTime(int pid) {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
    throw std::runtime_error("cannot read a process's CPU time");
  return absl::DurationFromTimespec(time);
}

}  // namespace mooring::bench
