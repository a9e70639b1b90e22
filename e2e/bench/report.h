#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace mooring::bench {

inline constexpr char kMooring[] = "mooring";
inline constexpr char kKubelet[] = "kubelet";
inline constexpr char kFloor[] = "floor";

// Holds samples by measure and by program. Measures keep the order in which they first came.
class Report {
 public:
  void Add(const std::string& measure, const std::string& unit, const std::string& who,
           double value);
  void Add(const std::string& measure, const std::string& who, absl::Duration time) {
    Add(measure, "ms", who, absl::ToDoubleMilliseconds(time));
  }

  // Returns medians, ranges and ratios, in Markdown.
  std::string Table() const;
  std::string Json() const;
  // Returns an SVG of the measures that were also taken for the kubelet.
  std::string Chart() const;

 private:
  struct Row {
    std::string measure;
    std::string unit;
    std::map<std::string, std::vector<double>> samples;  // Sorted.
  };

  std::vector<Row> rows_;
};

// Reads the resource use of a running process.
double ProcessStatus(int pid, const std::string& field);  // A number in /proc/PID/status.
double ResidentMib(int pid, const std::string& field = "VmRSS");
absl::Duration CpuTime(int pid);

}  // namespace mooring::bench
