#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/event/testing/sim_loop.h"
#include "base/pki/x509.h"
#include "kube/testing/model_server.h"
#include "proto/csr.pb.h"

namespace mooring::sim {

inline constexpr char kNodeName[] = "sim";

// The rest of a simulated cluster: an approver and signer, a cloud controller, the node lifecycle
// controller and the garbage collector.
class Controllers {
 public:
  enum class Approver { kPrompt, kAbsent, kDenying, kGarbling };

  Controllers(SimLoop& loop, ModelServer& server);

  // Makes a new CA the signer, and returns its common name.
  std::string ReplaceCa();
  const base::Certificate& ca() const { return ca_; }
  // Backdated by five minutes, as kube-controller-manager does.
  std::string Issue(const base::Names& names, const std::string& public_key) const;
  // Gives the Node this IP, as its cloud provider.
  void SetCloudAddress(const std::string& ip);
  // Call this after the server has been restored. The controllers then look at everything anew.
  void NoteRestore();
  // When the server last took a write of the Lease by the node, on the monotonic clock.
  std::optional<base::MonoTime> last_heartbeat() const { return last_heartbeat_; }

  Approver approver = Approver::kPrompt;
  bool cloud_running = true;
  // A controller that removes this label from the Node whenever it appears. Empty: there is none.
  std::string stripped_label;
  // Whether a second machine renews the Lease and reports a status under the node's name.
  bool twin_running = false;
  absl::Duration lifetime = absl::Hours(24);

 private:
  void Tick();
  void Answer(api::Csr& csr) const;
  void WriteAsTwin();
  void WriteAddresses();
  void OnChange(const ModelServer::Change& change);

  SimLoop& loop_;
  ModelServer& server_;
  int ca_count_ = 0;
  std::shared_ptr<const base::Signer> ca_key_;
  base::Certificate ca_;
  std::string cloud_address_;
  std::vector<std::string> unanswered_;
  bool uninitialised_ = false;
  bool node_deleted_ = false;
  bool marked_unknown_ = false;
  std::optional<base::MonoTime> last_heartbeat_;
  base::MonoTime next_twin_write_;
  base::Handle subscription_;
  base::Handle tick_;
  base::Handle addresses_;
};

}  // namespace mooring::sim
