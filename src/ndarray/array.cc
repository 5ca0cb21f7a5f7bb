#include "ndarray/array.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/axes.h"
#include "primitive/movement/reorder.h"
#include "runtime/scratch.h"

namespace dnnl_ops::detail {
namespace {

template <size_t kBytes>
void CopyStrided(const char* from, dim_t from_stride, char* to, dim_t to_stride, dim_t count) {
  for (dim_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride * kBytes, from + i * from_stride * kBytes, kBytes);
  }
}

// Calls visit(address) for each element.
template <typename Visit>
void ForEachAddress(const Array& array, const Visit& visit) {
  const Storage& storage = array.storage();
  ForEachRun(array.Selection(), storage.layout(), [&](const ElementRun& run) {
    for (dim_t i = 0; i < run.count; ++i) {
      visit(storage.data() + (run.offset + i * run.stride) * storage.element_bytes());
    }
  });
}

}  // namespace

Array::Array(std::shared_ptr<Storage> storage, const Placement* selection)
    : storage_(std::move(storage)),
      view_(selection ? std::make_unique<const View>(*selection, storage_->layout()) : nullptr),
      shape_(&(view_ ? view_->selection().layout : storage_->layout()).shape()),
      size_(shape_->Size()),
      dtype_(storage_->dtype()) {
  if (view_) storage_->AddView();
}

Array::~Array() {
  delete memory_.load();
  if (view_) storage_->RemoveView();
}

Placement Array::Selection() const {
  return view_ ? view_->selection() : Placement{0, Layout::Plain(shape())};
}

bool Array::IsDistinctView() const { return view_ && HasDistinctElements(stored().layout); }

void Array::CopyRuns(char* plain, bool gather) const {
  const int64_t bytes = storage_->element_bytes();
  const auto copy = bytes == 1   ? CopyStrided<1>
                    : bytes == 2 ? CopyStrided<2>
                    : bytes == 4 ? CopyStrided<4>
                                 : CopyStrided<8>;
  const auto copy_run = [&](const ElementRun& run) {
    char* first = storage_->data() + run.offset * bytes;
    gather ? copy(first, run.stride, plain, 1, run.count)
           : copy(plain, 1, first, run.stride, run.count);
    plain += run.count * bytes;
  };
  ForEachRun(view_->selection(), storage_->layout(), std::cref(copy_run));
}

void Array::Gather(void* dst, const Layout& dst_layout, bool accumulate) const {
  if (size() == 0) return;
  if (layout()) return RunReorder(dtype(), data(), *layout(), dst, dst_layout, accumulate);
  if (dst_layout.IsPlain() && kind() == View::Kind::kRefined) {
    return RunReorder(dtype(), data(), stored().layout, dst, view_->refined_plain(), accumulate);
  }
  if (dst_layout.IsPlain() && !accumulate) return CopyRuns(static_cast<char*>(dst), true);
  Scratch scratch;
  const Layout plain = Layout::Plain(shape());
  void* copy = scratch.TakeBytes(size() * storage_->element_bytes());
  Gather(copy, plain);
  RunReorder(dtype(), copy, plain, dst, dst_layout, accumulate);
}

void Array::Scatter(const void* src, const Layout& src_layout, bool accumulate) const {
  if (size() == 0) return;
  if (layout()) return RunReorder(dtype(), src, src_layout, data(), *layout(), accumulate);
  if (src_layout.IsPlain() && kind() == View::Kind::kRefined) {
    return RunReorder(dtype(), src, view_->refined_plain(), data(), stored().layout, accumulate);
  }
  if (src_layout.IsPlain() && !accumulate) {
    return CopyRuns(static_cast<char*>(const_cast<void*>(src)), false);
  }
  Scratch scratch;
  const Layout plain = Layout::Plain(shape());
  void* copy = scratch.TakeBytes(size() * storage_->element_bytes());
  if (accumulate) Gather(copy, plain);
  RunReorder(dtype(), src, src_layout, copy, plain, accumulate);
  Scatter(copy, plain);
}

const Memory* Array::memory() const {
  const Memory* existing = memory_;
  if (existing) return existing;
  // The Memory gets a twin of this object, since a handle on this one would keep it alive for ever.
  std::unique_ptr<const Memory> made(ArrayBridge::NewMemory(
      ArrayBridge::MakeHandle(storage_, view_ ? &view_->selection() : nullptr)));
  return memory_.compare_exchange_strong(existing, made.get()) ? made.release() : existing;
}

bool ShareElements(const Array& a, const Array& b) {
  const char* begin = std::max(a.data(), b.data());
  const char* end = std::min(a.data_end(), b.data_end());
  if (begin >= end) return false;
  const int64_t bytes = a.storage().element_bytes();
  if (bytes != b.storage().element_bytes()) return true;

  Scratch scratch;
  const int64_t count = (end - begin) / bytes;
  bool* in_a = scratch.Take<bool>(count);
  std::fill_n(in_a, count, false);
  ForEachAddress(a, [&](const char* address) {
    if (address >= begin && address < end) in_a[(address - begin) / bytes] = true;
  });
  bool shared = false;
  ForEachAddress(b, [&](const char* address) {
    shared |= address >= begin && address < end && in_a[(address - begin) / bytes];
  });
  return shared;
}

NDArray ArrayBridge::MakeHandle(std::shared_ptr<Storage> storage, const Placement* selection) {
  NDArray handle;
  handle.array_ = std::make_shared<Array>(std::move(storage), selection);
  return handle;
}

const Memory* ArrayBridge::NewMemory(NDArray handle) {
  auto* memory = new Memory();
  memory->array_ = std::move(handle);
  return memory;
}

NDArray ArrayBridge::Uninitialized(const Layout& layout, int dtype) {
  return MakeHandle(std::make_shared<Storage>(layout, dtype, Buffer::Fill::kNone));
}

NDArray ArrayBridge::Swappable(const Layout& layout, int dtype) {
  return MakeHandle(std::make_shared<Storage>(layout, dtype, Buffer::Fill::kFreshPages));
}

}  // namespace dnnl_ops::detail
