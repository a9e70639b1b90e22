#include "base/event/signal.h"

#include <memory>
#include <string>
#include <utility>

#include "gtest/gtest.h"

namespace mooring::base {
namespace {

TEST(Signal, ACallbackMaySubscribeAndUnsubscribe) {
  Signal<char> signal;
  std::string calls;
  Handle first;
  Handle second;
  Handle added;
  first = signal.Subscribe([&](char) {
    calls += '1';
    first.Reset();
    second.Reset();
    added = signal.Subscribe([&](char) { calls += '4'; });
  });
  second = signal.Subscribe([&](char) { calls += '2'; });
  const Handle third = signal.Subscribe([&](char value) { calls += value; });
  signal.Emit('a');
  signal.Emit('b');
  EXPECT_EQ(calls, "1ab4");
}

TEST(Signal, ACallbackMayDestroyItAndThenNoOtherIsCalled) {
  auto signal = std::make_unique<Signal<>>();
  bool called = false;
  const Handle first = signal->Subscribe([&] { signal.reset(); });
  const Handle second = signal->Subscribe([&] { called = true; });
  signal->Emit();
  EXPECT_FALSE(called);
}

TEST(Handle, CancelsOnceWhenItIsReplacedOrDestroyed) {
  std::string cancelled;
  {
    Handle handle([&] { cancelled += 'a'; });
    Handle moved = std::move(handle);
    EXPECT_EQ(cancelled, "");
    moved = Handle([&] { cancelled += 'b'; });
    EXPECT_EQ(cancelled, "a");
  }
  EXPECT_EQ(cancelled, "ab");
}

}  // namespace
}  // namespace mooring::base
