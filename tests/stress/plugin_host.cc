// Usage: plugin_host MODULE unload|thread_end|exit
// A host that knows nothing of the library. It passes if it ends normally.
#include <dlfcn.h>

#include <cstdio>
#include <future>
#include <string_view>
#include <thread>

int main(int argc, char** argv) {
  void* module = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (module == nullptr) return std::fprintf(stderr, "%s\n", argc == 3 ? dlerror() : "usage"), 2;
  const auto find = [&](const char* name) {
    return reinterpret_cast<void (*)()>(dlsym(module, name));
  };
  const auto compute = find("ComputeOnce");
  const std::string_view scenario = argv[2];

  if (scenario == "unload") {
    // The thread's scratch memory and its team outlive the module.
    std::thread([&] { compute(), dlclose(module); }).join();
  } else if (scenario == "thread_end") {
    std::thread(find("ComputeAgainWhenTheThreadEnds")).join();
  } else {
    for (int i = 0; i < 3; ++i) {
      std::promise<void> started;
      std::future<void> has_started = started.get_future();
      std::thread([compute, started = std::move(started)]() mutable {
        for (compute(), started.set_value();;) compute();
      }).detach();
      has_started.wait();
    }
  }
  return 0;
}
