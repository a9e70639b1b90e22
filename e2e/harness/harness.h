#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/pki/x509.h"
#include "gtest/gtest.h"
#include "tools/cluster/cluster.h"
#include "tools/cluster/namespace.h"

// What every end-to-end test shares. A helper that cannot do its job throws, which fails the test.
namespace mooring::e2e {

using cluster::AuditEvent;
using cluster::Eventually;
using cluster::HttpClient;
using cluster::Json;
using cluster::Outcome;
using cluster::Process;
using cluster::Reply;

inline constexpr char kNodes[] = "/api/v1/nodes";
inline constexpr char kCsrs[] = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
inline constexpr char kCsiNodes[] = "/apis/storage.k8s.io/v1/csinodes";
inline constexpr char kLeases[] = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

void Must(const absl::Status& status);
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

// Returns the test binary's one control plane, which starts on first use. It approves client CSRs
// only for machines made with the Node class.
cluster::Cluster& TheCluster();
// Call this at namespace scope: const bool kConfigured = ConfigureCluster({.scheduler = true});
bool ConfigureCluster(cluster::ClusterOptions options);
// Returns the directory in which tools/setup links another Kubernetes release, such as "1.30".
// TheCluster runs the release that $MOORING_KUBERNETES names, if that is set.
std::string KubernetesDirectory(const std::string& release);

// Works like Eventually, but throws "timed out waiting for WHAT".
void Await(const std::string& what, const std::function<bool()>& condition,
           absl::Duration timeout = absl::Seconds(90));
// Returns whether `condition` holds at every poll for `period`. It shows that nothing happens.
[[nodiscard]] bool Consistently(const std::function<bool()>& condition, absl::Duration period);

// These call the API server as an administrator. Get returns null for 404. Bodies are JSON, and
// Patch sends a merge patch.
Json Get(const std::string& path);
Json Create(const std::string& collection, const std::string& body);
Json Patch(const std::string& path, const std::string& body);
void Delete(const std::string& path);
Outcome Kubectl(std::vector<std::string> args, const std::string& input = "");
std::vector<AuditEvent> Audit(const cluster::AuditQuery& query);

// Runs `kubectl apply` on a file in the test's `data`.
void Apply(const std::string& path);
// Returns a new token for a service account in kube-system.
std::string ServiceAccountToken(const std::string& name);
// Writes a client certificate and its key to a new file, and returns the path.
std::string ClientFile(const std::string& user,
                       const std::vector<std::string>& groups = {"system:nodes"});

// Finds a file in the test's `data` by its path from the workspace's root.
std::string DataPath(const std::string& path);
// Returns $MOORING_PROGRAM if that is set, and otherwise the path of //:mooring.
std::string MooringPath();
// Runs `mooring ARGS` until it exits.
Outcome Mooring(std::vector<std::string> args);

std::string ReadFile(const std::string& path);
// Makes the directories, and replaces the file by a rename. Returns `path`.
std::string WriteFile(const std::string& path, const std::string& content);
bool Exists(const std::string& path);
std::vector<std::string> ListDirectory(const std::string& path);
// Returns the first certificate in a file, or an empty one if there is none.
base::Certificate Leaf(const std::string& path);

// Use this in EXPECT_TRUE, which then shows the text on failure.
testing::AssertionResult Contains(const std::string& text, const std::string& part);

}  // namespace mooring::e2e
