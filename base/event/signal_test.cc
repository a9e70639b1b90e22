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

TEST(Signal, ACallbackMayEmitAgain) {
  Signal<int> signal;
  std::string calls;
  const Handle first = signal.Subscribe([&](int depth) {
    calls += 'a';
    if (depth > 0) signal.Emit(depth - 1);
  });
  const Handle second = signal.Subscribe([&](int depth) { calls += std::to_string(depth); });
  signal.Emit(2);
  EXPECT_EQ(calls, "aaa012");
}

TEST(Signal, ItsEndFreesACallbackThatOwnsItsOwnHandle) {
  std::weak_ptr<Handle> weak;
  {
    Signal<> signal;
    const auto handle = std::make_shared<Handle>();
    *handle = signal.Subscribe([handle] {});
    weak = handle;
  }
  EXPECT_TRUE(weak.expired());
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
