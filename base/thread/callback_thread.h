#pragma once

#include <memory>
#include <utility>

#include "base/thread/hook_runner.h"

namespace mooring::base {

// A sink that feeds `sink` through a HookRunner of its own.
inline LogSink NonBlockingSink(LogSink sink) {
  return [runner = std::make_shared<HookRunner>(std::move(sink), 0)](const LogRecord& record) {
    runner->sink()(record);
  };
}

}  // namespace mooring::base
