#include "dnnl_ops/ndarray.h"

#include <utility>

#include "base/axes.h"
#include "base/error.h"
#include "ndarray/array.h"
#include "primitive/movement/reorder.h"
#include "runtime/scratch.h"

namespace dnnl_ops {

using detail::Array;
using detail::ArrayBridge;

namespace {

const Array& Contents(const NDArray& handle) {
  Require(!handle.is_none(), "NDArray: the handle holds no array (is_none() is true)");
  return *ArrayBridge::Find(handle);
}

const Array& WritableContents(const NDArray& handle) {
  const Array& array = Contents(handle);
  Require(array.IsWritable(), "NDArray: elements of ", array.storage().layout(),
          " may coincide, so it can only be read");
  return array;
}

const Layout& DirectLayout(const Array& array) {
  Require(array.layout() != nullptr, "NDArray: no strides describe this ", array.shape(),
          " view of ", array.storage().layout(), "; Reorder2Default() gives a plain copy");
  return *array.layout();
}

void CheckTargetLayout(const char* method, const Array& array, const Layout& layout) {
  Require(layout.shape() == array.shape(), method, ": layout ", layout,
          " does not have the array's shape ", array.shape());
  Require(HasDistinctElements(layout), method, ": elements of layout ", layout, " may coincide");
}

// The caller's buffer of a SyncCopy, as an array.
NDArray CallersBuffer(const char* method, const Array& array, const void* data, size_t count) {
  Require(count == array.size(), method, ": the count is ", count, ", but shape ", array.shape(),
          " has ", array.size(), " elements");
  Require(data != nullptr || count == 0, method, ": the pointer is null");
  return NDArray::Wrap(const_cast<void*>(data), array.shape(), array.dtype());
}

// The two have one shape and type, and may overlap.
void CopyValues(const NDArray& source, const NDArray& target) {
  const Array& from = Contents(source);
  const Array& to = WritableContents(target);
  const bool overlap = from.RangeOverlaps(to);
  if (!overlap && to.layout()) {
    from.Gather(to.data(), *to.layout());
  } else if (!overlap && from.layout()) {
    to.Scatter(from.data(), *from.layout());
  } else {
    Scratch scratch;
    const Layout plain = Layout::Plain(from.shape());
    void* copy = scratch.TakeBytes(from.size() * TypeSize(from.dtype()));
    from.Gather(copy, plain);
    to.Scatter(copy, plain);
  }
  to.storage().NoteWrite();
}

NDArray MakeView(const Array& array, dim_t offset, const TShape& shape, const TShape& strides) {
  const Placement selection{shape.Size() == 0 ? 0 : offset, Layout::Strided(shape, strides)};
  return ArrayBridge::MakeHandle(array.shared_storage(), &selection);
}

TShape WithoutFirst(const TShape& values) { return TShape(values.begin() + 1, values.end()); }

// A pointer to the array's memory that ends the access when its last copy goes.
std::shared_ptr<void> BeginAccess(const Array& array, bool writes) {
  array.storage().BeginAccess(writes);
  return {array.data(),
          [storage = array.shared_storage(), writes](void*) { storage->EndAccess(writes); }};
}

}  // namespace

void detail::CheckElementType(int held, int requested) {
  if (held == requested) return;
  Fail("NDArray: the elements are ", TypeName(held), ", not ", TypeName(requested));
}

void detail::CheckMappable(const Layout& layout, int rank, bool plain) {
  Require(layout.shape().ndim() == rank, "NDArray: an Eigen view of rank ", rank,
          " cannot show shape ", layout.shape());
  Require(plain ? layout.IsPlain() : layout.block() == 1, "NDArray: this Eigen view cannot show ",
          layout, "; Reorder2Default() gives a plain copy");
}

TBlob TBlob::reshape(const TShape& shape) const {
  return {dptr_, CompleteShape(shape, shape_, "TBlob::reshape: "), type_flag_};
}

NDArray::NDArray(const TShape& shape, int dtype) : NDArray(Layout::Plain(shape), dtype) {}

NDArray::NDArray(const Layout& layout, int dtype)
    : array_(
          std::make_shared<Array>(std::make_shared<Storage>(layout, dtype, Buffer::Fill::kZeros))) {
}

NDArray::NDArray(const TShape& shape, Context /*context*/, bool /*delay_alloc*/, int dtype)
    : NDArray(shape, dtype) {}

NDArray::NDArray(const TBlob& blob, int /*device_id*/)
    : NDArray(Wrap(blob.dptr_, blob.shape_, blob.type_flag_)) {}

NDArray NDArray::Wrap(void* data, const Layout& layout, int dtype, std::shared_ptr<void> owner) {
  return ArrayBridge::MakeHandle(std::make_shared<Storage>(data, layout, dtype, std::move(owner)));
}

NDArray NDArray::Wrap(void* data, const TShape& shape, int dtype, std::shared_ptr<void> owner) {
  return Wrap(data, Layout::Plain(shape), dtype, std::move(owner));
}

const TShape& NDArray::shape() const { return Contents(*this).shape(); }
int NDArray::dtype() const { return Contents(*this).dtype(); }
Layout NDArray::layout() const { return DirectLayout(Contents(*this)); }
uint64_t NDArray::version() const { return Contents(*this).storage().version(); }

void NDArray::SyncCopyFromCPU(const void* source, size_t count) const {
  CopyValues(CallersBuffer("NDArray::SyncCopyFromCPU", Contents(*this), source, count), *this);
}

void NDArray::SyncCopyToCPU(void* target, size_t count) const {
  CopyValues(*this, CallersBuffer("NDArray::SyncCopyToCPU", Contents(*this), target, count));
}

ReadAccess NDArray::Read() const {
  ReadAccess access;
  access.layout_ = layout();
  access.dtype_ = dtype();
  access.data_ = BeginAccess(*array_, false);
  return access;
}

WriteAccess NDArray::Write() const {
  WriteAccess access;
  access.layout_ = DirectLayout(WritableContents(*this));
  access.dtype_ = dtype();
  access.data_ = BeginAccess(*array_, true);
  return access;
}

TBlob NDArray::data() const {
  const Array& array = Contents(*this);
  Require(!array.view() || array.view()->selection().layout.IsPlain(), "NDArray::data: this ",
          array.shape(),
          " view is not dense and row-major; use Read(), Write() or Reorder2Default()");
  // A view can be plain within a storage that is not, as one row of a padded matrix is.
  if (!IsDefaultData()) array.storage().MakePlain();
  array.storage().Expose();
  return {array.data(), array.shape(), array.dtype()};
}

void NDArray::MarkConstant() const { Contents(*this).storage().MarkConstant(); }

NDArray NDArray::Reshape(const TShape& shape) const {
  const Placement old = Contents(*this).Selection();
  const TShape complete = CompleteShape(shape, old.layout.shape(), "NDArray::Reshape: ");
  TShape strides;
  Require(FindReshapedStrides(old.layout, complete, &strides), "NDArray::Reshape: shape ", shape,
          " cannot be a view of the transposed or sliced view ", old.layout,
          "; reshape a copy, such as Reorder(Layout::Plain(shape())) makes");
  return MakeView(*array_, old.offset, complete, strides);
}

NDArray NDArray::Slice(dim_t begin, dim_t end) const { return SliceAxis(0, begin, end); }

NDArray NDArray::SliceAxis(int axis, dim_t begin, dim_t end) const {
  const Placement old = Contents(*this).Selection();
  TShape sizes = old.layout.shape();
  axis = CheckedAxis(axis, sizes, "NDArray::Slice: ");
  Require(begin >= 0 && begin <= end && end <= sizes[axis], "NDArray::Slice: indices [", begin, ",",
          end, ") are not within axis ", axis, " of shape ", sizes);
  sizes[axis] = end - begin;
  const TShape& strides = old.layout.strides();
  return MakeView(*array_, old.offset + begin * strides[axis], sizes, strides);
}

NDArray NDArray::At(dim_t index) const {
  const Placement old = Contents(*this).Selection();
  const TShape& sizes = old.layout.shape();
  Require(sizes.ndim() > 0 && index >= 0 && index < sizes[0], "NDArray::At: index ", index,
          " is not within axis 0 of shape ", sizes);
  const TShape& strides = old.layout.strides();
  return MakeView(*array_, old.offset + index * strides[0], WithoutFirst(sizes),
                  WithoutFirst(strides));
}

NDArray NDArray::Transpose(const TShape& axes) const {
  const Placement old = Contents(*this).Selection();
  const TShape order = CheckedPermutation(axes, shape(), "NDArray::Transpose: ");
  return MakeView(*array_, old.offset, Permute(shape(), order),
                  Permute(old.layout.strides(), order));
}

bool NDArray::IsView() const { return Contents(*this).view() != nullptr; }

NDArray NDArray::Reorder(const Layout& layout) const {
  CheckTargetLayout("NDArray::Reorder", Contents(*this), layout);
  NDArray copy = ArrayBridge::Uninitialized(layout, dtype());
  array_->Gather(copy.array_->data(), layout);
  return copy;
}

NDArray NDArray::AsType(int dtype) const {
  const Layout* own = Contents(*this).layout();
  const NDArray dense = own && own->IsDense() ? *this : Reorder2Default();
  const Array& source = *dense.array_;
  NDArray copy = ArrayBridge::Uninitialized(*source.layout(), dtype);
  if (source.size() > 0) {
    RunCast(source.dtype(), source.data(), dtype, copy.array_->data(),
            static_cast<int64_t>(source.size()));
  }
  return copy;
}

bool NDArray::IsDefaultData() const {
  const Layout* own = Contents(*this).layout();
  return own && own->IsPlain();
}

NDArray NDArray::Reorder2Default() const {
  return IsDefaultData() ? *this : Reorder(Layout::Plain(shape()));
}

void NDArray::Reorder2DefaultAsync() const { DNNLDataReorderAsync(Layout::Plain(shape())); }

void NDArray::DNNLDataReorderAsync(const Layout& layout) const {
  CheckTargetLayout("NDArray::DNNLDataReorderAsync", Contents(*this), layout);
  Storage& storage = array_->storage();
  if (storage.IsLayoutFree() && storage.layout() != layout) storage.Convert(layout);
}

void NDArray::InvalidateDNNLData() const {
  Storage& storage = Contents(*this).storage();
  if (!storage.CanRelabel() || storage.layout().IsPlain()) return;
  storage.Relabel(Layout::Plain(shape()));
  storage.NoteWrite();
}

const Memory* NDArray::GetDNNLData() const { return Contents(*this).memory(); }

const Memory* NDArray::GetDNNLData(const Layout& layout) const {
  const Layout* own = Contents(*this).layout();
  return own && *own == layout ? GetDNNLData() : nullptr;
}

void NDArray::CopyFrom(const Memory& source) const {
  const NDArray& from = ArrayBridge::Handle(source);
  Require(from.shape() == shape() && from.dtype() == dtype(), "NDArray::CopyFrom: the source is ",
          from.shape(), " ", TypeName(from.dtype()), ", but the array is ", shape(), " ",
          TypeName(dtype()));
  CopyValues(from, *this);
}

Memory::Memory(void* data, const Layout& layout, int dtype)
    : array_(NDArray::Wrap(data, layout, dtype)) {}

void* Memory::data() const {
  const Array& array = Contents(array_);
  DirectLayout(array);
  array.storage().Expose();
  return array.data();
}

}  // namespace dnnl_ops
