#include "e2e/harness/harness.h"

#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "base/fs/files.h"
#include "tools/cluster/authority.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {
namespace {

cluster::ClusterOptions& Configuration() {
  static cluster::ClusterOptions options;
  return options;
}

}  // namespace

void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

cluster::Cluster& TheCluster() {
  // It is never destroyed, because threads may use it until the test binary exits. Its programs
  // are killed when the namespace ends.
  static cluster::Cluster* const kCluster = [] {
    Configuration().approve_renewals = false;
    if (const char* release = std::getenv("MOORING_KUBERNETES")) {
      Configuration().programs_directory = KubernetesDirectory(release);
    }
    return Must(cluster::Cluster::Start(Configuration())).release();
  }();
  return *kCluster;
}

bool ConfigureCluster(cluster::ClusterOptions options) {
  Configuration() = std::move(options);
  return true;
}

std::string KubernetesDirectory(const std::string& release) {
  return Must(cluster::FindTool("kubernetes-" + release));
}

void Await(const std::string& what, const std::function<bool()>& condition,
           absl::Duration timeout) {
  if (!Eventually(condition, timeout)) throw std::runtime_error("timed out waiting for " + what);
}

bool Consistently(const std::function<bool()>& condition, absl::Duration period) {
  return !Eventually([&] { return !condition(); }, period);
}

Json Get(const std::string& path) {
  absl::StatusOr<Json> object = TheCluster().Call("GET", path);
  return absl::IsNotFound(object.status()) ? Json() : Must(std::move(object));
}

Json Create(const std::string& collection, const std::string& body) {
  return Must(TheCluster().Call("POST", collection, body));
}

Json Patch(const std::string& path, const std::string& body) {
  return Must(TheCluster().Call("PATCH", path, body));
}

void Delete(const std::string& path) { Must(TheCluster().Call("DELETE", path)); }

Outcome Kubectl(std::vector<std::string> args, const std::string& input) {
  return Must(TheCluster().Kubectl(std::move(args), input));
}

std::vector<AuditEvent> Audit(const cluster::AuditQuery& query) {
  return TheCluster().Audit(query);
}

void Apply(const std::string& path) {
  const Outcome outcome =
      Kubectl({"apply", "--validate=strict", "--warnings-as-errors", "-f", DataPath(path)});
  if (outcome.code != 0) throw std::runtime_error(outcome.err);
}

std::string ServiceAccountToken(const std::string& name) {
  return Create("/api/v1/namespaces/kube-system/serviceaccounts/" + name + "/token",
                "{}")["status"]["token"]
      .str();
}

std::string ClientFile(const std::string& user, const std::vector<std::string>& groups) {
  return WriteFile(
      Must(cluster::NewDirectory("client")) + "/client.pem",
      Must(TheCluster().authority().Issue({.common_name = user, .organizations = groups})));
}

std::string DataPath(const std::string& path) {
  const char* runfiles = std::getenv("TEST_SRCDIR");
  if (runfiles != nullptr) return absl::StrCat(runfiles, "/mooring/", path);
  return absl::StrCat(Must(base::RealFiles()->ReadLink("/proc/self/exe")), ".runfiles/mooring/",
                      path);
}

std::string MooringPath() {
  const char* program = std::getenv("MOORING_PROGRAM");
  return program != nullptr ? program : DataPath("mooring");
}

Outcome Mooring(std::vector<std::string> args) {
  args.insert(args.begin(), MooringPath());
  return Must(cluster::Run({.argv = std::move(args)}));
}

std::string ReadFile(const std::string& path) { return Must(base::RealFiles()->Read(path)); }

std::string WriteFile(const std::string& path, const std::string& content) {
  const auto files = base::RealFiles();
  Must(files->MakeDirectories(base::DirName(path), 0755));
  Must(base::ReplaceFile(*files, path, content, 0644));
  return path;
}

base::Certificate Leaf(const std::string& path) {
  const auto chain = base::ParseCertificates(base::RealFiles()->Read(path).value_or(""));
  return chain.ok() ? chain->front() : base::Certificate();
}

testing::AssertionResult Contains(const std::string& text, const std::string& part) {
  return testing::AssertionResult(text.find(part) != std::string::npos)
         << "looking for \"" << part << "\" in:\n"
         << text;
}

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::vector<std::string> ListDirectory(const std::string& path) {
  return Must(base::RealFiles()->List(path));
}

}  // namespace mooring::e2e
