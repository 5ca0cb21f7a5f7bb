// The memory that an array and its views share, and all that is known about it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "dnnl_ops/layout.h"
#include "ndarray/packs.h"
#include "runtime/memory.h"

namespace dnnl_ops {

class Storage {
 public:
  // Gaps and block padding are zero whatever `fill` says.
  Storage(const Layout& layout, int dtype, Buffer::Fill fill);
  Storage(void* data, const Layout& layout, int dtype, std::shared_ptr<void> owner);

  char* data() const { return data_; }
  char* data_end() const { return data_ + layout_.Span() * element_bytes_; }
  int dtype() const { return dtype_; }
  int64_t element_bytes() const { return element_bytes_; }
  const Layout& layout() const { return layout_; }
  bool has_distinct_elements() const { return distinct_; }

  uint64_t version() const { return version_; }
  // Follows every write, so that no pack made meanwhile passes for fresh.
  void NoteWrite() {
    ++version_;
    swap_.store(Swap::kForbidden, std::memory_order_relaxed);
    packs_.Clear();
  }

  // Whether the layout may change: nobody outside knows where the elements lie.
  bool IsLayoutFree() const { return !pinned_ && views_ == 0 && accesses_ == 0; }
  // Whether Relabel may be called. Coinciding elements leave no room for a dense layout.
  bool CanRelabel() const { return distinct_ && IsLayoutFree(); }
  // Declares a dense layout without moving anything.
  void Relabel(const Layout& layout) { layout_ = layout; }
  // For wrapped memory that nothing else refers to: the same layout at another address.
  void Repoint(char* data) { data_ = data; }
  // Likewise, another array altogether.
  void Redefine(const Layout& layout, int dtype);
  // For wrapped memory whose address nobody outside knows, and which its owner keeps alive.
  void TakeAsOwned() { pinned_ = false; }
  // Moves the values to new memory in `layout`.
  void Convert(const Layout& layout);
  // Converts to plain, which views can follow though accesses and pointers cannot.
  void MakePlain();

  // A mutable pointer has left the library for good.
  void Expose();
  void MarkConstant();

  // For the constants of graphs. It holds until the next write.
  void AllowSwapping();
  // Says that the elements have been packed or folded into a copy, which is what will be read from
  // now on. If it is allowed, they leave memory (runtime/swap.h). They can be read as before.
  void SwapOut();

  // Whether every write would be noticed, or has been promised not to happen.
  bool CanKeepPacks() const { return writers_ == 0 && (!pinned_ || constant_); }
  // Unlike an address, this is never used again.
  uint64_t id() const { return id_; }
  // Differs whenever the contents may.
  uint64_t stamp() const { return version_ + promises_; }
  PackShelf& packs() { return packs_; }

  void AddView() { ++views_; }
  void RemoveView() { --views_; }
  void BeginAccess(bool writes);
  void EndAccess(bool writes);

 private:
  enum class Swap : uint8_t { kForbidden, kAllowed, kUnderWay, kDone };

  static uint64_t NewId();
  void RevokeConstant();

  char* data_ = nullptr;
  int dtype_;
  int64_t element_bytes_;
  bool distinct_;
  std::atomic<Swap> swap_{Swap::kForbidden};
  // Wrapped or exposed: the layout is fixed for life, and writes can go unseen.
  std::atomic<bool> pinned_{false};
  std::atomic<bool> constant_{false};
  std::atomic<int64_t> views_{0};
  std::atomic<int64_t> accesses_{0};
  std::atomic<int64_t> writers_{0};
  std::atomic<uint64_t> version_{0};
  std::atomic<uint64_t> promises_{0};
  uint64_t id_ = NewId();
  PackShelf packs_;
  Layout layout_;
  Buffer buffer_;
  std::shared_ptr<void> owner_;
};

}  // namespace dnnl_ops
