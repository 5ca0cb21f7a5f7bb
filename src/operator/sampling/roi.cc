// RoI align and RoI pooling. Both cut a region into bins, and a bin's taps are every pair of a tap
// along its height and one along its width. Places are computed in the data's precision and in the
// usual order of operations, because rounding decides which pixels a bin takes.
#include <cmath>
#include <vector>

#include "dnnl_ops/ops/sampling.h"
#include "operator/sampling/sampler.h"

namespace dnnl_ops {
namespace {

// A bin has the square of this many samples, so it bounds the time that one output takes.
constexpr int kMostSampleRatio = 256;

template <typename T>
struct AxisTap {
  int32_t pixel;
  T weight;
};
template <typename T>
using AxisTaps = std::vector<AxisTap<T>>;

// A region along one axis, before spatial_scale.
template <typename T>
struct Span {
  T begin;
  T end;
  int64_t bins;
  int64_t pixels;
};

bool TakesMax(const ROIAlignParam& param) { return param.take_max; }
bool TakesMax(const ROIPoolingParam& /*param*/) { return true; }

// Neighbouring samples share pixels, which a sum needs to read only once.
template <typename T>
void AddOrMerge(AxisTaps<T>& taps, AxisTap<T> tap) {
  for (size_t at = taps.size(); at > 0 && at + 2 > taps.size(); --at) {
    if (taps[at - 1].pixel != tap.pixel) continue;
    taps[at - 1].weight += tap.weight;
    return;
  }
  taps.push_back(tap);
}

template <typename T>
void FindTaps(const ROIAlignParam& param, const Span<T>& span, int64_t bin, AxisTaps<T>& taps) {
  const auto scale = static_cast<T>(param.spatial_scale), size = static_cast<T>(span.pixels);
  const T shift = param.aligned ? 0.5 : 0, begin = span.begin * scale - shift;
  const T length = span.end * scale - shift - begin;
  const T width = (param.aligned ? length : std::max<T>(length, 1)) / static_cast<T>(span.bins);
  const T start = begin + static_cast<T>(bin) * width;
  const bool adapts = param.sample_ratio <= 0;
  const T samples = adapts ? std::ceil(width) : static_cast<T>(param.sample_ratio);
  if (!(samples >= 1)) return;
  // Adaptive samples lie half a pixel to a pixel apart, so the few inside a huge bin are found
  // without visiting the others.
  const T skipped = adapts ? std::clamp<T>(std::floor(-2 - start), 0, samples) : 0;
  const int64_t visited =
      Min(Saturate<int64_t>(samples - skipped), adapts ? 4 * span.pixels + 16 : kMostSampleRatio);
  bool reaches_outside = static_cast<T>(visited) < samples;
  for (int64_t i = 0; i < visited; ++i) {
    const T x = start + (skipped + static_cast<T>(i) + T{0.5}) * width / samples;
    if (!(x >= -1 && x <= size)) {
      reaches_outside = true;
      continue;
    }
    const T inside = std::clamp<T>(x, 0, size - 1);
    const auto low = static_cast<int32_t>(inside);
    const auto high = static_cast<int32_t>(Min(low + 1, span.pixels - 1));
    const T fraction = inside - static_cast<T>(low);
    for (const AxisTap<T> tap : {AxisTap<T>{low, 1 - fraction}, AxisTap<T>{high, fraction}}) {
      param.take_max ? taps.push_back(tap) : AddOrMerge(taps, {tap.pixel, tap.weight / samples});
    }
  }
  if (reaches_outside && param.take_max) taps.push_back({Taps::kOutside, 0});
}

template <typename T>
void FindTaps(const ROIPoolingParam& param, const Span<T>& span, int64_t bin, AxisTaps<T>& taps) {
  const auto scale = static_cast<T>(param.spatial_scale);
  const T begin = std::round(span.begin * scale);
  const T width =
      std::max<T>(std::round(span.end * scale) - begin + 1, 1) / static_cast<T>(span.bins);
  const auto inside = [&](T offset) {
    return Clamp(Saturate<int64_t>(begin + offset), 0, span.pixels);
  };
  const int64_t end = inside(std::ceil(static_cast<T>(bin + 1) * width));
  for (int64_t pixel = inside(std::floor(static_cast<T>(bin) * width)); pixel < end; ++pixel) {
    taps.push_back({static_cast<int32_t>(pixel), 1});
  }
}

template <typename T>
void PoolBin(const SamplingKernels& kernels, bool takes_max, const AxisTaps<T>& rows,
             const AxisTaps<T>& columns, int32_t width, const BlendBlock& block) {
  const auto count = static_cast<int64_t>(rows.size() * columns.size());
  Scratch scratch;
  const Taps taps{scratch.Take<int32_t>(count), scratch.Take<T>(count), count, 1};
  int32_t* pixel = taps.pixels;
  T* weight = static_cast<T*>(taps.weights);
  for (const AxisTap<T>& row : rows) {
    for (const AxisTap<T>& column : columns) {
      *pixel++ =
          row.pixel < 0 || column.pixel < 0 ? Taps::kOutside : row.pixel * width + column.pixel;
      *weight++ = row.weight * column.weight;
    }
  }
  (takes_max && count > 0 ? kernels.greatest : kernels.blend)(block, taps);
}

template <typename T>
const T* ReadRegions(Call& call) {
  const auto* regions = static_cast<const T*>(call.Read(1, Form::Plain()));
  for (int64_t at = 0; at < call.Size(1); ++at) {
    if (!std::isfinite(regions[at])) call.Refuse(StrCat("rois holds ", regions[at]));
    if (at % 5 == 0 && Saturate<int64_t>(regions[at]) >= call.Shape(0)[0]) {
      call.Refuse(StrCat("rois names image ", regions[at], " of data ", call.Shape(0)));
    }
  }
  return regions;
}

template <typename Param, typename T>
void Pool(Call& call) {
  const auto& param = call.param<Param>();
  const TShape& data = call.Shape(0);
  const int64_t channels = data[1], height = param.pooled_size[0], width = param.pooled_size[1];
  const SamplingKernels& kernels = GetKernels<SamplingKernels>(call.dtype());
  const T* regions = ReadRegions<T>(call);
  const auto* images = static_cast<const T*>(call.Read(0, Form::ChannelsLast()));
  auto* output = static_cast<T*>(call.Write(0, Form::ChannelsLast()));
  const int64_t lines = call.Shape(1)[0] * height;
  BalancedFor(lines, lines * width * (200 + 2 * channels), 1, [&](int64_t begin, int64_t end) {
    AxisTaps<T> rows, columns;
    for (int64_t line = begin; line < end; ++line) {
      const T* region = regions + line / height * 5;
      const auto image = Saturate<int64_t>(region[0]);
      const T* pixels = images + Max(image, 0) * channels * data[2] * data[3];
      rows.clear();
      if (image >= 0)
        FindTaps<T>(param, {region[2], region[4], height, data[2]}, line % height, rows);
      for (int64_t bin = 0; bin < width; ++bin) {
        columns.clear();
        FindTaps<T>(param, {region[1], region[3], width, data[3]}, bin, columns);
        PoolBin(
            kernels, TakesMax(param), rows, columns, static_cast<int32_t>(data[3]),
            {pixels, channels, output + (line * width + bin) * channels, channels, 1, channels});
      }
    }
  });
}

template <typename Param>
void Forward(Call& call) {
  call.dtype() == kFloat32 ? Pool<Param, float>(call) : Pool<Param, double>(call);
}

template <typename Param>
std::any DeclareBinsAndFill(Fields& fields, Param& param) {
  fields.Required("pooled_size", param.pooled_size, "The bins along the height and the width.");
  fields.Required("spatial_scale", param.spatial_scale,
                  "What takes a region's corners to pixels of the data.");
  fields.Fill(param);
  return param;
}

std::any ParseAlign(Fields& fields) {
  ROIAlignParam param;
  fields.Optional("sample_ratio", param.sample_ratio,
                  "The samples along each side of a bin, up to 256. Below 1 it is the side's "
                  "length, rounded up.");
  fields.Optional("aligned", param.aligned,
                  "Moves the regions back by half a pixel. Otherwise they are at least one pixel "
                  "wide and high.");
  fields.Optional(
      "take_max", param.take_max,
      "As in ONNX, a bin gives the greatest product of a pixel and its bilinear weight.");
  return DeclareBinsAndFill(fields, param);
}

std::any ParsePooling(Fields& fields) {
  ROIPoolingParam param;
  return DeclareBinsAndFill(fields, param);
}

template <typename Param>
Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<Param>(attrs);
  const TShape& bins = param.pooled_size;
  Require(bins.ndim() == 2 && bins[0] >= 1 && bins[1] >= 1, "pooled_size ", bins,
          " must have two entries of at least 1");
  Require(std::isfinite(param.spatial_scale), "spatial_scale must be finite, not ",
          param.spatial_scale);
  if constexpr (std::is_same_v<Param, ROIAlignParam>) {
    Require(param.sample_ratio <= kMostSampleRatio, "sample_ratio must be at most ",
            kMostSampleRatio, ", not ", param.sample_ratio);
  }
  return {{"data rois", 2}, {"output", 1}};
}

template <typename Param>
void Shapes(Node& node) {
  const TShape& data = node.Shape(0);
  Require(data.ndim() == 4, "data ", data, " must be (N, C, H, W)");
  CheckSampledImage(data);
  const TShape& regions = node.Shape(1);
  Require(regions.ndim() == 2 && regions[1] == 5, "rois ", regions,
          " must have rows of (image, x1, y1, x2, y2)");
  const TShape& bins = node.param<Param>().pooled_size;
  node.OutputShapeIs(0, {regions[0], data[1], bins[0], bins[1]});
}

}  // namespace

constexpr Op kRoiAlignOp = {
    "_contrib_ROIAlign",
    "",
    "Cuts regions into bins, and averages bilinear samples in each. A row of rois is (image, x1, "
    "y1, x2, y2), and a negative image gives zeros. Samples more than a pixel outside are 0.",
    traits::kChannelsLast,
    ParseAlign,
    SignatureOf<ROIAlignParam>,
    Shapes<ROIAlignParam>,
    ImageAndPlacesTypes,
    Widened<Forward<ROIAlignParam>>};

constexpr Op kRoiPoolingOp = {
    "ROIPooling",
    "_npx_roi_pooling",
    "Rounds regions to whole pixels, cuts them into bins, and takes the maximum of each, or 0 of "
    "an empty one. rois is as for _contrib_ROIAlign, and includes both corners.",
    traits::kChannelsLast,
    ParsePooling,
    SignatureOf<ROIPoolingParam>,
    Shapes<ROIPoolingParam>,
    ImageAndPlacesTypes,
    Widened<Forward<ROIPoolingParam>>};

OpList RoiOperators() { return {&kRoiAlignOp, &kRoiPoolingOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLROIAlignForward, kRoiAlignOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLROIPoolingForward, kRoiPoolingOp)

}  // namespace dnnl_ops
