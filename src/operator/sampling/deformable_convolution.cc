// Deformable convolution as im2col and GEMM. A few thousand windows at a time are sampled into
// rows of [group][tap][channel], which each group's weights then multiply.
#include "dnnl_ops/ops/sampling.h"
#include "operator/sampling/sampler.h"
#include "operator/sampling/windows.h"
#include "primitive/matmul/matmul.h"

namespace dnnl_ops {
namespace {

using Param = ModulatedDeformableConvolutionParam;
enum Input { kData, kOffset, kMask, kWeight, kBias };

std::any Parse(Fields& fields) {
  Param param;
  DeclareWindows(fields, param);
  fields.Required("num_filter", param.num_filter, "The channels of the output.");
  fields.Optional("num_group", param.num_group, "The groups of channels that are convolved apart.");
  fields.Optional("num_deformable_group", param.num_deformable_group,
                  "The groups of the data's channels that have their own offsets and mask.");
  fields.Optional("no_bias", param.no_bias, "There is no bias.");
  fields.Fill(param);
  return param;
}

Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<Param>(attrs);
  WindowsOf(param, param.num_filter, param.num_group);
  Require(param.num_deformable_group >= 1, "num_deformable_group must be at least 1, not ",
          param.num_deformable_group);
  return {{"data offset mask weight:w bias:p", param.no_bias ? 4 : 5}, {"output", 1}};
}

TShape Joined(dim_t first, dim_t second, const TShape& rest) {
  TShape shape{first, second};
  for (const dim_t size : rest) shape.push_back(size);
  return shape;
}

void Shapes(Node& node) {
  const auto& param = node.param<Param>();
  const TShape data = node.Shape(kData);
  const int axes = param.kernel.ndim();
  Require(data.ndim() == axes + 2, "data ", data, " must have two more axes than kernel ",
          param.kernel);
  Require(data[1] % param.num_group == 0 && data[1] % param.num_deformable_group == 0,
          "the channels of data ", data, " must be a multiple of num_group=", param.num_group,
          " and of num_deformable_group=", param.num_deformable_group);
  CheckSampledImage(data);
  const TShape counts = WindowCounts(WindowsOf(param), data);
  const auto offsets =
      static_cast<dim_t>(Joined(param.num_deformable_group, axes, param.kernel).Size());
  node.InputShapeIs(kOffset, Joined(data[0], offsets, counts));
  node.InputShapeIs(kMask, Joined(data[0], offsets / axes, counts));
  node.InputShapeIs(kWeight, Joined(param.num_filter, data[1] / param.num_group, param.kernel));
  if (!param.no_bias) node.InputShapeIs(kBias, {dim_t{param.num_filter}});
  node.OutputShapeIs(0, Joined(data[0], param.num_filter, counts));
}

template <typename T>
class Im2Col {
 public:
  static constexpr int64_t kPoints = Sampler<T>::kPoints;

  explicit Im2Col(Call& call)
      : param_(call.param<Param>()),
        windows_(WindowsOf(param_)),
        data_(call.Shape(kData)),
        counts_(WindowCounts(windows_, data_)),
        kernels_(GetKernels<SamplingKernels>(call.dtype())),
        images_(static_cast<const T*>(call.Read(kData, Form::ChannelsLast()))),
        offsets_(static_cast<const T*>(call.Read(kOffset, Form::ChannelsLast()))),
        mask_(static_cast<const T*>(call.Read(kMask, Form::ChannelsLast()))),
        taps_(static_cast<int64_t>(param_.kernel.Size())),
        windows_per_image_(static_cast<int64_t>(counts_.Size())),
        image_size_(call.Size(kData) / data_[0]) {}

  int64_t row_size() const { return taps_ * data_[1]; }

  // The rows of `count` windows, which are numbered through the batch.
  void Fill(int64_t first, int64_t count, T* rows) const {
    ParallelFor(count, count * row_size(), [&](int64_t begin, int64_t end) {
      Sampler<T> sampler(kernels_, int64_t{1} << counts_.ndim());
      for (int64_t at = begin, points = 0; at < end; at += points) {
        points =
            Min(Min(kPoints, end - at), windows_per_image_ - (first + at) % windows_per_image_);
        FillBlock(sampler, first + at, points, rows + at * row_size());
      }
    });
  }

 private:
  // For windows of one image.
  void FillBlock(Sampler<T>& sampler, int64_t first, int64_t points, T* rows) const {
    const int axes = counts_.ndim();
    int64_t corners[3][kPoints];
    for (int64_t i = 0; i < points; ++i) {
      const TShape window = IndicesOf(first + i, counts_);
      for (int axis = 0; axis < axes; ++axis) {
        corners[axis][i] = window[axis] * windows_.stride[axis] - windows_.pad[axis];
      }
    }
    const int64_t masks = param_.num_deformable_group * taps_;
    for (int64_t entry = 0; entry < masks; ++entry) {
      const TShape tap = IndicesOf(entry, param_.kernel);
      T* factors = sampler.Start(points);
      for (int64_t i = 0; i < points; ++i) factors[i] = mask_[(first + i) * masks + entry];
      for (int axis = 0; axis < axes; ++axis) {
        const int64_t shift = tap[axis] * windows_.dilate[axis];
        for (int64_t i = 0; i < points; ++i) {
          sampler.coordinates()[i] = static_cast<T>(corners[axis][i] + shift) +
                                     offsets_[((first + i) * masks + entry) * axes + axis];
        }
        sampler.Locate({data_[2 + axis], Interpolation::kLinear, Outside::kZeros});
      }
      BlendChannels(sampler, entry, images_ + first / windows_per_image_ * image_size_, points,
                    rows);
    }
  }

  // The channels that share an entry of the mask may lie in several groups of the convolution.
  void BlendChannels(const Sampler<T>& sampler, int64_t entry, const T* image, int64_t points,
                     T* rows) const {
    const int64_t sharing = data_[1] / param_.num_deformable_group;
    const int64_t grouped = data_[1] / param_.num_group;
    const int64_t end = (entry / taps_ + 1) * sharing;
    for (int64_t channel = end - sharing, count = 0; channel < end; channel += count) {
      count = Min(end - channel, grouped - channel % grouped);
      const int64_t column =
          (channel / grouped * taps_ + entry % taps_) * grouped + channel % grouped;
      sampler.Blend({image + channel, data_[1], rows + column, row_size(), points, count});
    }
  }

  const Param& param_;
  const ConvolutionParam windows_;
  const TShape data_, counts_;
  const SamplingKernels& kernels_;
  const T *images_, *offsets_, *mask_;
  const int64_t taps_, windows_per_image_, image_size_;
};

template <typename T>
void Convolve(Call& call) {
  // The rows stay in the outer caches, but are enough to pay for reading the weights.
  constexpr int64_t kElementsAtOnce = 1 << 19, kFewestRows = 192;
  const auto& param = call.param<Param>();
  const Im2Col<T> im2col(call);
  const Weights weights = call.ReadWeights(kWeight, Form::ChannelsLast());
  const auto* bias =
      static_cast<const T*>(param.no_bias ? nullptr : call.Read(kBias, Form::Plain()));
  auto* output = static_cast<T*>(call.Write(0, Form::ChannelsLast()));
  const int64_t filters = param.num_filter, groups = param.num_group, row_size = im2col.row_size();
  const int64_t n = filters / groups, k = row_size / groups;
  const int64_t windows = call.Size(kMask) / call.Shape(kMask)[1];
  const int64_t chunk = EvenChunk(windows, Max(kFewestRows, kElementsAtOnce / row_size));
  T* rows = call.scratch().Take<T>(chunk * row_size);
  ForEachPiece({0, windows}, chunk, [&](Range piece) {
    const int64_t m = piece.size();
    T* sums = output + piece.begin * filters;
    im2col.Fill(piece.begin, m, rows);
    // A product's own bias would be the same for every group.
    for (int64_t i = 0; bias != nullptr && i < m; ++i)
      std::copy_n(bias, filters, sums + i * filters);
    RunMatmul({groups,
               m,
               n,
               k,
               {k, row_size, 1},
               {n * k, 1, k},
               {n, filters, 1},
               call.dtype(),
               bias != nullptr},
              rows, weights, nullptr, sums);
  });
}

void Forward(Call& call) {
  call.dtype() == kFloat32 ? Convolve<float>(call) : Convolve<double>(call);
}

void ForwardOnEmpty(Call& call) {
  call.Broadcast(0, call.input_count() > kBias ? call.Read(kBias, Form::Plain()) : nullptr, 1);
}

}  // namespace

constexpr Op kDeformableConvolutionOp = {
    "_contrib_ModulatedDeformableConvolution",
    "",
    "A convolution whose taps are moved by offset, read by linear interpolation with zeros "
    "outside, "
    "and multiplied by mask. Both have the output's spatial axes. The channels of mask are "
    "(deformable group, tap), and those of offset (deformable group, tap, axis).",
    traits::kChannelsLast,
    Parse,
    SignatureOf,
    Shapes,
    SameFloatTypes,
    Widened<Forward>,
    ForwardOnEmpty};

OpList DeformableConvolutionOperators() { return {&kDeformableConvolutionOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLModulatedDeformableConvolutionForward, kDeformableConvolutionOp)

}  // namespace dnnl_ops
