#include "ndarray/storage.h"

#include <utility>

#include "base/axes.h"
#include "base/error.h"
#include "dnnl_ops/types.h"
#include "primitive/movement/reorder.h"
#include "runtime/out_of_memory.h"
#include "runtime/swap.h"

namespace dnnl_ops {
namespace {

Buffer Allocate(const Layout& layout, int dtype, Buffer::Fill fill) {
  const size_t bytes = layout.Span() * TypeSize(dtype);
  return AllocateFor(
      bytes, [&] { return Buffer(bytes, layout.IsDense() ? fill : Buffer::Fill::kZeros); },
      "an array of shape ", layout.shape());
}

}  // namespace

Storage::Storage(const Layout& layout, int dtype, Buffer::Fill fill)
    : dtype_(dtype),
      element_bytes_(static_cast<int64_t>(TypeSize(dtype))),
      distinct_(layout.IsDense() || HasDistinctElements(layout)),
      layout_(layout),
      buffer_(Allocate(layout, dtype, fill)) {
  data_ = static_cast<char*>(buffer_.data());
}

Storage::Storage(void* data, const Layout& layout, int dtype, std::shared_ptr<void> owner)
    : data_(static_cast<char*>(data)),
      dtype_(dtype),
      element_bytes_(static_cast<int64_t>(TypeSize(dtype))),
      distinct_(layout.IsDense() || HasDistinctElements(layout)),
      pinned_(true),
      layout_(layout),
      owner_(std::move(owner)) {
  Require(data != nullptr || layout.Span() == 0, "NDArray: cannot wrap a null pointer as ", layout);
  Require(reinterpret_cast<uintptr_t>(data) % TypeSize(dtype) == 0, "NDArray: wrapped ",
          TypeName(dtype), " memory must be aligned to ", element_bytes_, " bytes");
}

uint64_t Storage::NewId() {
  static std::atomic<uint64_t> next{0};
  return next++;
}

void Storage::Redefine(const Layout& layout, int dtype) {
  dtype_ = dtype;
  element_bytes_ = static_cast<int64_t>(TypeSize(dtype));
  distinct_ = layout.IsDense() || HasDistinctElements(layout);
  layout_ = layout;
}

void Storage::Convert(const Layout& layout) {
  Buffer converted = Allocate(layout, dtype_, Buffer::Fill::kNone);
  if (layout.Size() > 0) RunReorder(dtype_, data_, layout_, converted.data(), layout);
  buffer_ = std::move(converted);
  owner_ = nullptr;
  data_ = static_cast<char*>(buffer_.data());
  layout_ = layout;
  distinct_ = true;
  NoteWrite();
}

void Storage::MakePlain() {
  if (layout_.IsPlain()) return;
  Require(!pinned_ && accesses_ == 0, "NDArray::data: the storage is ", layout_,
          " and cannot be made plain, because ",
          pinned_ ? "it is wrapped or pinned" : "an access to it is alive",
          "; use Read(), Write() or Reorder2Default()");
  Convert(Layout::Plain(layout_.shape()));
}

void Storage::Expose() {
  pinned_ = true;
  RevokeConstant();
}

void Storage::MarkConstant() {
  if (!pinned_) return;
  // The memory may have changed since an earlier promise.
  ++promises_;
  packs_.Clear();
  constant_ = true;
}

void Storage::AllowSwapping() {
  Swap forbidden = Swap::kForbidden;
  swap_.compare_exchange_strong(forbidden, Swap::kAllowed);
}

void Storage::SwapOut() {
  // A write that has not been noted could be lost.
  if (pinned_ || writers_ > 0) return;
  Swap state = Swap::kAllowed;
  if (swap_.compare_exchange_strong(state, Swap::kUnderWay)) {
    swap_ = MoveToFile(buffer_) ? Swap::kDone : Swap::kForbidden;
  } else if (state == Swap::kDone) {
    DropFilePages(buffer_);
  }
}

void Storage::RevokeConstant() {
  constant_ = false;
  packs_.Clear();
}

void Storage::BeginAccess(bool writes) {
  ++accesses_;
  if (!writes) return;
  ++writers_;
  RevokeConstant();
}

void Storage::EndAccess(bool writes) {
  if (writes) {
    NoteWrite();
    --writers_;
  }
  --accesses_;
}

}  // namespace dnnl_ops
