#include "cache.h"

#include <pthread.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <list>
#include <mutex>
#include <utility>
#include <vector>

namespace dnnl_ops::plugin {
namespace {

constexpr size_t kMostEntries = 4096;
// About so many calls repay the folding and packing of a network.
constexpr uint64_t kUsesThatRepay = 8;
// After so many folds in a row that were not repaid, new weights must first prove that they stay.
constexpr int kMostWastedFolds = 2;

// It outlives its value, so that the cache can tell a new key from one that it has pushed out.
struct Entry {
  CacheKey key;
  uint64_t place = 0;
  uint64_t last_use = 0;
  uint64_t uses = 0;
  int wasted_before = 0;
  std::shared_ptr<Cached> value;
};

struct Cache {
  // Values are freed once the lock is released.
  using Dropped = std::vector<std::shared_ptr<Cached>>;

  template <typename Predicate>
  std::list<Entry>::iterator Find(const Predicate& predicate) {
    return std::find_if(entries.begin(), entries.end(), predicate);
  }

  std::list<Entry>::iterator Find(const CacheKey& key) {
    return Find([&](const Entry& entry) {
      return entry.key.subgraph == key.subgraph && entry.key.role == key.role &&
             entry.key.variant == key.variant;
    });
  }

  void Erase(std::list<Entry>::iterator entry, Dropped& dropped) {
    dropped.push_back(std::move(entry->value));
    entries.erase(entry);
  }

  // New weights end the life of those that lay in their place.
  int CountWastedFolds(const CacheKey& key, uint64_t place, Dropped& dropped) {
    const auto is_sibling = [&](const Entry& entry) {
      return entry.key.subgraph == key.subgraph && entry.key.role == key.role;
    };
    const auto replaced =
        Find([&](const Entry& entry) { return is_sibling(entry) && entry.place == place; });
    const auto earlier = replaced != entries.end() ? replaced : Find(is_sibling);
    if (earlier == entries.end()) return 0;
    const int wasted = earlier->uses >= kUsesThatRepay
                           ? 0
                           : std::min(earlier->wasted_before + 1, kMostWastedFolds);
    if (replaced != entries.end()) Erase(replaced, dropped);
    return wasted;
  }

  // Moves the key's entry to the front, and returns when it was used before; now, if it is new.
  uint64_t Touch(const CacheKey& key, uint64_t place, Dropped& dropped) {
    ++clock;
    auto entry = Find(key);
    if (entry == entries.end()) {
      const int wasted = key.role == Role::kFolded ? CountWastedFolds(key, place, dropped) : 0;
      if (entries.size() == kMostEntries) Erase(std::prev(entries.end()), dropped);
      entry = entries.insert(entries.begin(), {key, place, clock, 0, wasted, nullptr});
    }
    entries.splice(entries.begin(), entries, entry);
    entry->place = place;
    ++entry->uses;
    return std::exchange(entry->last_use, clock);
  }

  // Drops only what was last used before `time`. Otherwise a round of calls that exceeds the
  // capacity would push out each value just before its next use.
  bool MakeRoom(size_t bytes, uint64_t time, Dropped& dropped) {
    if (bytes > capacity) return false;
    for (const Entry& entry : entries) bytes += entry.value ? entry.value->bytes.load() : 0;
    for (auto entry = entries.rbegin();
         bytes > capacity && entry != entries.rend() && entry->last_use < time; ++entry) {
      if (!entry->value) continue;
      bytes -= std::min(bytes, entry->value->bytes.load());
      dropped.push_back(std::move(entry->value));
    }
    return bytes <= capacity;
  }

  std::shared_ptr<Cached> Get(const CacheKey& key, uint64_t place, size_t bytes,
                              const MakeCached& make) {
    {
      Dropped dropped;
      const std::lock_guard lock(mutex);
      const uint64_t previous_use = Touch(key, place, dropped);
      const Entry& entry = entries.front();
      if (entry.value) return entry.value;
      if (entry.wasted_before == kMostWastedFolds && entry.uses < kUsesThatRepay) return nullptr;
      if (!MakeRoom(bytes, previous_use, dropped) && key.role == Role::kFolded) return nullptr;
    }
    std::shared_ptr<Cached> value = make();
    value->bytes += bytes;
    const std::lock_guard lock(mutex);
    if (const auto entry = Find(key); entry != entries.end() && !entry->value) entry->value = value;
    return value;
  }

  std::mutex mutex;
  size_t capacity = size_t{2048} << 20;
  uint64_t clock = 0;
  // The most recently used first.
  std::list<Entry> entries;
};

// Never destroyed, since MXNet works during exit.
Cache& TheCache() {
  static Cache& cache = *new Cache();
  return cache;
}

}  // namespace

std::shared_ptr<Cached> FindOrMake(const CacheKey& key, const MakeCached& make) {
  return TheCache().Get(key, 0, 0, make);
}

std::shared_ptr<Cached> FindOrFold(const CacheKey& key, uint64_t place, size_t bytes,
                                   const MakeCached& make) {
  return TheCache().Get(key, place, bytes, make);
}

void PrepareCache() {
  const auto unlock = [] { TheCache().mutex.unlock(); };
  pthread_atfork([] { TheCache().mutex.lock(); }, unlock, unlock);

  const char* text = std::getenv("DNNL_OPS_MXNET_CACHE_MB");
  if (text == nullptr) return;
  const char* const end = text + std::strlen(text);
  uint32_t mebibytes = 0;
  if (const auto [stop, error] = std::from_chars(text, end, mebibytes);
      error == std::errc() && stop == end) {
    TheCache().capacity = size_t{mebibytes} << 20;
  } else {
    std::cerr << "dnnl_ops: DNNL_OPS_MXNET_CACHE_MB is not a whole number, and is ignored\n";
  }
}

}  // namespace dnnl_ops::plugin
