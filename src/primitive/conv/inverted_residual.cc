#include "primitive/conv/inverted_residual.h"

#include "kernels/conv/depthwise/depthwise.h"
#include "kernels/matmul/gemm.h"
#include "primitive/cache.h"
#include "primitive/elements.h"
#include "runtime/partition.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

class Block : public Primitive {
 public:
  using Desc = InvertedResidualDesc;
  virtual void Run(const InvertedResidualArgs& args) const = 0;
};

class LayerByLayer final : public Block {
 public:
  static Attempt<Block> TryCreate(const Desc& desc, Target /*target*/) {
    return std::make_unique<LayerByLayer>(desc);
  }

  explicit LayerByLayer(const Desc& desc) : desc_(desc) {}

  void Run(const InvertedResidualArgs& args) const override {
    const ConvShape& shape = desc_.depthwise;
    const auto dtype = static_cast<int32_t>(desc_.dtype);
    const auto run = [&](int layer, const ConvShape& of, const void* from, void* to,
                         const Epilogue& epilogue) {
      const Weights& weights = args.weights[layer];
      RunConvolutionForward({of, dtype, MathMode::kStrict, 0, weights.packs != nullptr ? 1 : 0},
                            from, weights, args.biases[layer], to, epilogue);
    };
    const auto pointwise = [&](int64_t pixels, int64_t ins, int64_t outs) {
      return ConvShape{shape.batch, 1, ins, outs, {{}, {}, {pixels, pixels}}};
    };
    const int64_t bytes = shape.batch * shape.groups * ElementBytes(dtype);
    Scratch scratch;
    void* expanded = scratch.TakeBytes(bytes * shape.SrcPixels());
    void* filtered = scratch.TakeBytes(bytes * shape.DstPixels());
    run(kExpandLayer, pointwise(shape.SrcPixels(), desc_.src_channels, shape.groups), args.src,
        expanded, {nullptr, args.activation});
    run(kDepthwiseLayer, shape, expanded, filtered, {nullptr, args.activation});
    run(kProjectLayer, pointwise(shape.DstPixels(), shape.groups, desc_.dst_channels), filtered,
        args.dst, {args.sum});
  }

 private:
  Desc desc_;
};

// A thread goes down the output in bands of a few rows. It keeps the expanded rows under a band in
// a ring, and projects each depthwise row while it is still in the cache.
class RowByRow final : public Block {
 public:
  static Attempt<Block> TryCreate(const Desc& desc, Target target) {
    constexpr int64_t kLeastRowPixels = 20;
    constexpr int64_t kLeastColumns = 7;
    const ConvShape& shape = desc.depthwise;
    const auto& [depth, height, width] = shape.axes;
    const int64_t l2_floats = target.tuning->L2Share(100);
    if (desc.dtype != kFloat32) return "not float32";
    if (!IsDepthwise(shape)) return "not depthwise";
    if (depth.src * depth.dst * depth.taps > 1 || depth.pad > 0) return "three dimensions";
    if (height.taps > 1 && height.dilation > 1) return "the rows of a band would lie apart";
    if (width.src < kLeastRowPixels) return "the rows are too short for a product each";
    if (Min(shape.groups, desc.dst_channels) < kLeastColumns)
      return "too few channels to fill a tile";
    if (height.dst < 2 * height.taps) return "too few rows";
    if ((desc.src_channels + desc.dst_channels) * shape.groups > l2_floats / 2) {
      return "the weights would not stay in the cache";
    }
    return std::make_unique<RowByRow>(desc, target);
  }

  RowByRow(const Desc& desc, Target target)
      : desc_(desc),
        height_(desc.depthwise.axes[1]),
        width_(desc.depthwise.axes[2]),
        channels_(desc.depthwise.groups),
        expand_(RowProduct(width_.src, channels_, desc.src_channels), target),
        depthwise_({OneImage(desc.depthwise), conv::Direction::kForward},
                   conv::Depthwise::Use::kRing, kFloat32, target),
        project_(RowProduct(width_.dst, desc.dst_channels, channels_), target),
        formats_{
            Format(kExpandLayer, target, expand_.PackedFloats(), expand_.chunk_depth()),
            Format(kDepthwiseLayer, target, depthwise_.PackedFloats(), depthwise_.slot_channels()),
            Format(kProjectLayer, target, project_.PackedFloats(), project_.chunk_depth())} {}

  void Run(const InvertedResidualArgs& args) const override {
    const ConvShape& shape = desc_.depthwise;
    const int64_t products = shape.SrcPixels() * desc_.src_channels +
                             shape.DstPixels() * (2 * shape.Taps() + desc_.dst_channels);
    // Both sides of a cut expand the rows that reach across it.
    Work work{shape.batch, depthwise_.bands(), 1, shape.batch * products * channels_ / 16};
    work.column_cost = 0.4 * static_cast<double>(Max(0, height_.taps - height_.stride)) /
                       static_cast<double>(BandRows());
    // With under two bands each, workers do better to share whole layers. Kept packs give the same
    // sums.
    if (shape.batch * work.rows < 2 * int64_t{WorkersFor(work.cycles)} &&
        args.weights[kExpandLayer].packs != nullptr &&
        args.weights[kProjectLayer].packs != nullptr) {
      return LayerByLayer(desc_).Run(args);
    }
    Scratch scratch;
    const float* packs[kBlockLayers];
    for (int layer = 0; layer < kBlockLayers; ++layer) {
      const Weights& weights = args.weights[layer];
      packs[layer] = WholePack(weights, formats_[layer], scratch, [&](float* to) {
        if (layer == kDepthwiseLayer)
          return depthwise_.Pack(static_cast<const float*>(weights.data), to);
        (layer == kExpandLayer ? expand_ : project_).PackB(weights.data, to);
      });
    }
    ParallelGrid(work, [&](int64_t image, Range bands, Range /*columns*/) {
      RunBands(args, packs, image, bands);
    });
  }

  size_t bytes() const override { return sizeof(*this) + depthwise_.bytes(); }

 private:
  // No band is taller than the first.
  int64_t BandRows() const { return depthwise_.BandRows(0).size(); }
  int64_t RowsUnder(int64_t outputs) const { return (outputs - 1) * height_.stride + height_.taps; }

  static brgemm::GemmShape RowProduct(int64_t pixels, int64_t outs, int64_t ins) {
    return {1,        pixels,   outs,     ins, {0, ins, 1}, {0, 1, ins}, {0, outs, 1},
            kFloat32, kFloat32, kFloat32, true};
  }

  static ConvShape OneImage(ConvShape shape) {
    shape.batch = 1;
    return shape;
  }

  static PackFormat Format(int layer, Target target, int64_t floats, int64_t variant) {
    return MakePackFormat(PackKind::kMatmul, target.isa, floats, {layer, variant});
  }

  void RunBands(const InvertedResidualArgs& args, const float* const* packs, int64_t image,
                Range bands) const {
    const int64_t ring_rows = RowsUnder(BandRows());
    const int64_t ring_stride = brgemm::SpreadStride(width_.src * channels_);
    const auto bias = [&](int layer) { return static_cast<const float*>(args.biases[layer]); };
    Scratch scratch;
    float* ring = scratch.Take<float>(ring_rows * ring_stride);
    float* filtered = scratch.Take<float>(BandRows() * width_.dst * channels_);

    brgemm::GemmArgs expand{nullptr, nullptr, nullptr, bias(kExpandLayer), packs[kExpandLayer]};
    expand.epilogue.activation = args.activation;
    const conv::CorrelationArgs filter{
        ring, nullptr, packs[kDepthwiseLayer], bias(kDepthwiseLayer), filtered, expand.epilogue};
    brgemm::GemmArgs project{nullptr, nullptr, nullptr, bias(kProjectLayer), packs[kProjectLayer]};

    int64_t next = 0;  // The first source row that is not yet expanded.
    for (int64_t band = bands.begin; band < bands.end; ++band) {
      const Range rows = depthwise_.BandRows(band);
      const int64_t top = rows.begin * height_.stride - height_.pad;
      for (next = Max(next, top); next < Min(top + RowsUnder(rows.size()), height_.src); ++next) {
        expand.a = static_cast<const float*>(args.src) +
                   (image * height_.src + next) * width_.src * desc_.src_channels;
        expand.c = ring + next % ring_rows * ring_stride;
        expand_.Run(expand);
      }
      depthwise_.RunBand(filter, band, ring_rows, ring_stride);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t bytes =
            (image * height_.dst + row) * width_.dst * desc_.dst_channels * int64_t{sizeof(float)};
        project.a = filtered + (row - rows.begin) * width_.dst * channels_;
        project.c = Advance(args.dst, bytes);
        project.epilogue.sum = Advance(args.sum, bytes);
        project_.Run(project);
      }
    }
  }

  Desc desc_;
  ConvAxis height_;
  ConvAxis width_;
  int64_t channels_;
  brgemm::Gemm expand_;
  conv::Depthwise depthwise_;
  brgemm::Gemm project_;
  PackFormat formats_[kBlockLayers];
};

constexpr Implementation<Block> kImplementations[] = {
    {"block-by-rows", Engine::kGenerated, &RowByRow::TryCreate},
    {"block-by-layers", Engine::kScalar, &LayerByLayer::TryCreate},
};

}  // namespace

void RunInvertedResidual(const InvertedResidualDesc& desc, const InvertedResidualArgs& args) {
  GetPrimitive(desc, kImplementations)->Run(args);
}

}  // namespace dnnl_ops
