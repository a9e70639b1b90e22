#include "base/http/signing_queue.h"

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/thread/watched.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mooring::base {
namespace {

TEST(SigningQueue, SignsOneAtATimeAndLetsAddressesTakeTurns) {
  using Task = std::function<void()>;
  const auto inbox = std::make_shared<Watched<Task>>();
  std::vector<std::string> signatures;
  SigningQueue queue(
      [inbox](Task task) {
        EXPECT_FALSE(inbox->Get());
        inbox->Set(std::move(task));
      },
      [&](uint64_t /*id*/, std::string signature) { signatures.push_back(std::move(signature)); });
  const auto add = [&](uint64_t id, const std::string& address) {
    queue.Add(id, address, [=]() -> absl::StatusOr<std::string> {
      if (id == 3) return absl::UnavailableError("unplugged");
      return address + std::to_string(id);
    });
  };
  for (uint64_t id = 1; id <= 4; ++id) add(id, "flood");
  add(5, "server");
  queue.Remove(2);

  while (signatures.size() < 4) {
    const Task task =
        inbox->Await([](const Task& posted) { return posted != nullptr; }, absl::Minutes(1));
    ASSERT_TRUE(task);
    inbox->Set(nullptr);
    task();
  }
  EXPECT_THAT(signatures, testing::ElementsAre("flood1", "server5", "", "flood4"));
}

}  // namespace
}  // namespace mooring::base
