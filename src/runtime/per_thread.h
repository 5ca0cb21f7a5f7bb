#pragma once

#include <pthread.h>

#include <memory>
#include <new>

#include "base/lasting.h"

namespace dnnl_ops {

struct ThreadKey {
  explicit ThreadKey(void (*at_thread_end)(void*)) {
    if (pthread_key_create(&key, at_thread_end) != 0) throw std::bad_alloc();
  }
  ThreadKey(const ThreadKey&) = delete;
  ThreadKey& operator=(const ThreadKey&) = delete;
  ~ThreadKey() { pthread_key_delete(key); }

  pthread_key_t key{};
};

// The running thread's own T, destroyed when the thread ends. Unlike a thread_local object it is
// still there, or is made again, when a static or thread_local destructor calls into the library.
template <typename T>
T& PerThread() {
  static thread_local T* instance = nullptr;
  if (__builtin_expect(instance == nullptr, 0)) {
    const ThreadKey& ending = Lasting([] {
      return std::make_unique<ThreadKey>([](void* own) {
        instance = nullptr;
        delete static_cast<T*>(own);
      });
    });
    instance = new T();
    pthread_setspecific(ending.key, instance);
  }
  return *instance;
}

}  // namespace dnnl_ops
