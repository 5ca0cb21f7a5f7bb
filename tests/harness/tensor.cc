#include "harness/tensor.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <utility>

namespace dnnl_ops::test {
namespace {

// For an exponent of a normal double. std::ldexp would take a tenth of the whole suite's time.
double PowerOfTwo(int exponent) {
  return __builtin_bit_cast(double, static_cast<uint64_t>(exponent + 1023) << 52);
}

// A floating type of 16 or 8 bits, by its definition.
struct NarrowFormat {
  int fraction_bits;
  int bias;
  int sign_bit;
  // The first magnitude that is not finite. If it is also the last, it is NaN.
  int overflow_bits;

  int Encode(double value) const {
    if (std::isnan(value)) return sign_bit - 1;
    const int sign = std::signbit(value) ? sign_bit : 0;
    if (std::isinf(value)) return sign | overflow_bits;
    const auto leading =
        static_cast<int>(__builtin_bit_cast(uint64_t, std::abs(value)) >> 52) - 1023;
    if (leading > bias + 1) return sign | overflow_bits;
    const int exponent = std::max(leading, 1 - bias);
    const auto units = std::lrint(std::abs(value) * PowerOfTwo(fraction_bits - exponent));
    return sign | static_cast<int>(std::min<int64_t>(
                      ((exponent + bias - 1) << fraction_bits) + units, overflow_bits));
  }

  double Decode(int bits) const {
    const int magnitude = bits & (sign_bit - 1);
    if (magnitude > overflow_bits || magnitude == sign_bit - 1) return NAN;
    const int exponent = std::max(magnitude >> fraction_bits, 1);
    const int units = magnitude - ((exponent - 1) << fraction_bits);
    const double value =
        magnitude == overflow_bits ? INFINITY : units * PowerOfTwo(exponent - bias - fraction_bits);
    return bits & sign_bit ? -value : value;
  }
};

NarrowFormat FormatOf(int dtype) {
  if (dtype == kFloat16) return {10, 15, 0x8000, 0x7c00};
  if (dtype == kBfloat16) return {7, 127, 0x8000, 0x7f80};
  return dtype == kFloat8E5M2 ? NarrowFormat{2, 15, 0x80, 0x7c} : NarrowFormat{3, 7, 0x80, 0x7f};
}

template <typename T, typename Value>
void Put(void* base, dim_t offset, Value value) {
  static_cast<T*>(base)[offset] = static_cast<T>(value);
}

template <typename T>
T Get(const void* base, dim_t offset) {
  return static_cast<const T*>(base)[offset];
}

}  // namespace

Tensor::Tensor(const TShape& sizes, double fill) : shape(sizes), values(sizes.Size(), fill) {}

Tensor::Tensor(const TShape& sizes, Values elements) : shape(sizes), values(std::move(elements)) {
  if (values.size() != shape.Size()) throw std::logic_error("the values do not fill the shape");
}

bool IsFloating(int dtype) {
  return dtype == kFloat32 || dtype == kFloat64 || dtype == kFloat16 || dtype == kBfloat16 ||
         dtype == kFloat8E5M2 || dtype == kFloat8E4M3;
}

double Epsilon(int dtype) {
  if (dtype == kFloat32) return std::numeric_limits<float>::epsilon();
  if (dtype == kFloat64) return std::numeric_limits<double>::epsilon();
  return IsFloating(dtype) ? std::ldexp(1, -FormatOf(dtype).fraction_bits) : 0;
}

double SmallestPositive(int dtype) {
  if (dtype == kFloat32) return std::numeric_limits<float>::denorm_min();
  if (dtype == kFloat64) return std::numeric_limits<double>::denorm_min();
  return IsFloating(dtype) ? FormatOf(dtype).Decode(1) : 0;
}

void Store(int dtype, void* base, dim_t offset, double value) {
  switch (dtype) {
    case kFloat32:
      return Put<float>(base, offset, value);
    case kFloat64:
      return Put<double>(base, offset, value);
    case kFloat16:
    case kBfloat16:
      return Put<uint16_t>(base, offset, FormatOf(dtype).Encode(value));
    case kFloat8E5M2:
    case kFloat8E4M3:
      return Put<uint8_t>(base, offset, FormatOf(dtype).Encode(value));
    case kBool:
      return Put<uint8_t>(base, offset, value != 0);
    case kInt32:
      return Put<int32_t>(base, offset, std::llrint(value));
    case kInt64:
      return Put<int64_t>(base, offset, std::llrint(value));
    default:
      return Put<uint8_t>(base, offset, std::llrint(value));
  }
}

double Load(int dtype, const void* base, dim_t offset) {
  switch (dtype) {
    case kFloat32:
      return Get<float>(base, offset);
    case kFloat64:
      return Get<double>(base, offset);
    case kFloat16:
    case kBfloat16:
      return FormatOf(dtype).Decode(Get<uint16_t>(base, offset));
    case kFloat8E5M2:
    case kFloat8E4M3:
      return FormatOf(dtype).Decode(Get<uint8_t>(base, offset));
    case kInt8:
      return Get<int8_t>(base, offset);
    case kInt32:
      return Get<int32_t>(base, offset);
    case kInt64:
      return static_cast<double>(Get<int64_t>(base, offset));
    default:
      return Get<uint8_t>(base, offset);
  }
}

double RoundTo(int dtype, double value) {
  alignas(double) unsigned char element[sizeof(double)];
  Store(dtype, element, 0, value);
  return Load(dtype, element, 0);
}

Tensor RoundTo(int dtype, Tensor tensor) {
  for (double& value : tensor.values) value = RoundTo(dtype, value);
  return tensor;
}

std::vector<dim_t> Offsets(const TShape& shape, const TShape& strides, dim_t start) {
  std::vector<dim_t> offsets(shape.Size(), start);
  if (offsets.empty()) return offsets;
  dim_t done = 1;
  for (int axis = shape.ndim() - 1; axis >= 0; --axis) {
    for (dim_t i = done; i < done * shape[axis]; ++i) {
      offsets[i] = offsets[i - done] + strides[axis];
    }
    done *= shape[axis];
  }
  return offsets;
}

std::vector<dim_t> Offsets(const Layout& layout) {
  const TShape& shape = layout.shape();
  if (layout.block() == 1) return Offsets(shape, layout.strides());
  TShape strides = layout.strides();
  const dim_t block_stride = std::exchange(strides[1], 0);
  std::vector<dim_t> offsets = Offsets(shape, strides);
  auto offset = offsets.begin();
  const size_t inner = shape.ProdShape(2, shape.ndim());
  for (dim_t row = 0; row < shape[0] * shape[1]; ++row) {
    const dim_t channel = row % shape[1];
    const dim_t shift = channel / layout.block() * block_stride + channel % layout.block();
    for (size_t i = 0; i < inner; ++i) *offset++ += shift;
  }
  return offsets;
}

TShape PlainStrides(const TShape& shape) {
  TShape strides(shape.ndim(), 1);
  for (int axis = shape.ndim() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

TShape Permute(const TShape& tuple, const TShape& order) {
  TShape result;
  for (const dim_t axis : order) result.push_back(tuple[static_cast<int>(axis)]);
  return result;
}

NDArray ToArray(const Tensor& tensor, int dtype) {
  return ToArray(tensor, Layout::Plain(tensor.shape), dtype);
}

NDArray ToArray(const Tensor& tensor, const Layout& layout, int dtype) {
  if (tensor.dtype != kCaseType) dtype = tensor.dtype;
  NDArray array(layout, dtype);
  const WriteAccess access = array.Write();
  const std::vector<dim_t> offsets = Offsets(layout);
  for (dim_t i = 0; i < tensor.size(); ++i) Store(dtype, access.raw(), offsets[i], tensor[i]);
  return array;
}

Values ValuesOf(const NDArray& array) {
  Values values(array.shape().Size());
  const int dtype = array.dtype();
  std::vector<unsigned char> bytes(values.size() * TypeSize(dtype));
  array.SyncCopyToCPU(bytes.data(), values.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = Load(dtype, bytes.data(), i);
  return values;
}

}  // namespace dnnl_ops::test
