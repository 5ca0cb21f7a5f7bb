// What an NDArray handle points to: a storage, or a view of one.
#pragma once

#include <atomic>
#include <memory>

#include "dnnl_ops/ndarray.h"
#include "ndarray/storage.h"
#include "ndarray/view.h"

namespace dnnl_ops::detail {

class Array {
 public:
  explicit Array(std::shared_ptr<Storage> storage, const Placement* selection = nullptr);
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array();

  Storage& storage() const { return *storage_; }
  const std::shared_ptr<Storage>& shared_storage() const { return storage_; }
  // Null for the whole storage.
  const View* view() const { return view_.get(); }
  // The elements, as positions in the storage's plain order.
  Placement Selection() const;

  const TShape& shape() const { return *shape_; }
  size_t size() const { return size_; }
  int dtype() const { return dtype_; }

  // Null for a view that no strides describe.
  const Layout* layout() const {
    if (!view_) return &storage_->layout();
    return kind() == View::Kind::kDirect ? &stored().layout : nullptr;
  }
  // All elements lie in [data(), data_end()), and layout() counts from data().
  char* data() const {
    return storage_->data() + (view_ ? stored().offset * storage_->element_bytes() : 0);
  }
  char* data_end() const {
    return view_ ? data() + stored().layout.Span() * storage_->element_bytes()
                 : storage_->data_end();
  }
  bool RangeOverlaps(const Array& other) const {
    return data() < other.data_end() && other.data() < data_end();
  }
  // False where elements may coincide.
  bool IsWritable() const { return storage_->has_distinct_elements() || IsDistinctView(); }

  // Copies or adds to and from memory that does not overlap this array, touching only its own
  // elements. Scatter leaves it to the caller to note the write.
  void Gather(void* dst, const Layout& dst_layout, bool accumulate = false) const;
  void Scatter(const void* src, const Layout& src_layout, bool accumulate = false) const;

  // Made at the first call, and alive as long as this object.
  const Memory* memory() const;

 private:
  friend struct ArrayBridge;

  // While a view lives, the only change that its storage's layout can undergo is to plain.
  View::Kind kind() const {
    return storage_->layout().IsPlain() ? View::Kind::kDirect : view_->kind();
  }
  const Placement& stored() const {
    return storage_->layout().IsPlain() ? view_->selection() : view_->stored();
  }
  bool IsDistinctView() const;
  void CopyRuns(char* plain, bool gather) const;

  std::shared_ptr<Storage> storage_;
  std::unique_ptr<const View> view_;
  // Each call reads these several times, and only ArrayBridge::Redefine changes them.
  const TShape* shape_;
  size_t size_;
  int dtype_;
  mutable std::atomic<const Memory*> memory_{nullptr};
};

// Whether some element of one is, or overlaps, an element of the other. Interleaved arrays are told
// apart exactly, at the cost of a walk over both.
bool ShareElements(const Array& a, const Array& b);

// The library's way into the public handles.
struct ArrayBridge {
  static const Array* Find(const NDArray& handle) { return handle.array_.get(); }
  static const NDArray& Handle(const Memory& memory) { return memory.array_; }
  static NDArray MakeHandle(std::shared_ptr<Storage> storage, const Placement* selection = nullptr);
  static const Memory* NewMemory(NDArray handle);
  // For callers that go on to write every element.
  static NDArray Uninitialized(const Layout& layout, int dtype);
  // Zeros, for what may become a constant of a graph, and then be swapped out.
  static NDArray Swappable(const Layout& layout, int dtype);
  // Makes a wrapped array another one without allocating, for all its handles. It has no views.
  static void Redefine(const NDArray& wrapped, const Layout& layout, int dtype) {
    Array& array = *wrapped.array_;
    array.storage_->Redefine(layout, dtype);
    array.size_ = layout.Size();
    array.dtype_ = dtype;
  }
  // Whether it is all of a storage, and the only way to that.
  static bool IsSoleOwner(const NDArray& handle) {
    return handle.array_.use_count() == 1 && !handle.array_->view_ &&
           handle.array_->storage_.use_count() == 1;
  }
};

}  // namespace dnnl_ops::detail
