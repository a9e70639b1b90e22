#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "e2e/harness/harness.h"
#include "e2e/parity/parity.h"
#include "tools/cluster/process.h"

namespace mooring::e2e::parity {

enum class Program { kKubelet, kMooring };

// What the two machines of a case have in common.
struct Identity {
  std::string hostname;
  std::string node_name;
  int port = 0;
};

// Gives the API server further flags. The function runs inside the test's namespace, so it may
// write files. Call this at namespace scope.
bool ConfigureApiServer(const std::function<std::vector<std::string>()>& api_server_flags);
// Starts the control plane and the container runtime that all machines share.
void StartSharedPrograms();

// The machine that a case describes, on which one program runs. Both programs run contained, so
// they have the same user and the same view of /proc, /sys and /var. The machine's /etc is
// read-only. By default the node has a kubeconfig with a client certificate, and a serving
// certificate in files.
class Machine {
 public:
  Machine(const Case& spec, Identity identity);
  // Kills the program, and deletes the node's objects from the cluster.
  ~Machine();

  const std::string& directory() const { return directory_; }
  const std::string& node_name() const { return identity_.node_name; }
  std::string node_path() const { return std::string(kNodes) + "/" + node_name(); }
  int port() const { return identity_.port; }
  // Replaces $DIR, $NAME and $SERVER.
  std::string Expand(const std::string& text) const;

  // These are for Case::prepare and Case::probe. Paths are as in Case::files.
  void Write(const std::string& path, const std::string& content, int mode = 0644);
  void Link(const std::string& path, const std::string& target);
  void Remove(const std::string& path);
  // Returns where the test finds a file of the machine.
  std::string Path(const std::string& path) const;
  // Writes a kubeconfig. `cluster` and `user` are fields in YAML's flow style. If one is empty, the
  // kubeconfig has the usual server and CA, or the node's client certificate.
  void WriteKubeconfig(const std::string& cluster, const std::string& user = "",
                       const std::string& path = "kubeconfig");
  // Replaces the node's kubeconfig by a bootstrap kubeconfig with a new token.
  void UseBootstrapToken(const std::string& cluster = "");
  void Ip(const std::string& lines);
  // Keeps an object, such as a server, alive for as long as the machine.
  void Keep(std::shared_ptr<void> object) { kept_.push_back(std::move(object)); }
  // Waits for three more status reports. The case must set the report frequency.
  void AwaitReports() const;

  // Arguments that follow the case's flags, and the program's environment.
  std::vector<std::string> arguments;
  std::map<std::string, std::string> env;
  // The names of usual flags that the program does not get.
  std::set<std::string> omitted_flags;
  // Whether Mooring gets --accept-pods, the only flag that the kubelet does not get.
  bool accept_pods = true;

  void Start(Program program);
  Process& process() { return *process_; }
  std::string Log() const { return process_ ? process_->out() + process_->err() : ""; }

 private:
  void MakeFiles();
  void MakeNetwork();
  std::vector<std::string> Flags() const;

  const Case& spec_;
  const Identity identity_;
  const std::string directory_;
  cluster::MachineView view_;
  std::vector<std::shared_ptr<void>> kept_;
  std::unique_ptr<Process> process_;
};

}  // namespace mooring::e2e::parity
