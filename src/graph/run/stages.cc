#include "graph/run/stages.h"

#include <algorithm>

namespace dnnl_ops::graph {
namespace {

// Sizes make no variants, but kinds of input do: other types, ranks or branches, or a size that a
// node must pin. This bounds the memory of a graph that pins one for ever.
constexpr size_t kMostVariants = 64;

}  // namespace

std::shared_ptr<const Variants> Stage::variants() const {
  const std::lock_guard lock(LibraryMutex(LockName::kGraph));
  return variants_;
}

Stages::Stages(const Source& source, const Interface& interface, const CompileOptions& options)
    : options_(options), script_(source, interface, options) {
  for (size_t block = 0; block < source.blocks.size(); ++block)
    firsts_.push_back(&StageOf({block}));
}

Stage& Stages::StageOf(const Remainder& remainder) {
  const std::lock_guard lock(LibraryMutex(LockName::kGraph));
  const auto [entry, is_new] = stages_.try_emplace(remainder);
  if (is_new) entry->second.remainder_ = &entry->first;
  return entry->second;
}

std::shared_ptr<Variant> Stages::Compile(Stage& stage, const Data& frame) {
  auto variant = std::make_shared<Variant>();
  CompileStage(script_, options_, *stage.remainder_, frame, &variant->compiled);
  if (variant->compiled.next) variant->next = &StageOf(*variant->compiled.next);
  variant->compiled.next.reset();
  ForgetUnusedConstants();

  std::shared_ptr<const Variants> replaced;  // Freed after the lock is released.
  const std::lock_guard lock(LibraryMutex(LockName::kGraph));
  auto variants = std::make_shared<Variants>(*stage.variants_);
  if (variants->size() == kMostVariants) {
    variants->erase(
        std::min_element(variants->begin(), variants->end(),
                         [](const auto& a, const auto& b) { return a->last_use < b->last_use; }));
  }
  variants->push_back(variant);
  replaced = std::exchange(stage.variants_, std::move(variants));
  return variant;
}

}  // namespace dnnl_ops::graph
