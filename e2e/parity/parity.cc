#include "e2e/parity/parity.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "e2e/harness/harness.h"
#include "e2e/parity/machine.h"
#include "e2e/parity/observe.h"
#include "gtest/gtest.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e::parity {
namespace {

using Failures = std::vector<std::string>;

// A kubelet spends most of its start waiting, so this many cases keep two cores busy.
constexpr int kCasesAtOnce = 8;

constexpr char kVersion[] = "status.nodeInfo.kubeletVersion";

// These hold whenever both programs join, unless the case expects a value for the fact.
std::vector<Difference> UsualDifferences(const Case& spec) {
  std::vector<Difference> usual = {
      {"The reported version", kVersion},
      {"No serving certificate", "status.conditions.ServingCertificateReady"}};
  if (!spec.release.empty()) {
    usual.push_back({"`kubeProxyVersion`", "status.nodeInfo.kubeProxyVersion"});
    usual.push_back({"In-tree volume plugins",
                     "csinode.annotations.storage.alpha.kubernetes.io/migrated-plugins"});
  }
  std::erase_if(usual, [&](const Difference& one) { return spec.expected.contains(one.fact); });
  return usual;
}

std::string ValueOf(const Facts& facts, const std::string& name) {
  return facts.contains(name) ? facts.at(name) : kAbsent;
}

Failures Compare(const Case& spec, const Facts& kubelet, const Facts& mooring) {
  Failures failures;
  std::set<std::string> names = {"result"};
  if (kubelet.at("result") == mooring.at("result")) {
    for (const auto& [name, value] : kubelet) names.insert(name);
    for (const auto& [name, value] : mooring) names.insert(name);
  }
  for (const Difference& usual : UsualDifferences(spec)) names.erase(usual.fact);
  for (const Difference& declared : spec.differences) {
    names.erase(declared.fact);
    const std::string ours = ValueOf(mooring, declared.fact);
    if (ours == ValueOf(kubelet, declared.fact)) {
      failures.push_back(absl::StrCat(declared.fact, " should differ, but both have ", ours));
    } else if (!declared.value.empty() && ours != declared.value) {
      failures.push_back(
          absl::StrCat(declared.fact, ": Mooring should have ", declared.value, ", not ", ours));
    }
  }
  for (const std::string& name : names) {
    if (ValueOf(kubelet, name) == ValueOf(mooring, name)) continue;
    failures.push_back(absl::StrCat(name, "\n  kubelet: ", ValueOf(kubelet, name),
                                    "\n  Mooring: ", ValueOf(mooring, name)));
  }
  return failures;
}

Failures CheckExpectations(const Case& spec, const Machine& machine, const Facts& kubelet) {
  Facts expected = spec.expected;
  expected["result"] = spec.result;
  Failures failures;
  for (const auto& [name, value] : expected) {
    if (ValueOf(kubelet, name) == machine.Expand(value)) continue;
    failures.push_back(absl::StrCat("The case is wrong about the kubelet. ", name, " is ",
                                    ValueOf(kubelet, name), ", not ", value));
  }
  return failures;
}

// Starts the program and returns its facts. A program can report some of them a moment after it is
// Ready, so the objects are read again for a while until `check` finds no failure.
Facts Observe(const Case& spec, Program program, Machine& machine,
              const std::function<Failures(const Facts&)>& check) {
  machine.Start(program);
  Facts fixed = {{"result", AwaitResult(spec, program, machine)}};
  if (fixed["result"] != kJoins) return fixed;
  fixed.merge(ReadSettings(spec, machine));
  if (spec.probe) spec.probe(machine, fixed);
  Facts all;
  const auto passes = [&] {
    all = ReadObjects(machine);
    all.insert(fixed.begin(), fixed.end());
    return check(all).empty();
  };
  // The caller reports the failures.
  (void)Eventually(passes, absl::Seconds(45));
  return all;
}

// Runs one program on a new machine. On failure, the end of its log is added to `failures`.
Facts RunProgram(const Case& spec, const Identity& identity, const Facts* kubelet,
                 Failures& failures) {
  Machine machine(spec, identity);
  const auto check = [&](const Facts& facts) {
    return kubelet != nullptr ? Compare(spec, *kubelet, facts)
                              : CheckExpectations(spec, machine, facts);
  };
  Facts facts;
  try {
    facts =
        Observe(spec, kubelet != nullptr ? Program::kMooring : Program::kKubelet, machine, check);
    failures = check(facts);
  } catch (const std::exception& error) {
    failures = {error.what()};
  }
  if (!failures.empty()) {
    failures.push_back(absl::StrCat("The log of ", kubelet != nullptr ? "Mooring" : "the kubelet",
                                    " ends:\n", cluster::Tail(machine.Log(), 12)));
  }
  return facts;
}

Failures RunCase(const Case& spec) {
  Identity identity{spec.hostname, spec.node_name, cluster::NewPort()};
  if (identity.hostname.empty()) identity.hostname = absl::StrCat("node-", identity.port);
  if (identity.node_name.empty()) identity.node_name = identity.hostname;
  Failures failures;
  try {
    const Facts kubelet = RunProgram(spec, identity, nullptr, failures);
    if (failures.empty()) RunProgram(spec, identity, &kubelet, failures);
  } catch (const std::exception& error) {
    failures.push_back(absl::StrCat("The machine could not be set up: ", error.what()));
  }
  return failures;
}

struct Entry {
  Case spec;
  const testing::TestInfo* test = nullptr;
  std::optional<Failures> failures;  // Set once the case has run, until it is reported.
};

std::map<std::string, Entry>& Entries() {
  static std::map<std::string, Entry> entries;
  return entries;
}

void RunSelectedCases() {
  StartSharedPrograms();
  std::vector<Entry*> selected;
  for (auto& [name, entry] : Entries()) {
    if (entry.test->should_run()) selected.push_back(&entry);
  }
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> workers(kCasesAtOnce);
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      for (size_t i = next++; i < selected.size(); i = next++) {
        selected[i]->failures = RunCase(selected[i]->spec);
      }
    });
  }
}

class CaseTest : public testing::Test {
 public:
  explicit CaseTest(Entry& entry) : entry_(entry) {}

  void TestBody() override {
    if (!entry_.failures) RunSelectedCases();
    if (!entry_.failures->empty()) ADD_FAILURE() << absl::StrJoin(*entry_.failures, "\n");
    entry_.failures.reset();

    const std::string page = ReadFile(DataPath("docs/kubelet-differences.md"));
    std::vector<Difference> differences = UsualDifferences(entry_.spec);
    std::ranges::copy(entry_.spec.differences, std::back_inserter(differences));
    for (const Difference& difference : differences) {
      EXPECT_TRUE(absl::StrContains(page, absl::StrCat("\n| ", difference.row, " |")))
          << "docs/kubelet-differences.md has no row \"" << difference.row << '"';
    }
  }

 private:
  Entry& entry_;
};

}  // namespace

bool AddCases(const std::string& suite, const std::vector<Case>& cases) {
  for (const Case& spec : cases) {
    Entry& entry = Entries()[absl::StrCat(suite, ".", spec.name)];
    entry.spec = spec;
    entry.test = testing::RegisterTest(suite.c_str(), spec.name.c_str(), nullptr, nullptr, __FILE__,
                                       __LINE__, [&entry] { return new CaseTest(entry); });
  }
  return true;
}

std::string Configuration(const std::string& fields) {
  return absl::StrCat("apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n",
                      fields, "\n");
}

}  // namespace mooring::e2e::parity
