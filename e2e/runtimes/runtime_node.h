#pragma once

#include <memory>
#include <string>
#include <vector>

#include "e2e/harness/node.h"
#include "e2e/harness/relay.h"

namespace mooring::e2e {

enum class Language { kCpp, kPython };

// A node on which one of the example runtimes runs pods. It reaches the API server through `link`.
class RuntimeNode {
 public:
  // The runtime's language is added to `name`.
  RuntimeNode(Language language, const std::string& name);
  ~RuntimeNode();

  // Starts the agent, and the Python runtime beside it unless that is still running.
  void Start();
  // Starts it, and waits until it serves.
  void Join();

  // Creates a pod named after the node and `name`, which runs `script` in a shell. `spec` and
  // `container` are further JSON members, each followed by a comma. Returns the pod's name.
  std::string AddPod(const std::string& name, const std::string& script,
                     const std::string& spec = R"("restartPolicy":"Never",)",
                     const std::string& container = "");
  // Returns the pod once it is in that phase.
  Json AwaitPhase(const std::string& pod, const std::string& phase);
  void AwaitGone(const std::string& pod);

  // Returns the path of a file that pods and the test share.
  std::string File(const std::string& name) const { return node.directory() + "/" + name; }
  // Returns a shell command that waits for File(name), for two minutes at most.
  std::string Until(const std::string& name) const;
  // Returns the ID that a pod has written to File(name), once it has.
  int AwaitPid(const std::string& name);

  Relay link;
  Node node;

 private:
  const Language language_;
  std::unique_ptr<Process> python_;
};

std::string PodPath(const std::string& pod);
// Returns the status of the pod's first container.
Json ContainerStatus(const Json& pod);
// Whether a process is running, and is not just waiting to be reaped.
bool Alive(int pid);
std::unique_ptr<Process> StartKubectl(std::vector<std::string> args, const std::string& input = "");

// A running `kubectl port-forward` to one port of a pod.
struct ForwardedPort {
  ForwardedPort(const std::string& pod, int remote_port);

  std::unique_ptr<Process> kubectl;
  int port = 0;  // Where it listens on loopback.
};

}  // namespace mooring::e2e
