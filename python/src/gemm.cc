// gemm on arrays of any strides.
#include "dnnl_ops/gemm.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <sstream>
#include <stdexcept>
#include <type_traits>

#include "exchange.h"

namespace dnnl_ops::python {
namespace {

using namespace nb::literals;

// How the column-major gemm sees a matrix.
struct Storage {
  TransposeType transpose;
  dim_t leading;
};

std::optional<Storage> FindStorage(const NDArray& matrix) {
  const std::optional<Layout> layout = FindStrided(matrix);
  if (!layout) return std::nullopt;
  const TShape& shape = layout->shape();
  const TShape& strides = layout->strides();
  for (const int inner : {0, 1}) {
    const dim_t least = std::max<dim_t>(shape[inner], 1);
    const dim_t leading = shape[1 - inner] <= 1 || layout->Size() == 0 ? least : strides[1 - inner];
    if ((shape[inner] <= 1 || layout->Size() == 0 || strides[inner] == 1) && leading >= least)
      return Storage{inner == 0 ? kNoTranspose : kTranspose, leading};
  }
  return std::nullopt;
}

bool Overlap(const NDArray& first, const NDArray& second) {
  const auto range = [](const NDArray& array) {
    const ReadAccess access = array.Read();
    const auto begin = reinterpret_cast<uintptr_t>(access.raw());
    return std::pair(begin, begin + access.layout().Span() * TypeSize(access.dtype()));
  };
  return range(first).first < range(second).second && range(second).first < range(first).second;
}

template <typename Scalar>
Scalar ToScalar(double value) {
  if constexpr (std::is_integral_v<Scalar>) {
    if (value != std::trunc(value) || value < std::numeric_limits<Scalar>::min() ||
        value > std::numeric_limits<Scalar>::max())
      throw std::runtime_error("gemm: for 8-bit operands, alpha and beta must be 32-bit integers");
  }
  return static_cast<Scalar>(value);
}

// All three have a Storage, and c's is not transposed.
template <typename A, typename B, typename C, typename Scalar>
bool MultiplyAs(double alpha, const NDArray& a, const NDArray& b, double beta, const NDArray& c) {
  if (a.dtype() != TypeFlagOf<A>() || b.dtype() != TypeFlagOf<B>() || c.dtype() != TypeFlagOf<C>())
    return false;
  const auto storage = [](const NDArray& matrix) {
    return FindStorage(matrix).value_or(Storage{});
  };
  gemm(storage(a).transpose, storage(b).transpose, c.shape()[0], c.shape()[1], a.shape()[1],
       ToScalar<Scalar>(alpha), a.Read().data<A>(), storage(a).leading, b.Read().data<B>(),
       storage(b).leading, ToScalar<Scalar>(beta), c.Write().data<C>(), storage(c).leading);
  return true;
}

bool Multiply(double alpha, const NDArray& a, const NDArray& b, double beta, const NDArray& c) {
  if (FindStorage(c).value_or(Storage{}).transpose == kTranspose)
    return Multiply(alpha, b.Transpose(), a.Transpose(), beta, c.Transpose());
  for (const auto attempt :
       {MultiplyAs<float, float, float, float>, MultiplyAs<double, double, double, double>,
        MultiplyAs<Bfloat16, Bfloat16, Bfloat16, float>,
        MultiplyAs<Bfloat16, Bfloat16, float, float>, MultiplyAs<Float16, Float16, Float16, float>,
        MultiplyAs<Float16, Float16, float, float>, MultiplyAs<int8_t, int8_t, int32_t, int32_t>,
        MultiplyAs<int8_t, uint8_t, int32_t, int32_t>,
        MultiplyAs<uint8_t, int8_t, int32_t, int32_t>,
        MultiplyAs<uint8_t, uint8_t, int32_t, int32_t>}) {
    if (attempt(alpha, a, b, beta, c)) return true;
  }
  return false;
}

void CheckShapes(const NDArray& a, const NDArray& b, const NDArray& c) {
  const bool fit = a.shape().ndim() == 2 && b.shape().ndim() == 2 && a.shape()[1] == b.shape()[0];
  if (fit && (c.is_none() || c.shape() == TShape{a.shape()[0], b.shape()[1]})) return;
  std::ostringstream message;
  message << "gemm: the shapes must be (m,k), (k,n) and (m,n), but a is " << a.shape() << " and b "
          << b.shape();
  if (!c.is_none()) message << ", and out " << c.shape();
  throw std::runtime_error(message.str());
}

NDArray Product(double alpha, NDArray a, NDArray b, double beta, NDArray c) {
  CheckShapes(a, b, c);
  if (c.is_none()) {
    if (beta != 0) throw std::runtime_error("gemm: a beta other than 0 needs out");
    c = NDArray(TShape{a.shape()[0], b.shape()[1]}, TypeSize(a.dtype()) == 1 ? kInt32 : a.dtype());
  }
  if (!FindStorage(a)) a = PlainCopy(a);
  if (!FindStorage(b)) b = PlainCopy(b);
  const bool direct = FindStorage(c) && !Overlap(c, a) && !Overlap(c, b);
  const NDArray result = direct ? c : PlainCopy(c);
  if (!Multiply(alpha, a, b, beta, result)) {
    throw nb::type_error((std::string("gemm: no product of ") + TypeName(a.dtype()) + " and " +
                          TypeName(b.dtype()) + " gives " + TypeName(c.dtype()))
                             .c_str());
  }
  if (!direct) c.CopyFrom(*result.GetDNNLData());
  return c;
}

}  // namespace

void BindGemm(nb::module_& module) {
  module.def(
      "gemm",
      [](nb::handle a, nb::handle b, double alpha, double beta, nb::handle out) {
        const NDArray left = Read(a).array;
        const NDArray right = Read(b).array;
        const NDArray target = out.is_none() ? NDArray() : ShareForWriting(out);
        return Array{Compute([&] { return Product(alpha, left, right, beta, target); })};
      },
      "a"_a, "b"_a, nb::kw_only(), "alpha"_a = 1.0, "beta"_a = 0.0, "out"_a = nb::none(),
      "Return alpha * a @ b + beta * out, which is written into out if that is given.\n\n"
      "Transposed and padded matrices are read in place. float32, float64, float16 and bfloat16\n"
      "give their own type, or the last two float32 if out is so. int8 and uint8 give int32.");
}

}  // namespace dnnl_ops::python
