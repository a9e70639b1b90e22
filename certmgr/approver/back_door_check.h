#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/env/env.h"
#include "base/event/handle.h"
#include "kube/client/client.h"
#include "proto/csr.pb.h"

namespace mooring::approver {

// Asks the API server whether kube-controller-manager would approve a bootstrap token's client CSR
// without evidence, and logs an error for as long as it would. It asks about the groups of the
// shipped token, and about those of the tokens that machines are seen to use. Used on the loop.
class BackDoorCheck {
 public:
  BackDoorCheck(base::Env& env, kube::Client& client);
  BackDoorCheck(const BackDoorCheck&) = delete;
  BackDoorCheck& operator=(const BackDoorCheck&) = delete;

  // Adds the requester of a CSR with evidence, unless it is a node.
  void AddRequester(const api::CsrSpec& spec);
  bool open() const;

 private:
  struct Subject {
    std::string user;
    bool open = false;
    base::Handle work;
  };
  using Groups = std::vector<std::string>;

  void Add(Groups groups, std::string user);
  void Ask(const Groups& groups, Subject& subject);
  void OnAnswer(const Groups& groups, Subject& subject, const absl::StatusOr<std::string>& reply);

  base::Env& env_;
  kube::Client& client_;
  std::map<Groups, Subject> subjects_;
};

}  // namespace mooring::approver
