#include "ndarray/packs.h"

#include <array>
#include <optional>
#include <utility>

#include "ndarray/array.h"
#include "runtime/lock.h"
#include "runtime/memory.h"
#include "runtime/out_of_memory.h"
#include "runtime/per_thread.h"

namespace dnnl_ops {

struct Pack {
  uint64_t storage_id;
  uint64_t stamp;
  // Empty for the whole storage.
  std::optional<Placement> selection;
  int reading;
  PackFormat format;
  size_t source_size;
  Buffer buffer;
};

namespace {

// A storage keeps packs of up to this many times its elements. Counting elements lets a flat
// parameter vector keep a pack for each of the layers that are views of it.
constexpr size_t kMaxCoverage = 4;
constexpr size_t kMaxPacks = 256;

// The pack that this thread last used for a like request. It spares a warm call the lock, and being
// weak it keeps no memory alive.
std::weak_ptr<const Pack>& RecentPack(const void* data, const PackFormat& format) {
  constexpr int kSlotBits = 9;
  auto& slots = PerThread<std::array<std::weak_ptr<const Pack>, 1 << kSlotBits>>();
  const uint64_t key = reinterpret_cast<uintptr_t>(data) + format.words.size() + format.bytes;
  return slots[(key * 0x9e3779b97f4a7c15) >> (64 - kSlotBits)];
}

}  // namespace

void PackShelf::DropAll() {
  std::vector<std::shared_ptr<const Pack>> dropped;  // Freed after the lock is released.
  const std::lock_guard lock(LibraryMutex(LockName::kStorage));
  dropped.swap(packs_);
  occupied_ = false;
}

bool PackLoan::Fits(const Pack& pack, const PackFormat& format, uint64_t stamp) const {
  const View* view = array_->view();
  const bool same_elements = view ? pack.selection == view->selection() : !pack.selection;
  return pack.storage_id == array_->storage().id() && pack.stamp == stamp &&
         pack.reading == reading_ && same_elements && pack.format == format;
}

std::shared_ptr<const Pack> PackLoan::FindOnShelf(const PackFormat& format, uint64_t stamp) const {
  const std::lock_guard lock(LibraryMutex(LockName::kStorage));
  for (const auto& pack : array_->storage().packs().packs_) {
    if (Fits(*pack, format, stamp)) return pack;
  }
  return nullptr;
}

void PackLoan::Shelve() const {
  Storage& storage = array_->storage();
  PackShelf& shelf = storage.packs();
  std::vector<std::shared_ptr<const Pack>> kept{pack_};  // Then the old list, freed after the lock.
  size_t covered = pack_->source_size;
  const std::lock_guard lock(LibraryMutex(LockName::kStorage));
  for (const auto& pack : shelf.packs_) {
    const bool duplicate = Fits(*pack, pack_->format, pack_->stamp);
    if (duplicate || pack->stamp != storage.stamp()) continue;
    covered += pack->source_size;
    if (covered > kMaxCoverage * storage.layout().Size() || kept.size() == kMaxPacks) break;
    kept.push_back(pack);
  }
  shelf.packs_.swap(kept);
  shelf.occupied_ = true;
}

void PackLoan::NotePacked() { array_->storage().SwapOut(); }

const void* PackLoan::Get(const PackFormat& format, const std::function<void(void*)>& fill) {
  const Storage& storage = array_->storage();
  const uint64_t stamp = storage.stamp();
  std::weak_ptr<const Pack>& recent = RecentPack(array_->data(), format);
  pack_ = recent.lock();
  if (pack_ && Fits(*pack_, format, stamp)) return pack_->buffer.data();

  pack_ = FindOnShelf(format, stamp);
  if (!pack_) {
    Buffer buffer = AllocateFor(
        format.bytes, [&] { return Buffer(format.bytes); }, "packed weights");
    Pack pack{storage.id(), stamp,          std::nullopt,     reading_,
              format,       array_->size(), std::move(buffer)};
    if (array_->view()) pack.selection = array_->view()->selection();
    fill(pack.buffer.data());
    had_to_fill_ = true;
    pack_ = std::make_shared<const Pack>(std::move(pack));
    Shelve();
    NotePacked();
  }
  recent = pack_;
  return pack_->buffer.data();
}

}  // namespace dnnl_ops
