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

// The binary's one control plane, started on first use. Only a Node's renewals are approved there.
cluster::Cluster& TheCluster();
// At namespace scope: const bool kConfigured = ConfigureCluster({.scheduler = true});
bool ConfigureCluster(cluster::ClusterOptions options);

// Eventually, but throws "timed out waiting for WHAT".
void Await(const std::string& what, const std::function<bool()>& condition,
           absl::Duration timeout = absl::Seconds(90));
// Whether `condition` holds at every look for `period`. For showing that nothing happens.
[[nodiscard]] bool Consistently(const std::function<bool()>& condition, absl::Duration period);

// As an administrator. Get returns null for 404. Bodies are JSON; Patch is a merge patch.
Json Get(const std::string& path);
Json Create(const std::string& collection, const std::string& body);
Json Patch(const std::string& path, const std::string& body);
void Delete(const std::string& path);
Outcome Kubectl(std::vector<std::string> args, const std::string& input = "");
std::vector<AuditEvent> Audit(const cluster::AuditQuery& query);

// `kubectl apply` of a file in the test's `data`.
void Apply(const std::string& path);
// A new token for a service account in kube-system.
std::string ServiceAccountToken(const std::string& name);
// A client certificate and its key in a new file, whose path it returns.
std::string ClientFile(const std::string& user,
                       const std::vector<std::string>& groups = {"system:nodes"});

// A file in the test's `data`, by its path from the workspace's root.
std::string DataPath(const std::string& path);
// //:mooring, or $MOORING_PROGRAM.
std::string MooringPath();
// Runs `mooring ARGS` to its end.
Outcome Mooring(std::vector<std::string> args);

std::string ReadFile(const std::string& path);
// Makes the directories, and replaces the file by a rename. Returns `path`.
std::string WriteFile(const std::string& path, const std::string& content);
bool Exists(const std::string& path);
std::vector<std::string> ListDirectory(const std::string& path);
// The first certificate in a file. Empty if there is none.
base::Certificate Leaf(const std::string& path);

// For EXPECT_TRUE, which then shows the text.
testing::AssertionResult Contains(const std::string& text, const std::string& part);

}  // namespace mooring::e2e
