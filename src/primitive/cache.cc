// Each thread remembers the entries that it has used, so a hit needs neither the lock nor a write
// to shared memory. Misses build under the lock, which makes concurrent ones build once; planning
// takes microseconds, and holds up no hit.
#include "primitive/cache.h"

#include <array>
#include <atomic>
#include <cstring>
#include <list>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/lasting.h"
#include "runtime/environment.h"
#include "runtime/executable_memory.h"
#include "runtime/lock.h"
#include "runtime/log.h"
#include "runtime/memory.h"
#include "runtime/per_thread.h"

namespace dnnl_ops {
namespace cache {
namespace {

constexpr int64_t kDefaultCapacityMiB = 16;
constexpr int64_t kMostCapacityMiB = int64_t{1} << 30;

// Every call counts a reference, on a cache line that workers should not be reading.
struct alignas(kCacheLineBytes) Entry {
  uint64_t hash = 0;
  const void* list = nullptr;
  Target target{};
  std::string desc;
  Built built;
  size_t bytes = 0;
  // Set by hits. Eviction gives such an entry another round, which stands in for moving it to the
  // front of the queue at every use.
  std::atomic<bool> used_lately{false};
  std::atomic<bool> evicted{false};

  bool Serves(uint64_t request_hash, const Request& request, Target wanted) const {
    return hash == request_hash && list == request.list && target == wanted &&
           !evicted.load(std::memory_order_relaxed) &&
           std::memcmp(desc.data(), request.desc, request.desc_bytes) == 0;
  }
};
using EntryPtr = std::shared_ptr<Entry>;

uint64_t Hash(const Request& request, Target target) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  // The products are independent, so a long descriptor costs two cycles a word.
  uint64_t sum = reinterpret_cast<uintptr_t>(request.list) + static_cast<uint64_t>(target.isa) +
                 (target.jit ? 1 : 0);
  const auto add = [&](auto word, size_t at) {
    std::memcpy(&word, static_cast<const char*>(request.desc) + at, sizeof(word));
    sum = (sum << 7 | sum >> 57) + word * kGoldenRatio;
  };
  size_t at = 0;
  for (; at + sizeof(uint64_t) <= request.desc_bytes; at += sizeof(uint64_t)) add(uint64_t{}, at);
  if (at < request.desc_bytes) add(uint32_t{}, at);
  sum = (sum ^ sum >> 32) * kGoldenRatio;
  return sum ^ sum >> 32;
}

struct alignas(kCacheLineBytes) Counter {
  std::atomic<uint64_t> value{0};
};

// All but `hits` and `threads_seen` are guarded by the cache's lock.
struct Shared {
  std::array<Counter, 64> hits;
  std::atomic<size_t> threads_seen{0};
  std::unordered_multimap<uint64_t, EntryPtr> entries;
  std::list<Entry*> oldest_first;
  CacheStats stats;
  std::vector<std::string> unsent_log;

  Shared() {
    stats.capacity_bytes =
        NumberFromEnvironment("DNNL_OPS_CACHE_MB", kMostCapacityMiB).value_or(kDefaultCapacityMiB)
        << 20;
  }

  void ShrinkTo(size_t bytes) {
    size_t second_chances = oldest_first.size();
    while (stats.bytes > bytes) {
      Entry* oldest = oldest_first.front();
      if (second_chances > 0 && oldest->used_lately.exchange(false)) {
        --second_chances;
        oldest_first.splice(oldest_first.end(), oldest_first, oldest_first.begin());
        continue;
      }
      oldest->evicted = true;
      stats.bytes -= oldest->bytes;
      ++stats.evictions;
      oldest_first.pop_front();
      auto position = entries.equal_range(oldest->hash).first;
      while (position->second.get() != oldest) ++position;
      entries.erase(position);
    }
  }

  EntryPtr Build(uint64_t hash, const Request& request, Target target) {
    auto entry = std::make_shared<Entry>();
    entry->hash = hash;
    entry->list = request.list;
    entry->target = target;
    entry->desc.assign(static_cast<const char*>(request.desc), request.desc_bytes);
    entry->built = request.build(request, target);
    entry->bytes = sizeof(Entry) + request.desc_bytes + entry->built.primitive->bytes();
    ++stats.misses;
    if (entry->bytes > stats.capacity_bytes) {
      entry->evicted = true;
      return entry;
    }
    ShrinkTo(stats.capacity_bytes - entry->bytes);
    std::list<Entry*> node{entry.get()};  // Allocated first, so that a failure changes nothing.
    entries.emplace(hash, entry);
    oldest_first.splice(oldest_first.end(), node);
    stats.bytes += entry->bytes;
    return entry;
  }
};

Shared& TheCache() {
  return Lasting([] { return std::make_unique<Shared>(); });
}

struct ThreadView {
  static constexpr size_t kSets = 256;
  static constexpr size_t kWays = 4;
  std::array<std::array<EntryPtr, kWays>, kSets> sets;
  Counter& hits = TheCache().hits[TheCache().threads_seen++ % TheCache().hits.size()];

  void CountHit(Entry& entry) {
    hits.value.fetch_add(1, std::memory_order_relaxed);
    if (!entry.used_lately.load(std::memory_order_relaxed)) entry.used_lately = true;
  }
};

EntryPtr FindOrBuild(ThreadView& view, uint64_t hash, const Request& request, Target target) {
  Shared& shared = TheCache();
  std::unique_lock lock(LibraryMutex(LockName::kCache));
  for (auto [at, end] = shared.entries.equal_range(hash); at != end; ++at) {
    if (!at->second->Serves(hash, request, target)) continue;
    view.CountHit(*at->second);
    return at->second;
  }
  EntryPtr entry = shared.Build(hash, request, target);
  const std::vector<std::string> lines = std::move(shared.unsent_log);
  shared.unsent_log.clear();
  lock.unlock();  // The host's sink may call back into the library.
  for (const std::string& line : lines) Log(line);
  return entry;
}

std::shared_ptr<const Primitive> Use(const EntryPtr& entry) {
  NoteKernel(entry->built.name, entry->built.accuracy);
  return {entry, entry->built.primitive.get()};
}

}  // namespace

std::shared_ptr<const Primitive> Fetch(const Request& request) {
  const Target target = CurrentTarget();
  const uint64_t hash = Hash(request, target);
  ThreadView& view = PerThread<ThreadView>();
  auto& set = view.sets[hash % ThreadView::kSets];
  for (const EntryPtr& entry : set) {
    if (!entry || !entry->Serves(hash, request, target)) continue;
    view.CountHit(*entry);
    return Use(entry);
  }
  EntryPtr entry = FindOrBuild(view, hash, request, target);
  std::move_backward(set.begin(), set.end() - 1, set.end());
  set.front() = std::move(entry);
  return Use(set.front());
}

const char* Accepted(const char* name, Engine engine, Target target) {
  std::string full = name;
  if (engine != Engine::kScalar) {
    const bool generated = engine == Engine::kGenerated && target.jit && !ExecutableMemoryRefused();
    full += generated ? ":jit:" : ":simd:";
    full += IsaName(target.isa);
  }
  if (GetVerbose() >= 2) TheCache().unsent_log.push_back("new primitive " + full);
  return InternName(full);
}

void Declined(const char* name, const char* reason) {
  if (GetVerbose() >= 2) TheCache().unsent_log.push_back(StrCat(name, " declined: ", reason));
}

void AllDeclined() { Fail("internal error: no implementation accepted a valid problem"); }

}  // namespace cache

CacheStats GetCacheStats() {
  const cache::Shared& shared = cache::TheCache();
  const std::lock_guard lock(LibraryMutex(LockName::kCache));
  CacheStats stats = shared.stats;
  for (const cache::Counter& counter : shared.hits) stats.hits += counter.value;
  stats.entries = shared.entries.size();
  stats.code_bytes = PublishedCodeBytes();
  return stats;
}

void SetCacheCapacity(size_t bytes) {
  cache::Shared& shared = cache::TheCache();
  const std::lock_guard lock(LibraryMutex(LockName::kCache));
  shared.stats.capacity_bytes = bytes;
  shared.ShrinkTo(bytes);
}

void ClearCache() {
  cache::Shared& shared = cache::TheCache();
  const std::lock_guard lock(LibraryMutex(LockName::kCache));
  shared.ShrinkTo(0);
  shared.stats.misses = shared.stats.evictions = 0;
  for (cache::Counter& counter : shared.hits) counter.value = 0;
}

}  // namespace dnnl_ops
