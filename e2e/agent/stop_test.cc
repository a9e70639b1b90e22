// Stopping an Agent while its hooks and its writes are running.
#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/event/handle.h"
#include "base/fs/directory_lock.h"
#include "base/thread/testing/latch.h"
#include "base/util/descriptor.h"
#include "e2e/agent/embedded_agent.h"
#include "e2e/harness/story.h"
#include "mooring/agent.h"

namespace mooring::e2e {
namespace {

using base::Latch;
using kubelet::Agent;

// How long a test looks for something that must not happen.
constexpr absl::Duration kMoment = absl::Seconds(2);

bool IsLocked(const std::string& directory) {
  return absl::IsFailedPrecondition(base::LockDirectory(directory, 0755).status());
}

// Each copy has a token of its own, which expires when that copy is destroyed.
struct Capture {
  Capture() = default;
  Capture(const Capture&) {}
  std::shared_ptr<int> token = std::make_shared<int>();
};

STORY(Stop, FromListPodsLeavesThatHookAlive) {
  HookCalls calls;
  Node node("stop-in-list");
  std::unique_ptr<Agent> agent;
  agent = NewAgent(node, {.list_pods = [&, capture = Capture()] {
                     HookCalls& record = calls;
                     const std::weak_ptr<int> token = capture.token;
                     agent->Stop();
                     record.Add(token.expired() ? "returned freed" : "returned alive");
                     return std::vector<std::string>();
                   }});
  StartUntilServing(*agent, node);
  node.Secure("/pods");
  calls.Await("returned");
  EXPECT_EQ(calls.Count("alive"), 1);
}

STORY(Stop, ARoutesHandlerMayCallIt) {
  Latch returned;
  Node node("stop-in-route");
  std::unique_ptr<Agent> agent;
  const auto stop = [&](HttpExchange& exchange) {
    agent->Stop();
    exchange.Respond(200, "text/plain", "nobody receives this");
    returned.Open();
  };
  agent = NewAgent(node, {.routes = {{"/stop", stop}}});
  StartUntilServing(*agent, node);
  node.Secure("/stop");
  EXPECT_TRUE(returned.Wait());
  EXPECT_TRUE(absl::IsCancelled(agent->WaitForReady()));
}

STORY(Stop, TheDestructorWaitsForAHookThatHasCalledStop) {
  for (const bool from_pod : {false, true}) {
    Latch stopped;
    Latch release;
    Latch destroyed;
    Node node(from_pod ? "stop-in-pod" : "stop-in-node");
    std::unique_ptr<Agent> agent;
    const auto stop = [&](const auto&...) {
      agent->Stop();
      stopped.Open();
      release.Wait();
    };
    if (from_pod) CreatePod(node, "stops-the-agent");
    agent =
        NewAgent(node, from_pod ? kubelet::Hooks{.on_pod = stop} : kubelet::Hooks{.on_node = stop});
    Must(agent->Start());
    ASSERT_TRUE(stopped.Wait());
    const std::jthread destroyer([&] {
      agent.reset();
      destroyed.Open();
    });
    EXPECT_FALSE(destroyed.Wait(kMoment));
    release.Open();
  }
}

STORY(Stop, WaitsForHooksEvenIfTheAgentIsAlreadyStoppingByItself) {
  Latch entered;
  Latch release;
  Latch returned;
  std::atomic<int> late_calls = 0;
  const auto note_call = [&](const auto&...) { late_calls += returned.is_open() ? 1 : 0; };
  Node node("stop-twice");
  node.flags["on-node-deleted"] = "stop";
  const auto agent = ReadyAgent(node, {.log = note_call,
                                       .on_pod =
                                           [&](const Pod&, bool) {
                                             entered.Open();
                                             release.Wait();
                                             note_call();
                                           },
                                       .on_stopped = note_call});
  const base::Handle unblock([&] { release.Open(); });
  CreatePod(node, "slow");
  ASSERT_TRUE(entered.Wait());
  Delete(node.path());
  Await("the agent to begin stopping", [&] { return absl::IsCancelled(agent->WaitForReady()); });

  const std::jthread stopper([&] {
    agent->Stop();
    returned.Open();
  });
  EXPECT_FALSE(returned.Wait(kMoment));
  release.Open();
  ASSERT_TRUE(returned.Wait());
  EXPECT_TRUE(Consistently([&] { return late_calls == 0; }, kMoment));
}

STORY(Stop, TheLogHookIsNotCalledAfterIt) {
  Latch release;
  Latch returned;
  std::atomic<int> late_calls = 0;
  Node node("stop-log");
  const auto agent = ReadyAgent(node, {.log = [&](const LogRecord&) {
                                  release.Wait();
                                  if (returned.is_open()) ++late_calls;
                                }});
  const std::jthread stopper([&] {
    agent->Stop();
    returned.Open();
  });
  EXPECT_FALSE(returned.Wait(kMoment));
  release.Open();
  ASSERT_TRUE(returned.Wait());
  EXPECT_TRUE(Consistently([&] { return late_calls == 0; }, kMoment));
}

STORY(Stop, AWriteThatIsStillRunningKeepsTheDirectoryLocked) {
  Node node("stop-writing");
  const auto agent = ReadyAgent(node);
  // A write to a named pipe blocks until the pipe has a reader, as a write to a hung disk does.
  const std::string pipe = node.cert_dir() + "/.kubelet-client-pending.key.tmp";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  agent->Rotate(CertificateKind::kClient, absl::ZeroDuration()).IgnoreError();
  Await("the write to hang",
        [&] { return ShowsWait(*agent, "OperationOverdue", node.cert_dir()); });
  agent->Stop();
  EXPECT_TRUE(IsLocked(node.cert_dir()));

  const base::Descriptor reader(open(pipe.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  Await("the lock to be released", [&] { return !IsLocked(node.cert_dir()); });
}

STORY(Stop, ADirectoryThatIsDeletedAndMadeAgainIsLockedAgain) {
  Node node("relocked");
  const auto agent = ReadyAgent(node);
  std::filesystem::rename(node.cert_dir(), node.directory() + "/old-pki");
  std::filesystem::remove_all(node.directory() + "/old-pki");
  Await("the files to be put back", [&] { return Exists(node.client_file()); });
  EXPECT_TRUE(IsLocked(node.cert_dir()));
  agent->Stop();
  Await("the lock to be released", [&] { return !IsLocked(node.cert_dir()); });
}

}  // namespace
}  // namespace mooring::e2e
