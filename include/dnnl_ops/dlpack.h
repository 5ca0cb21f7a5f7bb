// Arrays to and from DLPack, without a copy. Needs <dlpack/dlpack.h>, 0.6 or later.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "dnnl_ops/ndarray.h"

namespace dnnl_ops {
namespace detail {

struct DLPackType {
  int dtype;
  uint8_t code;
};
/// The numbers are kDLBool, kDLFloat8_e4m3fn and kDLFloat8_e5m2, which older headers lack.
inline constexpr DLPackType kDLPackTypes[] = {
    {kFloat32, kDLFloat}, {kFloat64, kDLFloat}, {kFloat16, kDLFloat}, {kBfloat16, kDLBfloat},
    {kInt8, kDLInt},      {kUint8, kDLUInt},    {kInt32, kDLInt},     {kInt64, kDLInt},
    {kBool, 6},           {kFloat8E4M3, 10},    {kFloat8E5M2, 12}};

/// Memory that is pinned for a GPU is ordinary memory to the CPU.
inline bool IsHostMemory(DLDevice device) {
  return device.device_type == kDLCPU || device.device_type == kDLCUDAHost ||
         device.device_type == kDLROCMHost;
}

/// Gives -1 for a type that the library does not hold.
inline int FindDLPackType(DLDataType type) {
  for (const DLPackType& known : kDLPackTypes) {
    if (known.code == type.code && TypeSize(known.dtype) * 8 == type.bits && type.lanes == 1)
      return known.dtype;
  }
  return -1;
}

/// The same, but it throws for such a type.
inline int FromDLPackType(DLDataType type) {
  const int dtype = FindDLPackType(type);
  if (dtype >= 0) return dtype;
  throw std::runtime_error("DLPack: no element type has code " + std::to_string(type.code) + ", " +
                           std::to_string(type.bits) + " bits and " + std::to_string(type.lanes) +
                           " lanes");
}

/// Gives zeros for -1.
inline DLDataType ToDLPackType(int dtype) {
  for (const DLPackType& known : kDLPackTypes) {
    if (known.dtype == dtype) return {known.code, static_cast<uint8_t>(TypeSize(dtype) * 8), 1};
  }
  return {};
}

inline TShape DLPackShape(const DLTensor& tensor) {
  if (tensor.ndim < 0 || tensor.ndim > TShape::kMaxRank) {
    throw std::runtime_error("DLPack: ndim is " + std::to_string(tensor.ndim) +
                             ", but must be from 0 to " + std::to_string(TShape::kMaxRank));
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr)
    throw std::runtime_error("DLPack: the shape is null");
  return TShape(tensor.shape, tensor.shape + tensor.ndim);
}

/// The strides of `tensor`, negative ones too, but for those that lead to no second element.
inline TShape DLPackStrides(const DLTensor& tensor, const TShape& shape) {
  if (tensor.strides == nullptr || shape.Size() == 0) return Layout::Plain(shape).strides();
  TShape strides(tensor.strides, tensor.strides + tensor.ndim);
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if (shape[axis] == 1 && strides[axis] < 0) strides[axis] = 0;
  }
  return strides;
}

/// Makes a DLManagedTensor, or a struct with the same three members, that holds `access`.
template <typename Managed>
Managed* NewDLPack(const ReadAccess& access) {
  if (access.layout().block() != 1) throw std::runtime_error("DLPack has no blocked layouts");
  struct Holder {
    ReadAccess access;
    Managed managed{};
  };
  auto* holder = new Holder{access};
  const Layout& layout = holder->access.layout();
  DLTensor& tensor = holder->managed.dl_tensor;
  tensor.data = const_cast<void*>(access.raw());
  tensor.device = {kDLCPU, 0};
  tensor.ndim = layout.shape().ndim();
  tensor.dtype = ToDLPackType(access.dtype());
  tensor.shape = const_cast<dim_t*>(layout.shape().begin());
  tensor.strides = const_cast<dim_t*>(layout.strides().begin());
  holder->managed.manager_ctx = holder;
  holder->managed.deleter = [](Managed* self) { delete static_cast<Holder*>(self->manager_ctx); };
  return &holder->managed;
}

}  // namespace detail

/// As NDArray::Wrap. Throws for another device, an unknown type or a negative stride.
inline NDArray FromDLPack(const DLTensor& tensor, std::shared_ptr<void> owner = nullptr) {
  if (!detail::IsHostMemory(tensor.device)) {
    throw std::runtime_error("DLPack: the tensor is not in CPU memory, but on a device of type " +
                             std::to_string(tensor.device.device_type));
  }
  const int dtype = detail::FromDLPackType(tensor.dtype);
  const TShape shape = detail::DLPackShape(tensor);
  char* data = tensor.data ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
  return NDArray::Wrap(data, Layout::Strided(shape, detail::DLPackStrides(tensor, shape)), dtype,
                       std::move(owner));
}

/// Takes the tensor over: its deleter runs when the last handle goes, or at once if this throws.
inline NDArray FromDLPack(DLManagedTensor* managed) {
  if (managed == nullptr) throw std::runtime_error("DLPack: the tensor is null");
  std::shared_ptr<DLManagedTensor> owner(managed, [](DLManagedTensor* self) {
    if (self->deleter) self->deleter(self);
  });
  return FromDLPack(managed->dl_tensor, std::move(owner));
}

/// The tensor holds a WriteAccess until its deleter is called, which any thread may do. Throws
/// where NDArray::Write() does, and for a blocked layout.
inline DLManagedTensor* ToDLPack(const NDArray& array) {
  return detail::NewDLPack<DLManagedTensor>(array.Write());
}

}  // namespace dnnl_ops
