#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"

namespace mooring::base {

// What a histogram keeps of the values that it has seen.
struct Distribution {
  explicit Distribution(const std::vector<double>& bounds);
  void Observe(double value);

  std::map<double, double> at_most;  // How many were at most each bound. The last is infinity.
  double sum = 0;
};

// One scrape in Prometheus' text format. Add the samples of one name together.
class MetricsText {
 public:
  using Labels = std::vector<std::pair<absl::string_view, std::string>>;

  void Gauge(absl::string_view name, absl::string_view help, double value,
             const Labels& labels = {});
  void Counter(absl::string_view name, absl::string_view help, double value,
               const Labels& labels = {});
  // Adds a counter whose established name lacks the _total that Prometheus asks of one.
  void Untyped(absl::string_view name, absl::string_view help, double value);
  void Histogram(absl::string_view name, absl::string_view help, const Distribution& values);

  const std::string& text() const { return text_; }

 private:
  void Describe(absl::string_view name, absl::string_view type, absl::string_view help);
  void Sample(absl::string_view name, double value, const Labels& labels);

  std::set<std::string, std::less<>> described_;
  std::string text_;
};

}  // namespace mooring::base
