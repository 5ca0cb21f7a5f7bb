// Buffers move between lists as nodes, so that giving one back cannot fail. Those to be freed go to
// a list that is declared before the lock, and so outlives it.
#include "graph/run/run_memory.h"

#include <algorithm>
#include <memory>

#include "base/lasting.h"
#include "dnnl_ops/graph.h"
#include "ndarray/array.h"
#include "runtime/lock.h"
#include "runtime/out_of_memory.h"

namespace dnnl_ops::graph {
namespace {

// malloc maps blocks of this size afresh, and recycles smaller ones well.
constexpr size_t kLeastKeptBytes = size_t{128} << 10;

// Guarded by LockName::kGraph. The lists have the latest to come back first.
struct Store {
  size_t users = 0;
  std::list<Buffer> arenas;
  std::list<Buffer> results;
  size_t idle_result_bytes = 0;
  size_t lent_result_bytes = 0;
  size_t most_lent_result_bytes = 0;
};

// Results may outlive static objects.
Store& TheStore() {
  return Lasting([] { return std::make_unique<Store>(); });
}

class ResultLoan {
 public:
  explicit ResultLoan(size_t bytes) {
    if (!TakeIdle(bytes)) loan_.emplace_back(bytes);
    Store& store = TheStore();
    std::list<Buffer> freed;
    const std::lock_guard lock(LibraryMutex(LockName::kGraph));
    store.lent_result_bytes += loan_.front().bytes();
    store.most_lent_result_bytes = std::max(store.most_lent_result_bytes, store.lent_result_bytes);
    // The margin serves a cycle of runs whose results of different sizes peak at different times.
    const size_t limit = store.most_lent_result_bytes + store.most_lent_result_bytes / 2;
    while (store.lent_result_bytes + store.idle_result_bytes > limit) {
      store.idle_result_bytes -= store.results.back().bytes();
      freed.splice(freed.end(), store.results, std::prev(store.results.end()));
    }
  }
  ResultLoan(const ResultLoan&) = delete;
  ResultLoan& operator=(const ResultLoan&) = delete;

  ~ResultLoan() {
    Store& store = TheStore();
    const std::lock_guard lock(LibraryMutex(LockName::kGraph));
    store.lent_result_bytes -= loan_.front().bytes();
    if (store.users == 0) return;
    store.idle_result_bytes += loan_.front().bytes();
    store.results.splice(store.results.begin(), loan_);
  }

  void* data() const { return loan_.front().data(); }

 private:
  // Takes the smallest that suffices, unless more than a fifth of it would be wasted.
  bool TakeIdle(size_t bytes) {
    Store& store = TheStore();
    const std::lock_guard lock(LibraryMutex(LockName::kGraph));
    auto best = store.results.end();
    size_t most = bytes + bytes / 4;
    for (auto idle = store.results.begin(); idle != store.results.end() && most >= bytes; ++idle) {
      if (idle->bytes() < bytes || idle->bytes() > most) continue;
      best = idle;
      most = idle->bytes() - 1;
    }
    if (best == store.results.end()) return false;
    store.idle_result_bytes -= best->bytes();
    loan_.splice(loan_.end(), store.results, best);
    return true;
  }

  std::list<Buffer> loan_;
};

}  // namespace

RunMemoryUser::RunMemoryUser() {
  Store& store = TheStore();
  const std::lock_guard lock(LibraryMutex(LockName::kGraph));
  ++store.users;
}

RunMemoryUser::~RunMemoryUser() {
  {
    Store& store = TheStore();
    const std::lock_guard lock(LibraryMutex(LockName::kGraph));
    --store.users;
  }
  FreeIdleMemory();
}

ArenaLoan::ArenaLoan(size_t bytes) {
  {
    std::list<Buffer>& idle = TheStore().arenas;
    const std::lock_guard lock(LibraryMutex(LockName::kGraph));
    if (!idle.empty()) loan_.splice(loan_.end(), idle, idle.begin());
  }
  if (!loan_.empty() && loan_.front().bytes() >= bytes) return;
  loan_.clear();
  AllocateFor(
      bytes, [&] { loan_.emplace_back(bytes); }, "the arrays between a graph's steps");
}

ArenaLoan::~ArenaLoan() {
  std::list<Buffer>& idle = TheStore().arenas;
  const std::lock_guard lock(LibraryMutex(LockName::kGraph));
  idle.splice(idle.begin(), loan_);
}

NDArray NewResult(const Layout& layout, int dtype) {
  const size_t bytes = layout.Span() * TypeSize(dtype);
  if (bytes < kLeastKeptBytes) return detail::ArrayBridge::Uninitialized(layout, dtype);
  const auto loan = AllocateFor(
      bytes, [&] { return std::make_shared<ResultLoan>(bytes); }, "a graph's output of shape ",
      layout.shape());
  const auto storage = std::make_shared<Storage>(loan->data(), layout, dtype, loan);
  storage->TakeAsOwned();
  return detail::ArrayBridge::MakeHandle(storage);
}

}  // namespace dnnl_ops::graph

void dnnl_ops::FreeIdleMemory() {
  graph::Store& store = graph::TheStore();
  std::list<Buffer> freed;
  const std::lock_guard lock(LibraryMutex(LockName::kGraph));
  freed.splice(freed.end(), store.arenas);
  freed.splice(freed.end(), store.results);
  store.idle_result_bytes = 0;
  store.most_lent_result_bytes = store.lent_result_bytes;
}
