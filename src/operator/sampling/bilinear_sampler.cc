#include "dnnl_ops/ops/sampling.h"
#include "operator/sampling/sampler.h"

namespace dnnl_ops {
namespace {

using namespace bilinear_sampler;

std::any Parse(Fields& fields) {
  BilinearSamplerParam param;
  fields.Optional("mode", param.mode,
                  "The interpolation along each axis. nearest rounds ties to even, and cubic has "
                  "the coefficient -0.75.",
                  {{"nearest", kNearest}, {"linear", kLinear}, {"cubic", kCubic}});
  fields.Optional("padding_mode", param.padding_mode, "What the pixels outside the image hold.",
                  {{"zeros", kZeros}, {"border", kBorder}, {"reflection", kReflection}});
  fields.Optional(
      "align_corners", param.align_corners,
      "-1 and 1 are the centres of the first and the last pixel, not their outer edges.");
  fields.Fill(param);
  return param;
}

Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<BilinearSamplerParam>(attrs);
  Require(param.mode >= kNearest && param.mode <= kCubic, "mode ", param.mode, " is unknown");
  Require(param.padding_mode >= kZeros && param.padding_mode <= kReflection, "padding_mode ",
          param.padding_mode, " is unknown");
  return {{"data grid", 2}, {"output", 1}};
}

void Shapes(Node& node) {
  const TShape& data = node.Shape(0);
  const int rank = data.ndim();
  Require(rank >= 3 && rank <= 5, "data ", data, " must have 1 to 3 spatial axes");
  CheckSampledImage(data);
  const TShape& grid = node.Shape(1);
  Require(grid.ndim() == rank && grid[0] == data[0] && grid[1] == rank - 2, "grid ", grid,
          " must have the rank and the batch of data ", data, ", and ", rank - 2, " channels");
  TShape shape = grid;
  shape[1] = data[1];
  node.OutputShapeIs(0, shape);
}

Outside OutsideOf(const BilinearSamplerParam& param) {
  if (param.padding_mode == kZeros) return Outside::kZeros;
  if (param.padding_mode == kBorder) return Outside::kBorder;
  return param.align_corners ? Outside::kMirrorAtCentre : Outside::kMirrorAtEdge;
}

// Pixel coordinates from those of the grid, which are kAxes apart.
template <int kAxes, typename T>
void ToPixels(const T* places, int64_t count, int64_t size, bool align_corners, T* coordinates) {
  const T half_span = static_cast<T>(align_corners ? size - 1 : size) / 2;
  const T margin = align_corners ? 0 : 0.5;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) coordinates[i] = (places[i * kAxes] + 1) * half_span - margin;
}

template <typename T>
void Sample(Call& call) {
  constexpr int64_t kPoints = Sampler<T>::kPoints;
  const auto& param = call.param<BilinearSamplerParam>();
  const TShape& data = call.Shape(0);
  const int axes = data.ndim() - 2;
  const int64_t channels = data[1], points = call.Size(1) / (data[0] * axes);
  const int64_t blocks = CeilDiv(points, kPoints), taps = int64_t{1} << (param.mode * axes);
  const auto interpolation = static_cast<Interpolation>(1 << param.mode);
  const auto to_pixels = axes == 1 ? ToPixels<1, T> : axes == 2 ? ToPixels<2, T> : ToPixels<3, T>;
  const SamplingKernels& kernels = GetKernels<SamplingKernels>(call.dtype());
  const auto* images = static_cast<const T*>(call.Read(0, Form::ChannelsLast()));
  const auto* grid = static_cast<const T*>(call.Read(1, Form::ChannelsLast()));
  auto* output = static_cast<T*>(call.Write(0, Form::ChannelsLast()));
  const int64_t image_size = call.Size(0) / data[0];
  const int64_t cycles = data[0] * points * taps * (4 + channels / 4);
  ParallelFor(data[0] * blocks, cycles, [&](int64_t begin, int64_t end) {
    Sampler<T> sampler(kernels, taps);
    for (int64_t block = begin; block < end; ++block) {
      const int64_t image = block / blocks, skipped = block % blocks * kPoints;
      const int64_t first = image * points + skipped, count = Min(kPoints, points - skipped);
      sampler.Start(count);
      for (int axis = 0; axis < axes; ++axis) {
        to_pixels(grid + first * axes + (axes - 1 - axis), count, data[2 + axis],
                  param.align_corners, sampler.coordinates());
        sampler.Locate({data[2 + axis], interpolation, OutsideOf(param)});
      }
      sampler.Blend({images + image * image_size, channels, output + first * channels, channels,
                     count, channels});
    }
  });
}

void Forward(Call& call) { call.dtype() == kFloat32 ? Sample<float>(call) : Sample<double>(call); }

}  // namespace

constexpr Op kBilinearSamplerOp = {
    "BilinearSampler",
    "",
    "Reads images with 1 to 3 spatial axes at the points of a grid, as grid_sample does in "
    "PyTorch. The grid's channels are the coordinates, that of the last axis first. They run from "
    "-1 to 1 across the image, and NaN counts as a place far before it.",
    traits::kChannelsLast,
    Parse,
    SignatureOf,
    Shapes,
    ImageAndPlacesTypes,
    Widened<Forward>};

OpList BilinearSamplerOperators() { return {&kBilinearSamplerOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLBilinearSamplerForward, kBilinearSamplerOp)

}  // namespace dnnl_ops
