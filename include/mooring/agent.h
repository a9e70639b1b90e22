#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "mooring/agent_group.h"
#include "mooring/facts.h"
#include "mooring/http.h"
#include "mooring/log.h"
#include "mooring/options.h"
#include "mooring/pod.h"
#include "mooring/pod_services.h"
#include "mooring/pod_stats.h"
#include "mooring/status.h"
#include "mooring/streams.h"

namespace mooring::kubelet {

// The Node object as it is stored in the cluster.
struct Node {
  std::string name;
  std::string uid;
  std::map<std::string, std::string> labels;
  std::map<std::string, std::string> annotations;
  std::string provider_id;
  std::vector<std::string> pod_cidrs;
  bool unschedulable = false;
  std::vector<Taint> taints;
  std::vector<Address> addresses;
  std::vector<Condition> conditions;
};

// The functions that an embedder plugs in. All are optional. Each runs on a thread of its own, so
// it may block, throw and call the Agent, including Stop. Except for the handlers of routes and
// streams, a call that takes longer than 30 s shows as the wait HookNotReturning. Each `on_` hook
// handles one event at a time. While it is busy, the events about one object merge into the latest.
struct Hooks {
  // Receives the log. If it is unset, the log goes to stderr in klog's format.
  LogSink log;

  // Called after each change to the Node, and with null while there is no Node.
  std::function<void(const Node*)> on_node;
  // Called with each new client or serving certificate.
  std::function<void(CertificateKind, const CertificateInfo&)> on_certificate;
  // Called for each change to a pod that is bound to this node. Setting it lets the scheduler send
  // pods. If it falls far behind, it is not told of pods that were both created and deleted
  // meanwhile.
  std::function<void(const Pod&, bool deleted)> on_pod;
  // Returns the pods for /pods, each as JSON. If it is unset, /pods lists the pods that the API
  // server has bound to this node.
  std::function<absl::StatusOr<std::vector<std::string>>()> list_pods;
  // Called last of all if the Agent has stopped by itself, under Options::stop_on_node_deleted. It
  // is not called once Stop has been.
  std::function<void()> on_stopped;

  // These handle routes of the secure port as raw HTTP, once the client is authenticated and
  // authorised. Each request gets a thread of its own. Most runtimes want `streams` instead.
  HttpHandler container_logs;
  HttpHandler exec;
  HttpHandler attach;
  HttpHandler port_forward;
  std::map<std::string, HttpHandler> routes;  // By path prefix. docs/port.md says who may call.

  // Called with every pod of the node once the first list is complete, after `on_pod` has been
  // called for each and on the same thread. Whatever else runs on the machine is an orphan. After a
  // cached list it is called once more, with the first live one. Setting it lets the scheduler send
  // pods.
  std::function<void(const std::vector<Pod>&, PodListSource)> on_pods_listed;
  // The handlers for kubectl's logs, exec, attach and port-forward. Where a raw handler above is
  // set too, the raw one is used. With neither, kubectl says that the node does not support the
  // command.
  StreamHandlers streams;
  // Returns what the pods use now, for /metrics/resource and /stats/summary.
  std::function<absl::StatusOr<std::vector<PodStats>>()> pod_stats;
};

// A request for Agent::Call.
struct ApiRequest {
  std::string method = "GET";                     // The HTTP method.
  std::string target;                             // The path and query, already escaped.
  std::string body;                               // It is empty for a GET.
  std::string content_type = "application/json";  // The type of the body.
  absl::Duration timeout = absl::Seconds(10);     // It covers connecting, retries and the reply.
};

// Makes this machine a member of a cluster and keeps it one. Every method is safe on any thread.
// A process may run several, which share nothing unless they are in one AgentGroup. None exits the
// process, handles a signal or throws an exception.
//
// Methods that wait fail with DeadlineExceeded, or with Cancelled if the Agent is not running.
class Agent {
 public:
  // Checks the options and the files that they name, and writes nothing. It skips the check of a
  // file that does not answer within 10 s. ResourceExhausted means that the process has no thread
  // or descriptor to spare.
  static absl::StatusOr<std::unique_ptr<Agent>> Create(Options options, Hooks hooks = {});
  // Does the same with the kubelet's flags, as `main` receives them.
  static absl::StatusOr<std::unique_ptr<Agent>> Create(int argc, const char* const* argv,
                                                       Hooks hooks = {});

  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  // Stops the Agent, and waits for every hook to return. A hook must not destroy the Agent.
  ~Agent();

  // Binds the ports, locks the certificate directory and returns. It fails only if it cannot do
  // that. Any later trouble is a Wait in Status(). An Agent starts once.
  absl::Status Start();

  // Stops all work and waits for the hooks that are running, even if the Agent is already stopping.
  // No hook is called after it returns, not even `log`. When a hook calls it, it does not wait for
  // that hook or for others that have called it too. The Node stays in the cluster.
  //
  // If a write hangs, the certificate directory stays locked until that write returns.
  void Stop();
  // Reports NotReady with this message, waiting up to `timeout` for that, then stops.
  absl::Status StopNotReady(const std::string& message, absl::Duration timeout = absl::Seconds(2));

  // Replaces the facts that `source` has reported. Empty Facts withdraw them. A change is reported
  // at once, and a burst of changes in one write. Facts set before Start are in the first report.
  // InvalidArgument names what a node could not report, and then nothing changes.
  absl::Status SetFacts(const std::string& source, Facts facts);

  // Runs `check` every `period`. The node is not Ready while it fails, throws, or has not returned
  // for three periods. Adding a name again is AlreadyExists.
  absl::Status AddHealthCheck(const std::string& name, std::function<absl::Status()> check,
                              absl::Duration period = absl::Seconds(10));

  // Unless the Agent is running, only the node's name is filled in.
  AgentStatus Status() const;
  // Waits until this Agent has written the Node's status once.
  absl::Status WaitForFirstReport(absl::Duration timeout = absl::InfiniteDuration());
  // Waits until this Agent has reported the Node as Ready.
  absl::Status WaitForReady(absl::Duration timeout = absl::InfiniteDuration());

  // Replaces a certificate now, and returns the new one once it is in use. After a timeout the
  // rotation goes on. FailedPrecondition if Mooring does not rotate that certificate.
  absl::StatusOr<CertificateInfo> Rotate(CertificateKind kind, absl::Duration timeout);

  // Calls the API server as this node, and returns the JSON of a 2xx reply. An error has the
  // server's message: NotFound, AlreadyExists, Aborted (a conflict), PermissionDenied and so on.
  // A refusal of such a call never makes the Agent replace its credential.
  absl::StatusOr<std::string> Call(const ApiRequest& request);
  // Merges a PodStatus, given as JSON, into the pod's with one request. Fails if the pod has been
  // replaced. PodServices::ReportStatus also delivers a status through an outage.
  absl::Status SetPodStatus(const Pod& pod, const std::string& status_json);

  // What a runtime calls. It lasts as long as the Agent.
  PodServices& pods();

 private:
  class Impl;
  explicit Agent(std::unique_ptr<Impl> impl);
  const std::unique_ptr<Impl> impl_;
};

}  // namespace mooring::kubelet
