#pragma once

#include <pthread.h>

namespace dnnl_ops {

// The running thread's own T, destroyed when the thread ends. Unlike a thread_local object it is
// still there, or is made again, when a static or thread_local destructor calls into the library.
template <typename T>
T& PerThread() {
  static thread_local T* instance = nullptr;
  if (__builtin_expect(instance == nullptr, 0)) {
    static const pthread_key_t key = [] {
      pthread_key_t made{};
      pthread_key_create(&made, [](void* ending) {
        instance = nullptr;
        delete static_cast<T*>(ending);
      });
      return made;
    }();
    instance = new T();
    pthread_setspecific(key, instance);
  }
  return *instance;
}

}  // namespace dnnl_ops
