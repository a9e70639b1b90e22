#pragma once

#include <pthread.h>

#include <cstddef>

namespace mooring::base {

// While it exists, no thread can be started anywhere in the process. It makes the default stack
// larger than the address space, which works even for root, to whom RLIMIT_NPROC does not apply.
class NoThreads {
 public:
  NoThreads() {
    pthread_getattr_default_np(&saved_);
    pthread_attr_t huge;
    pthread_attr_init(&huge);
    pthread_attr_setstacksize(&huge, size_t{1} << 60U);
    pthread_setattr_default_np(&huge);
    pthread_attr_destroy(&huge);
  }
  NoThreads(const NoThreads&) = delete;
  NoThreads& operator=(const NoThreads&) = delete;
  ~NoThreads() {
    pthread_setattr_default_np(&saved_);
    pthread_attr_destroy(&saved_);
  }

 private:
  pthread_attr_t saved_{};
};

}  // namespace mooring::base
