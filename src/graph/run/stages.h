// The compiled stages of one graph, which all its runs share.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "graph/compile/stage.h"
#include "graph/run/executor.h"
#include "runtime/lock.h"

namespace dnnl_ops::graph {

// Lends out list nodes, so that neither taking nor returning one allocates. What a run that throws
// has taken is dropped, and with it the caller's arrays.
template <typename T>
class Pool {
 public:
  // Has one element, which is made of these arguments if all are out.
  template <typename... Arguments>
  std::list<T> Take(const Arguments&... arguments) {
    std::list<T> loan;
    {
      const std::lock_guard lock(LibraryMutex(LockName::kGraph));
      if (!idle_.empty()) loan.splice(loan.end(), idle_, idle_.begin());
    }
    if (loan.empty()) loan.emplace_back(arguments...);
    return loan;
  }
  void Return(std::list<T>& loan) {
    const std::lock_guard lock(LibraryMutex(LockName::kGraph));
    idle_.splice(idle_.begin(), loan);
  }

 private:
  std::list<T> idle_;
};

class Stage;

struct Variant {
  CompiledStage compiled;
  // Null after a block's last stage.
  Stage* next = nullptr;
  Pool<Executor> executors;
  std::atomic<uint64_t> last_use{0};
};
// The oldest first, so that an input keeps the variant that served it, and with that its bits.
using Variants = std::vector<std::shared_ptr<Variant>>;

class Stage {
 public:
  // A snapshot, which later changes leave alone.
  std::shared_ptr<const Variants> variants() const;
  void NoteUse(Variant& variant) { variant.last_use = ++uses_; }

 private:
  friend class Stages;

  const Remainder* remainder_ = nullptr;
  // Guarded by LockName::kGraph.
  std::shared_ptr<const Variants> variants_ = std::make_shared<const Variants>();
  std::atomic<uint64_t> uses_{0};
};

class Stages {
 public:
  // The source must outlive it.
  Stages(const Source& source, const Interface& interface, const CompileOptions& options);

  const Script& script() const { return script_; }
  const CompileOptions& options() const { return options_; }
  Stage& FirstOf(size_t block) { return *firsts_[block]; }
  // Adds a variant, with the frame's arrays for examples.
  std::shared_ptr<Variant> Compile(Stage& stage, const Data& frame);

 private:
  Stage& StageOf(const Remainder& remainder);

  const CompileOptions options_;
  const Script script_;
  // Variants that leave the same work share the next stage. Guarded by LockName::kGraph.
  std::map<Remainder, Stage> stages_;
  std::vector<Stage*> firsts_;
};

}  // namespace dnnl_ops::graph
