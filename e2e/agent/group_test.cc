// Agents that share one AgentGroup.

#include <memory>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/fs/files.h"
#include "base/thread/testing/latch.h"
#include "e2e/agent/embedded_agent.h"
#include "e2e/harness/story.h"
#include "gtest/gtest.h"

namespace mooring::e2e {
namespace {

using kubelet::Agent;
using kubelet::AgentGroup;

struct Device {
  Device(const std::string& name, std::shared_ptr<AgentGroup> group, kubelet::Hooks hooks = {})
      : node(name) {
    node.config["nodeLeaseDurationSeconds"] = "8";
    kubelet::Options options = Must(kubelet::OptionsFromFlags(node.Args()));
    options.group = std::move(group);
    agent = Must(Agent::Create(std::move(options), std::move(hooks)));
  }

  Node node;
  std::unique_ptr<Agent> agent;
};

void Discard(const LogRecord& /*record*/) {}

size_t Threads() { return ListDirectory("/proc/self/task").size(); }

size_t InotifyInstances() {
  size_t count = 0;
  for (const std::string& fd : ListDirectory("/proc/self/fd")) {
    count +=
        base::RealFiles()->ReadLink("/proc/self/fd/" + fd).value_or("") == "anon_inode:inotify";
  }
  return count;
}

// It counts the threads of the whole process, so it runs alone.
TEST(Group, MoreAgentsWithPortsHooksAndChecksAddNoThreadAndNoInotifyInstance) {
  const std::shared_ptr<AgentGroup> group = Must(AgentGroup::Create(Discard));
  std::vector<std::unique_ptr<Device>> devices;
  const auto add = [&] {
    Device& device = *devices.emplace_back(std::make_unique<Device>(
        absl::StrCat("dense-", devices.size()), group,
        kubelet::Hooks{.log = Discard, .on_node = [](const kubelet::Node*) {}}));
    Must(device.agent->AddHealthCheck("check", [] { return absl::OkStatus(); }));
    StartUntilServing(*device.agent, device.node);
    EXPECT_TRUE(device.node.Healthz().ok());
  };
  add();
  const size_t threads = Threads();
  const size_t instances = InotifyInstances();
  for (int i = 0; i < 12; ++i) add();
  // Up to four workers stay for as long as there is work for them.
  Await("the threads to end", [&] { return Threads() <= threads + 3; });
  EXPECT_EQ(InotifyInstances(), instances);
}

STORY(Group, HooksThatBlockDelayNoOtherHookPortOrHeartbeat) {
  const std::shared_ptr<AgentGroup> group = Must(AgentGroup::Create(Discard));
  base::Latch release;
  HookCalls calls;
  const auto block = [&](const std::string& hook) {
    calls.Add(hook);
    release.Wait();
  };
  Device stuck("stuck-hooks", group,
               {.log = [&](const LogRecord&) { block("log"); },
                .on_node = [&](const kubelet::Node*) { block("on_node"); }});
  Device other("free-hooks", group, {.on_node = [&](const kubelet::Node* node) {
                 if (node != nullptr && node->labels.contains("seen")) calls.Add("the label");
               }});
  const absl::Cleanup open = [&] { release.Open(); };
  StartUntilServing(*stuck.agent, stuck.node);
  calls.Await("log");
  calls.Await("on_node");

  StartUntilServing(*other.agent, other.node);
  Patch(other.node.path(), R"({"metadata":{"labels":{"seen":"yes"}}})");
  calls.Await("the label");
  Await("the wait", [&] { return ShowsWait(*stuck.agent, "HookNotReturning", "on_node"); });
  EXPECT_FALSE(ShowsWait(*other.agent, "HookNotReturning"));
  for (const Device* device : {&stuck, &other}) {
    const auto last = device->agent->Status().last_heartbeat;
    Await("a heartbeat", [&] { return device->agent->Status().last_heartbeat > last; });
  }
}

STORY(Group, RecordsNameTheirNodeAndAnAgentEndsWithoutHarmingAnother) {
  HookCalls records;
  const auto note = [&](const std::string& sink) {
    return [&records, sink](const LogRecord& record) { records.Add(sink + " " + record.node); };
  };
  std::shared_ptr<AgentGroup> group = Must(AgentGroup::Create(note("group")));
  Device leaving("leaving", group, {.log = note("own")});
  Device staying("staying", group);
  const std::weak_ptr<AgentGroup> weak = std::exchange(group, nullptr);
  StartUntilServing(*leaving.agent, leaving.node);
  StartUntilServing(*staying.agent, staying.node);
  records.Await("own leaving");
  records.Await("group staying");
  EXPECT_EQ(records.Count("group leaving") + records.Count("own staying"), 0);

  leaving.agent.reset();
  EXPECT_EQ(leaving.node.Secure("/healthz").status, 0);
  Must(staying.agent->Rotate(CertificateKind::kClient, kTimeout));
  EXPECT_TRUE(staying.node.Secure("/healthz").ok());
  staying.agent.reset();
  EXPECT_TRUE(weak.expired());
}

}  // namespace
}  // namespace mooring::e2e
