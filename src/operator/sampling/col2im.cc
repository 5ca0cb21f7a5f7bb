// The transpose of im2col. Each tap of the window is one strided sum into the image.
#include <algorithm>

#include "dnnl_ops/ops/sampling.h"
#include "operator/prelude.h"
#include "operator/sampling/windows.h"
#include "runtime/parallel.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  Col2ImParam param;
  fields.Required("output_size", param.output_size, "The spatial sizes of the image.");
  DeclareWindows(fields, param);
  fields.Fill(param);
  return param;
}

Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<Col2ImParam>(attrs);
  WindowsOf(param);
  Require(param.output_size.ndim() == param.kernel.ndim(), "output_size ", param.output_size,
          " must be as long as kernel ", param.kernel);
  param.output_size.Size();
  return UnarySignature(attrs);
}

void Shapes(Node& node) {
  const auto& param = node.param<Col2ImParam>();
  const TShape& data = node.Shape(0);
  const auto taps = static_cast<dim_t>(param.kernel.Size());
  Require(data.ndim() == 3 && data[1] % taps == 0, "data ", data,
          " must be (N, C times the size of kernel ", param.kernel, ", windows)");
  TShape image{data[0], data[1] / taps};
  for (const dim_t size : param.output_size) image.push_back(size);
  const TShape counts = WindowCounts(WindowsOf(param), image);
  Require(static_cast<dim_t>(counts.Size()) == data[2], "data ", data,
          " must have a column for each of the ", counts, " windows in output_size ",
          param.output_size);
  node.OutputShapeIs(0, image);
}

// Along one axis, the windows whose tap falls inside the image. The defaults stand for no axis.
struct Reach {
  int64_t count = 1;
  int64_t src_stride = 0;
  int64_t dst_stride = 0;
};

template <typename T>
void AddRow(const Reach& reach, const T* src, T* dst) {
  if (reach.dst_stride == 1) {
#pragma omp simd
    for (int64_t i = 0; i < reach.count; ++i) dst[i] += src[i];
  } else {
    for (int64_t i = 0; i < reach.count; ++i) dst[i * reach.dst_stride] += src[i];
  }
}

// Adds one tap of every window to a plane of the image.
template <typename T>
void AddTap(const ConvolutionParam& windows, const TShape& counts, const TShape& sizes,
            const TShape& tap, const T* src, T* dst) {
  Reach reaches[3];  // From the last axis on.
  int64_t src_stride = 1, dst_stride = 1;
  for (int axis = sizes.ndim() - 1; axis >= 0; --axis) {
    const int64_t stride = windows.stride[axis];
    const int64_t shift = tap[axis] * windows.dilate[axis] - windows.pad[axis];
    const int64_t first = CeilDiv(Max(-shift, 0), stride);
    const int64_t end = Min(counts[axis], CeilDiv(Max(sizes[axis] - shift, 0), stride));
    if (first >= end) return;
    reaches[sizes.ndim() - 1 - axis] = {end - first, src_stride,
                                        Min(stride, sizes[axis]) * dst_stride};
    src += first * src_stride;
    dst += (first * stride + shift) * dst_stride;
    src_stride *= counts[axis];
    dst_stride *= sizes[axis];
  }
  const auto [columns, rows, slices] = reaches;
  for (int64_t slice = 0; slice < slices.count; ++slice) {
    for (int64_t row = 0; row < rows.count; ++row) {
      AddRow(columns, src + slice * slices.src_stride + row * rows.src_stride,
             dst + slice * slices.dst_stride + row * rows.dst_stride);
    }
  }
}

template <typename T>
void Fold(Call& call) {
  const auto& param = call.param<Col2ImParam>();
  const ConvolutionParam windows = WindowsOf(param);
  const TShape& image = *call.FindOutputShape(0);
  const TShape counts = WindowCounts(windows, image);
  const auto taps = static_cast<int64_t>(param.kernel.Size());
  const auto pixels = static_cast<int64_t>(param.output_size.Size());
  const auto* src = static_cast<const T*>(call.Read(0, Form::Plain()));
  auto* dst = static_cast<T*>(call.Write(0, Form::Plain()));
  ParallelForEach(image[0] * image[1], call.Size(0), [&](int64_t plane) {
    std::fill_n(dst + plane * pixels, pixels, T{0});
    for (int64_t tap = 0; tap < taps; ++tap) {
      AddTap(windows, counts, param.output_size, IndicesOf(tap, param.kernel),
             src + (plane * taps + tap) * call.Shape(0)[2], dst + plane * pixels);
    }
  });
}

void Forward(Call& call) { call.dtype() == kFloat32 ? Fold<float>(call) : Fold<double>(call); }

}  // namespace

constexpr Op kCol2ImOp = {"col2im",
                          "",
                          "Adds sliding windows up into images, as PyTorch's fold does. Data (N, C "
                          "times the kernel's size, windows) gives (N, C, output_size).",
                          traits::kPlain,
                          Parse,
                          SignatureOf,
                          Shapes,
                          SameFloatTypes,
                          Widened<Forward>};

OpList Col2ImOperators() { return {&kCol2ImOp}; }

DNNL_OPS_DEFINE_UNARY_FUNCTION(DNNLCol2ImForward, kCol2ImOp)

}  // namespace dnnl_ops
