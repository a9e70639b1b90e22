#include "e2e/watch/running_approver.h"

#include <iostream>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "base/pki/testing/test_requests.h"
#include "e2e/harness/csrs.h"
#include "e2e/harness/story.h"
#include "tools/cluster/namespace.h"

namespace mooring::e2e {

RunningApprover::RunningApprover(const std::string& server) : port_(cluster::NewPort()) {
  Apply("deploy/approver.yaml");
  const std::string kubeconfig =
      WriteFile(Must(cluster::NewDirectory("approver")) + "/kubeconfig",
                TheCluster().Kubeconfig(
                    {.token = ServiceAccountToken("mooring-approver"), .server = server}));
  process_ = Must(Process::Start(
      {.argv = {MooringPath(), "approve", "--trust-node-status", "--kubeconfig", kubeconfig,
                absl::StrCat("--metrics-bind-address=127.0.0.1:", port_)}}));
}

RunningApprover::~RunningApprover() {
  if (Failed()) std::cerr << cluster::Tail(process_->err(), 20);
}

Reply RunningApprover::Readyz() const {
  return HttpClient({.port = port_, .tls = false}).Get("/readyz");
}

void RunningApprover::AwaitReady() const {
  Await("the approver to be ready", [this] { return Readyz().ok(); });
}

void CreateNode(const std::string& name, const std::string& address) {
  constexpr char kNode[] = R"({"metadata": {"name": "$0"},
      "status": {"addresses": [{"type": "InternalIP", "address": "$1"}]}})";
  Create(kNodes, absl::Substitute(kNode, name, address));
}

void FileCsr(const std::string& name, const std::string& node, const std::string& address,
             size_t padding) {
  const std::string user = "system:node:" + node;
  const NewCsr csr{.request = sim::TestRequest{.common_name = user, .sans = {address}}.Pem() +
                              std::string(padding, 'x'),
                   .name = name};
  HttpClient client({.port = TheCluster().port(),
                     .ca_file = TheCluster().ca_file(),
                     .client_file = ClientFile(user)});
  const Reply reply = client.Send({.method = "POST", .path = kCsrs, .body = csr.ToJson()});
  if (!reply.ok()) throw std::runtime_error(reply.body);
}

bool IsApproved(const std::string& csr) {
  return Csr{.object = Get(absl::StrCat(kCsrs, "/", csr))}.Has("Approved");
}

}  // namespace mooring::e2e
