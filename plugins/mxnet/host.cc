#include "host.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>

#include "dnnl_ops/settings.h"

namespace dnnl_ops::plugin {
namespace {

// Python loads MXNet privately, so the linker cannot resolve its functions for us.
template <typename Function>
Function* HostFunction(const char* name) {
  static void* const library = dlopen("libmxnet.so", RTLD_LAZY | RTLD_NOLOAD);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  Require(function != nullptr, "dnnl_ops cannot find ", name, " in libmxnet.so");
  return reinterpret_cast<Function*>(function);
}

// A storage type that is not known yet is negative.
void RequireDense(int storage) {
  Require(storage <= ext::kDefaultStorage,
          "dnnl_ops takes and gives no sparse arrays; convert them with tostype('default')");
}

struct ModeSwitches {
  std::mutex mutex;
  // A bit for each executor that was ever bound, since its last calls may outlive it.
  std::vector<bool> is_train;
};

// Never destroyed, since MXNet works during exit.
ModeSwitches& TheSwitches() {
  static ModeSwitches& switches = *new ModeSwitches();
  return switches;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void dnnl_ops_set_mode_switch(size_t number,
                                                                                bool is_train) {
  ModeSwitches& switches = TheSwitches();
  const std::lock_guard lock(switches.mutex);
  if (number >= switches.is_train.size()) switches.is_train.resize(number + 1);
  switches.is_train[number] = is_train;
}

std::string AttributeOf(const Attributes& attributes, const char* key) {
  const auto found = attributes.find(key);
  return found != attributes.end() ? found->second : "";
}

bool IsFloating(int dtype) { return dtype == kFloat32 || dtype == kFloat64 || dtype == kFloat16; }

Mode Mode::OfSwitch(size_t number) {
  ModeSwitches& switches = TheSwitches();
  const std::lock_guard lock(switches.mutex);
  const bool is_train = number < switches.is_train.size() && switches.is_train[number];
  return {is_train, is_train};
}

Mode Mode::OfThisThread() {
  static auto* const is_training = HostFunction<int(bool*)>("MXAutogradIsTraining");
  static auto* const is_recording = HostFunction<int(bool*)>("MXAutogradIsRecording");
  Mode mode;
  is_training(&mode.is_train);
  is_recording(&mode.expects_backward);
  mode.expects_backward |= mode.is_train;
  return mode;
}

void FollowHostThreads() {
  constexpr int kMostThreads = 1024;
  static auto* const host_threads = HostFunction<int()>("omp_get_max_threads");
  static std::atomic<int> adopted{0};
  const int count = std::min(host_threads(), kMostThreads);
  if (adopted.exchange(count) != count) SetNumThreads(count);
}

uint64_t SeedFromHost(const ext::OpResource& resource) {
  ext::mx_cpu_rand_t& generator = *resource.get_cpu_rand_states();
  const uint64_t high = generator();
  return high << 32 | generator();
}

TShape ShapeFromHost(const std::vector<unsigned>& sizes) {
  constexpr auto kUnknownSize = static_cast<unsigned>(-1);
  if (std::count(sizes.begin(), sizes.end(), kUnknownSize) > 0) return TShape::Unknown();
  return TShape(sizes.begin(), sizes.end());
}

ext::MXReturnValue InferStorage(const Attributes& /*attributes*/, std::vector<int>* inputs,
                                std::vector<int>* outputs) {
  for (std::vector<int>* types : {inputs, outputs}) {
    std::for_each(types->begin(), types->end(), RequireDense);
    std::fill(types->begin(), types->end(), ext::kDefaultStorage);
  }
  return ext::MX_SUCCESS;
}

NDArray Wrap(const ext::MXTensor& tensor, const TShape& shape) {
  RequireDense(tensor.stype);
  return NDArray::Wrap(tensor.data_ptr, shape, tensor.dtype);
}

std::vector<NDArray> WrapEach(const std::vector<ext::MXTensor>& tensors,
                              const std::vector<TShape>& shapes, size_t first) {
  std::vector<NDArray> arrays;
  arrays.reserve(shapes.size());
  for (const TShape& shape : shapes) arrays.push_back(Wrap(tensors.at(first++), shape));
  return arrays;
}

void CopyToHost(const NDArray& array, const ext::MXTensor& tensor) {
  const NDArray target = Wrap(tensor, TShape(tensor.shape.begin(), tensor.shape.end()));
  Require(array.dtype() == target.dtype() && array.shape().Size() == target.shape().Size(),
          "MXNet expects a result of ", TypeName(target.dtype()), " ", target.shape(),
          ", but dnnl_ops gives ", TypeName(array.dtype()), " ", array.shape(),
          "; pass the arrays to optimize_for, which then leaves such operators to MXNet");
  array.SyncCopyToCPU(tensor.data_ptr, target.shape().Size());
}

void FillWithZeros(const ext::MXTensor& tensor) {
  const WriteAccess access = Wrap(tensor, {tensor.size()}).Write();
  if (tensor.size() > 0) std::memset(access.raw(), 0, tensor.size() * TypeSize(tensor.dtype));
}

}  // namespace dnnl_ops::plugin
