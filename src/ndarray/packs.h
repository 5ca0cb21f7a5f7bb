// Packed copies of weights, kept on the weights' storage.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "primitive/weights.h"

namespace dnnl_ops {

namespace detail {
class Array;
}
struct Pack;

// The packs of one storage, newest first.
class PackShelf {
 public:
  bool is_occupied() const { return occupied_.load(std::memory_order_relaxed); }
  void Clear() {
    if (is_occupied()) DropAll();
  }

 private:
  friend class PackLoan;
  void DropAll();

  std::atomic<bool> occupied_{false};
  // Guarded by LockName::kStorage.
  std::vector<std::shared_ptr<const Pack>> packs_;
};

// Lends one call a pack of one array, whose storage must be able to keep packs.
class PackLoan final : public PackStore {
 public:
  // `reading` tells apart the axis orders in which operators take the same array.
  void Open(const detail::Array& array, int reading) {
    array_ = &array;
    reading_ = reading;
  }
  const void* Get(const PackFormat& format, const std::function<void(void*)>& fill) override;
  void NotePacked() override;
  bool had_to_fill() const { return had_to_fill_; }

 private:
  bool Fits(const Pack& pack, const PackFormat& format, uint64_t stamp) const;
  std::shared_ptr<const Pack> FindOnShelf(const PackFormat& format, uint64_t stamp) const;
  void Shelve() const;

  const detail::Array* array_ = nullptr;
  int reading_ = 0;
  bool had_to_fill_ = false;
  std::shared_ptr<const Pack> pack_;
};

}  // namespace dnnl_ops
