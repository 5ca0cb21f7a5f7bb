#include "kernels/conv/depthwise/multiplied.h"

#include <type_traits>

#include "dnnl_ops/types.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv {
namespace {

constexpr int64_t kMostFilters = 8;

// As many as divide the batch and keep the repeated source in the caches.
int64_t ImagesAtOnce(const ConvShape& shape, Target target) {
  const int64_t floats = shape.SrcPixels() * shape.dst_channels;
  int64_t images = Clamp(target.tuning->L2Share(100) / floats, 1, shape.batch);
  while (shape.batch % images != 0) --images;
  return images;
}

ConvShape WithRepeatedSource(ConvShape shape, int64_t images) {
  shape.batch = images;
  shape.groups = shape.src_channels = shape.dst_channels;
  return shape;
}

// The count becomes a constant, so that the compiler can use vectors.
template <int64_t kCount = 2, typename Body>
void WithCount(int64_t count, const Body& body) {
  if (count == kCount) return body(std::integral_constant<int64_t, kCount>());
  if constexpr (kCount < kMostFilters) WithCount<kCount + 1>(count, body);
}

}  // namespace

const char* Multiplied::Declines(const ConvShape& shape, Direction direction, Target target) {
  const int64_t filters = shape.DstPerGroup();
  if (shape.groups == 1 || shape.SrcPerGroup() > 1 || filters == 1)
    return "not several filters for each source channel";
  if (filters > kMostFilters) return "too many filters for each";
  // Backward, a product would fill one lane.
  if (direction == Direction::kBackward) return nullptr;
  const int64_t lanes = VectorLanes(target.isa);
  const bool pays = 2 * filters <= lanes && shape.dst_channels >= 2 * lanes &&
                    shape.SrcPixels() * filters <= 3 * shape.DstPixels() * shape.Taps();
  return pays ? nullptr : "repeating the source would cost more than it saves";
}

Multiplied::Multiplied(const ConvShape& shape, Direction direction, Depthwise::Use use,
                       Target target)
    : shape_(shape),
      direction_(direction),
      images_(ImagesAtOnce(shape, target)),
      plan_({WithRepeatedSource(shape, images_), direction}, use, kFloat32, target) {}

void Multiplied::Repeat(const float* src, float* repeated) const {
  ParallelFor(SourceFloats(), SourceFloats(), [&](int64_t begin, int64_t end) {
    WithCount(shape_.DstPerGroup(), [=](auto count) {
      for (int64_t i = begin; i < end; ++i) {
        const float value = src[i];
        for (int64_t copy = 0; copy < count; ++copy) repeated[i * count + copy] = value;
      }
    });
  });
}

void Multiplied::AddUp(const float* repeated, const CorrelationArgs& args) const {
  const int64_t channels = shape_.src_channels;
  const auto* sum = static_cast<const float*>(args.epilogue.sum);
  ParallelFor(SourceFloats() / channels, SourceFloats(), [&](int64_t first, int64_t last) {
    const Range own{first * channels, last * channels};
    WithCount(shape_.DstPerGroup(), [=, out = args.out](auto count) {
      for (int64_t i = own.begin; i < own.end; ++i) {
        float total = repeated[i * count];
        for (int64_t copy = 1; copy < count; ++copy) total += repeated[i * count + copy];
        out[i] = sum == nullptr ? total : total + sum[i];
      }
    });
    for (int64_t at = own.begin; args.bias != nullptr && at < own.end; at += channels) {
      for (int64_t i = 0; i < channels; ++i) args.out[at + i] += args.bias[i];
    }
    if (args.epilogue.activation != nullptr)
      args.epilogue.activation->Apply(args.out + own.begin, 1, own.size(), 0);
  });
}

void Multiplied::Run(const CorrelationArgs& args) const {
  const bool forward = direction_ == Direction::kForward;
  const int64_t in_floats = forward ? SourceFloats() : DestinationFloats();
  const int64_t out_floats = forward ? DestinationFloats() : SourceFloats();
  Scratch scratch;
  float* repeated = scratch.Take<float>(SourceFloats() * shape_.DstPerGroup());
  for (int64_t part = 0; part < shape_.batch / images_; ++part) {
    CorrelationArgs own = args;
    own.in += part * in_floats;
    own.out += part * out_floats;
    if (args.epilogue.sum != nullptr)
      own.epilogue.sum = AtDistance(own.out, args.epilogue.SumDistance(args.out));
    if (forward) {
      Repeat(own.in, repeated);
      own.in = repeated;
      plan_.Run(own);
    } else {
      plan_.Run(CorrelationArgs{own.in, own.weights, own.packed, nullptr, repeated});
      AddUp(repeated, own);
    }
  }
}

void Multiplied::Run(const WeightGradientArgs& args) const {
  const int64_t filters = shape_.dst_channels;
  const int64_t weights = filters * shape_.Taps();
  Scratch scratch;
  float* repeated = scratch.Take<float>(SourceFloats() * shape_.DstPerGroup());
  float* more = scratch.Take<float>(weights + filters);
  for (int64_t part = 0; part < shape_.batch / images_; ++part) {
    Repeat(args.src + part * SourceFloats(), repeated);
    const float* dst_grad = args.dst_grad + part * DestinationFloats();
    if (part == 0) {
      plan_.Run(WeightGradientArgs{repeated, dst_grad, args.weights_grad, args.bias_grad});
      continue;
    }
    plan_.Run(WeightGradientArgs{repeated, dst_grad, more, more + weights});
    for (int64_t i = 0; i < weights; ++i) args.weights_grad[i] += more[i];
    for (int64_t i = 0; args.bias_grad != nullptr && i < filters; ++i)
      args.bias_grad[i] += more[weights + i];
  }
}

}  // namespace dnnl_ops::conv
