// Eigen views of an NDArray, without a copy. A view keeps the storage alive and its layout fixed.
// A const element type, as in AsMatrix<const float>(array), only reads; any other raises the
// array's version when the view ends.
#pragma once

#include <Eigen/Core>
#include <type_traits>
#include <unsupported/Eigen/CXX11/Tensor>
#include <utility>

#include "dnnl_ops/ndarray.h"

namespace dnnl_ops {

/// An Eigen::Map together with its access. Assignment copies elements.
template <typename Map>
class EigenView : public Map {
 public:
  EigenView(const Map& map, ReadAccess access) : Map(map), access_(std::move(access)) {}
  EigenView(const EigenView&) = default;

  using Map::operator=;
  EigenView& operator=(const EigenView& other) {
    Map::operator=(other);
    return *this;
  }

 private:
  ReadAccess access_;
};

/// An Eigen::TensorMap together with its access. Tensor expressions do not take derived classes, so
/// the map is reached with * and ->.
template <typename Map>
class EigenTensorView {
 public:
  EigenTensorView(const Map& map, ReadAccess access) : map_(map), access_(std::move(access)) {}
  EigenTensorView(const EigenTensorView&) = default;
  EigenTensorView& operator=(const EigenTensorView&) = delete;

  Map& operator*() const { return map_; }
  Map* operator->() const { return &map_; }

 private:
  mutable Map map_;
  ReadAccess access_;
};

namespace detail {

template <typename T, typename Plain>
using ConstLike = std::conditional_t<std::is_const_v<T>, const Plain, Plain>;

template <typename T>
auto AccessAs(const NDArray& array, int rank, bool plain) {
  CheckElementType(array.dtype(), TypeFlagOf<T>());
  CheckMappable(array.layout(), rank, plain);
  if constexpr (std::is_const_v<T>) {
    return array.Read();
  } else {
    return array.Write();
  }
}

}  // namespace detail

/// A rank-1 array with any stride, as a column vector.
template <typename T>
auto AsVector(const NDArray& array) {
  using Vector = Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, 1>;
  using Map = Eigen::Map<detail::ConstLike<T, Vector>, Eigen::Unaligned, Eigen::InnerStride<>>;
  const auto access = detail::AccessAs<T>(array, 1, false);
  const Eigen::InnerStride<> stride(access.layout().strides()[0]);
  return EigenView<Map>(Map(access.template data<T>(), array.shape()[0], stride), access);
}

/// A rank-2 array with any strides.
template <typename T>
auto AsMatrix(const NDArray& array) {
  using Matrix =
      Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Stride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  using Map = Eigen::Map<detail::ConstLike<T, Matrix>, Eigen::Unaligned, Stride>;
  const auto access = detail::AccessAs<T>(array, 2, false);
  const TShape& shape = array.shape();
  const Stride stride(access.layout().strides()[0], access.layout().strides()[1]);
  return EigenView<Map>(Map(access.template data<T>(), shape[0], shape[1], stride), access);
}

/// A plain array, as a row-major tensor. For a channels-last one, pass Transpose({0, 2, 3, 1}).
template <typename T, int kRank>
auto AsTensor(const NDArray& array) {
  using Tensor = Eigen::Tensor<std::remove_const_t<T>, kRank, Eigen::RowMajor>;
  using Map = Eigen::TensorMap<detail::ConstLike<T, Tensor>>;
  const auto access = detail::AccessAs<T>(array, kRank, true);
  Eigen::DSizes<Eigen::Index, kRank> sizes;
  for (int axis = 0; axis < kRank; ++axis) sizes[axis] = array.shape()[axis];
  return EigenTensorView<Map>(Map(access.template data<T>(), sizes), access);
}

}  // namespace dnnl_ops
