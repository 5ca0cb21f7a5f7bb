#include "primitive/elementwise/map.h"

#include "base/element_type.h"
#include "kernels/simd/stream.h"
#include "primitive/elementwise/map_tiles.h"

namespace dnnl_ops {
namespace {

// The commonest job has nothing to plan, and on small arrays planning is what takes the time.
void RunOneLoop(const MapJob& job, const MapLoop& loop) {
  int64_t bytes[kMapArrays] = {};
  for (int i = 0; i < kMapArrays; ++i) {
    if (i != kMapOutput && job.inputs[i].data == nullptr) continue;
    const int dtype = i == kMapOutput ? job.output.dtype : job.inputs[i].dtype;
    if (dtype != KernelType(job, i) || loop.strides[i] == 0) return RunMapTiles(job, MapNest(loop));
    bytes[i] = ElementBytes(dtype);
  }
  const bool stream =
      MapStreams(job, loop.size * (bytes[0] + bytes[1] + bytes[2] + bytes[kMapOutput]));
  ParallelForElements(loop.size, MapCycles(job, loop.size, 0), [&](int64_t begin, int64_t end) {
    const auto input = [&](int i) { return Advance(job.inputs[i].data, begin * bytes[i]); };
    job.kernel({{input(0), input(1), input(2)},
                {},
                Advance(job.output.data, begin * bytes[kMapOutput]),
                0,
                1,
                end - begin,
                false,
                stream,
                job.p,
                job.q});
    if (stream) simd::EndStreaming();
  });
}

// Whether both are dense, with their elements in one order. It does not look far.
bool LieAlike(const Layout& a, const Layout& b) {
  return a.Size() == b.Size() &&
         ((a.IsPlain() && b.IsPlain()) ||
          (a.IsChannelsLast() && b.IsChannelsLast() && a.shape().ndim() == b.shape().ndim()));
}

}  // namespace

Constant::Constant(double value, int dtype) : value_{}, dtype_(dtype) {
  if (dtype == kFloat32) value_.float32 = static_cast<float>(value);
  if (dtype == kFloat64) value_.float64 = value;
  if (dtype == kInt64) value_.int64 = Saturate<int64_t>(value);
}

MapInput Constant::input() const {
  static constexpr Layout kScalar;
  return {&value_, dtype_, &kScalar};
}

void RunMap(const MapJob& job) {
  const Layout& output = *job.output.layout;
  MapLoop only{static_cast<int64_t>(output.Size()), {0, 0, 0, 1}};
  bool one_loop = output.IsDense();
  for (int i = 0; i < kMostMapInputs; ++i) {
    const Layout* input = job.inputs[i].layout;
    if (input == nullptr || input->Size() == 1) continue;
    only.strides[i] = 1;
    one_loop &= LieAlike(*input, output);
  }
  one_loop ? RunOneLoop(job, only) : RunMapTiles(job, MapNest(job));
}

void RunFlatMap(const MapJob& job, int64_t count) {
  if (count == 0) return;
  MapLoop only{count, {0, 0, 0, 1}};
  for (int i = 0; i < kMostMapInputs; ++i) {
    only.strides[i] = job.inputs[i].data != nullptr && job.inputs[i].layout == nullptr ? 1 : 0;
  }
  RunOneLoop(job, only);
}

}  // namespace dnnl_ops
