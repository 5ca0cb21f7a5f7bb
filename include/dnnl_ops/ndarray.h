// The array type. docs/ndarray.md explains layouts, views, versions and packed weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "dnnl_ops/export.h"
#include "dnnl_ops/layout.h"
#include "dnnl_ops/shape.h"
#include "dnnl_ops/types.h"

namespace dnnl_ops {

namespace detail {
class Array;
struct ArrayBridge;
/// Throws unless the two type flags are equal.
DNNL_OPS_API void CheckElementType(int held, int requested);
/// Throws unless the layout has this rank, and is plain or, if that is not asked for, unblocked.
DNNL_OPS_API void CheckMappable(const Layout& layout, int rank, bool plain);
}  // namespace detail

class Memory;
class ReadAccess;
class WriteAccess;

/// MXNet's device argument. There is one device.
struct Context {
  static constexpr int dev_type = 1;
  static Context CPU(int /*device_id*/ = 0) { return {}; }
};

/// MXNet's kinds of storage, which mxnet_compat.h names. All arrays are of the first, the dense
/// one.
enum NDArrayStorageType : int;

/// A dense row-major window that owns nothing.
struct TBlob {
  void* dptr_ = nullptr;
  TShape shape_;
  int type_flag_ = kFloat32;

  template <typename T>
  T* dptr() const {
    detail::CheckElementType(type_flag_, TypeFlagOf<T>());
    return static_cast<T*>(dptr_);
  }
  int ndim() const { return shape_.ndim(); }
  dim_t size(int axis) const { return shape_[axis]; }
  size_t Size() const { return shape_.Size(); }
  DNNL_OPS_API TBlob reshape(const TShape& shape) const;
};

/// A handle on shared storage, with a logical shape, an element type and a layout. Copying the
/// handle copies no data, and a const handle can still be written through.
class DNNL_OPS_API NDArray {
 public:
  /// No array: is_none() is true, and every use of the contents throws.
  NDArray() = default;
  /// A new plain array of zeros, aligned to 64 bytes.
  explicit NDArray(const TShape& shape, int dtype = kFloat32);
  /// A new array of zeros that starts out in `layout`.
  explicit NDArray(const Layout& layout, int dtype = kFloat32);
  /// MXNet's constructors. The second wraps the blob's memory.
  NDArray(const TShape& shape, Context context, bool delay_alloc = false, int dtype = kFloat32);
  NDArray(const TBlob& blob, int device_id);

  /// Uses the caller's memory, of layout.Span() elements, without a copy. It keeps its layout for
  /// good. `owner`, if given, is held for as long as the memory is in use.
  static NDArray Wrap(void* data, const Layout& layout, int dtype = kFloat32,
                      std::shared_ptr<void> owner = nullptr);
  static NDArray Wrap(void* data, const TShape& shape, int dtype = kFloat32,
                      std::shared_ptr<void> owner = nullptr);

  bool is_none() const { return array_ == nullptr; }
  const TShape& shape() const;
  int dtype() const;
  /// The layout now; an operator that overwrites the array may change it. Throws for a view that
  /// no strides describe, such as most reshapes of a channels-last array.
  Layout layout() const;
  /// Rises with every write that goes through the library. Views share it.
  uint64_t version() const;

  /// Copy all `count` elements in plain order, whatever the layout.
  void SyncCopyFromCPU(const void* source, size_t count) const;
  void SyncCopyToCPU(void* target, size_t count) const;

  /// Scoped access to the memory in its current layout, which stays as it is meanwhile.
  /// Releasing a WriteAccess raises the version. Both throw where layout() does.
  ReadAccess Read() const;
  WriteAccess Write() const;
  /// MXNet's raw access. It makes the storage plain for life, and since the library cannot see
  /// writes through the pointer, weights are from then on packed on each call. A conversion counts
  /// as a write. Throws for a strided view, or where the storage is held in another layout.
  TBlob data() const;
  /// Promises that memory which the library cannot watch (wrapped, or exposed by data()) stays as
  /// it is, so that packed copies may be kept. Asking for a new mutable pointer revokes it.
  void MarkConstant() const;

  // Views share the storage, in any layout, and never become copies.

  /// The same elements under another shape; one size may be -1. Throws where it would merge axes
  /// that Transpose or SliceAxis has parted.
  NDArray Reshape(const TShape& shape) const;
  /// Indices [begin, end) of axis 0.
  NDArray Slice(dim_t begin, dim_t end) const;
  NDArray SliceAxis(int axis, dim_t begin, dim_t end) const;
  /// One index of axis 0, without that axis.
  NDArray At(dim_t index) const;
  /// Axis i of the view is axis axes[i] of this array. No axes means all of them reversed.
  NDArray Transpose(const TShape& axes = {}) const;
  bool IsView() const;

  // Copies.

  /// A new array with these values in `layout`.
  NDArray Reorder(const Layout& layout) const;
  /// A new array with these values converted. Integers saturate and drop the fraction.
  NDArray AsType(int dtype) const;

  // MXNet's layout methods.

  NDArrayStorageType storage_type() const { return {}; }
  bool IsDefaultData() const;
  bool IsDNNLData() const { return !IsDefaultData(); }
  /// This handle if it is plain, otherwise a plain copy.
  NDArray Reorder2Default() const;
  void SelfReorder2Default() { *this = Reorder2Default(); }
  /// These two convert the storage at once. They do nothing to wrapped or pinned memory, or while
  /// a view or an access lives. Like writes, they must not run beside other uses of the array.
  void Reorder2DefaultAsync() const;
  void DNNLDataReorderAsync(const Layout& layout) const;
  /// Calls the storage plain without converting it, under the same conditions.
  void InvalidateDNNLData() const;
  /// The pointer is valid while any copy of this handle lives; a copy of the Memory holds the
  /// storage by itself. The second form gives null unless the array is in `layout`.
  const Memory* GetDNNLData() const;
  const Memory* GetDNNLData(const Layout& layout) const;
  /// Copies the values in, keeping this array's layout.
  void CopyFrom(const Memory& source) const;

 private:
  friend struct detail::ArrayBridge;
  std::shared_ptr<detail::Array> array_;
};

/// A pointer with a type and a layout: what DNNLSum takes.
class DNNL_OPS_API Memory {
 public:
  Memory(void* data, const Layout& layout, int dtype = kFloat32);

  int dtype() const { return array_.dtype(); }
  Layout layout() const { return array_.layout(); }
  /// Like NDArray::data(), but it pins the current layout instead of converting to plain.
  void* data() const;

 private:
  friend struct detail::ArrayBridge;
  Memory() = default;
  NDArray array_;
};

/// Keeps an array's storage alive and its layout fixed. Copies share the one access.
class ReadAccess {
 public:
  const Layout& layout() const { return layout_; }
  int dtype() const { return dtype_; }
  const void* raw() const { return data_.get(); }
  template <typename T>
  const T* data() const {
    detail::CheckElementType(dtype_, TypeFlagOf<T>());
    return static_cast<const T*>(raw());
  }

 private:
  friend class NDArray;
  friend class WriteAccess;
  std::shared_ptr<void> data_;
  Layout layout_;
  int dtype_ = kFloat32;
};

/// A ReadAccess that may write. The version rises when its last copy goes.
class WriteAccess : public ReadAccess {
 public:
  void* raw() const { return data_.get(); }
  template <typename T>
  T* data() const {
    detail::CheckElementType(dtype(), TypeFlagOf<T>());
    return static_cast<T*>(raw());
  }
};

}  // namespace dnnl_ops
