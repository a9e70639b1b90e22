#include "base/log/metrics.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace mooring::base {
namespace {

std::string Number(double value) {
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  return absl::StrFormat("%.15g", value);
}

void AppendLabel(std::string* out, const MetricsText::Labels::value_type& label) {
  absl::StrAppend(
      out, label.first, "=\"",
      absl::StrReplaceAll(label.second, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}), "\"");
}

}  // namespace

Distribution::Distribution(const std::vector<double>& bounds) : at_most({{INFINITY, 0}}) {
  for (const double bound : bounds) at_most[bound] = 0;
}

void Distribution::Observe(double value) {
  for (auto bucket = at_most.lower_bound(value); bucket != at_most.end(); ++bucket)
    ++bucket->second;
  sum += value;
}

void MetricsText::Gauge(absl::string_view name, absl::string_view help, double value,
                        const Labels& labels) {
  Describe(name, "gauge", help);
  Sample(name, value, labels);
}

void MetricsText::Counter(absl::string_view name, absl::string_view help, double value,
                          const Labels& labels) {
  Describe(name, "counter", help);
  Sample(name, value, labels);
}

void MetricsText::Untyped(absl::string_view name, absl::string_view help, double value) {
  Describe(name, "untyped", help);
  Sample(name, value, {});
}

void MetricsText::Histogram(absl::string_view name, absl::string_view help,
                            const Distribution& values) {
  Describe(name, "histogram", help);
  for (const auto& [bound, count] : values.at_most)
    Sample(absl::StrCat(name, "_bucket"), count, {{"le", Number(bound)}});
  Sample(absl::StrCat(name, "_sum"), values.sum, {});
  Sample(absl::StrCat(name, "_count"), values.at_most.at(INFINITY), {});
}

void MetricsText::Describe(absl::string_view name, absl::string_view type, absl::string_view help) {
  if (!described_.emplace(name).second) return;
  absl::StrAppend(&text_, "# HELP ", name, " ", help, "\n# TYPE ", name, " ", type, "\n");
}

void MetricsText::Sample(absl::string_view name, double value, const Labels& labels) {
  absl::StrAppend(&text_, name);
  if (!labels.empty()) absl::StrAppend(&text_, "{", absl::StrJoin(labels, ",", AppendLabel), "}");
  absl::StrAppend(&text_, " ", Number(value), "\n");
}

}  // namespace mooring::base
