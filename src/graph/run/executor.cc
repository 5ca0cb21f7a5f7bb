#include "graph/run/executor.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "graph/run/run_memory.h"
#include "ndarray/array.h"
#include "operator/call.h"
#include "runtime/out_of_memory.h"
#include "runtime/poison.h"

namespace dnnl_ops::graph {

using detail::ArrayBridge;

namespace {

// Under AddressSanitizer, a step may touch nothing in the arena but its own arrays.
void PoisonAllBut(const Step& step, const Plan& plan, const char* arena) {
  SetPoisoned(arena, plan.arena_bytes, true);
  for (int operand = step.first_operand; operand < step.end(); ++operand) {
    const int place = plan.operands[operand];
    if (place == kNone) continue;
    const PlanBuffer& buffer = plan.buffers[plan.places[place].buffer];
    if (buffer.kind == PlanBuffer::Kind::kArena) {
      SetPoisoned(arena + buffer.position + plan.places[place].offset_bytes, plan.SpanBytes(place),
                  false);
    }
  }
}

// Counting references takes atomic operations, and most arguments stay from plan to plan.
void SetHandle(const NDArray& array, NDArray* handle) {
  if (ArrayBridge::Find(*handle) != ArrayBridge::Find(array)) *handle = array;
}

}  // namespace

double Seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Executor::Executor(const Schedule& schedule)
    : inputs(schedule.input_count),
      caches(schedule.input_count),
      outputs(schedule.outputs.size()),
      schedule_(schedule),
      planner_(schedule),
      is_opaque_(schedule.input_count),
      lengthened_(schedule.input_count),
      context_(schedule.context),
      runs_host_code_(
          std::any_of(schedule.attrs.begin(), schedule.attrs.end(),
                      [](const NodeAttrs& attrs) { return attrs.op->host != nullptr; })) {}

bool Executor::HasPlannedLayouts() const {
  for (int input = 0; input < schedule_.input_count; ++input) {
    const Layout* own = StridedLayoutOf(inputs[input]);
    if (is_opaque_[input] != (own == nullptr) ||
        (own != nullptr ? *own != plan().LayoutOf(input)
                        : inputs[input].shape() != plan().LayoutOf(input).shape()))
      return false;
  }
  return true;
}

bool Executor::LengthenCaches() {
  bool is_planned = !plan().caches.empty();
  for (const auto& [input, array, axis, overwrites] : schedule_.extensions) {
    const NDArray*& lengthened = lengthened_[input] = nullptr;
    if (caches[input] != nullptr && !caches[input]->is_lengthened()) {
      TShape shape;
      for (const graph::Size& size : schedule_.shapes[schedule_.arrays[array].shape])
        shape.push_back(size.In(sizes_->data()));
      if (shape.Size() > 0) lengthened = &caches[input]->Lengthen(shape, axis);
    }
    if (!is_planned) continue;
    const int place = plan().caches[input];
    is_planned = place == kNone || lengthened == nullptr
                     ? place == kNone && lengthened == nullptr
                     : plan().LayoutOf(place).strides() == StridedLayoutOf(*lengthened)->strides();
  }
  return is_planned || schedule_.extensions.empty();
}

bool Executor::Size() {
  for (int input = 0; input < schedule_.input_count; ++input) {
    if (inputs[input].is_none() || inputs[input].dtype() != schedule_.arrays[input].dtype)
      return false;
  }
  const bool is_alike = sizes_ && HasPlannedLayouts();
  bool is_planned = is_alike;
  if (!is_alike || schedule_.sizes.reads_elements()) {
    if (!schedule_.sizes.Evaluate(inputs, &new_sizes_, &workspace_)) return false;
    is_planned = is_alike && new_sizes_ == *sizes_;
    if (!sizes_) sizes_.emplace();
    sizes_->swap(new_sizes_);
  }
  if (LengthenCaches() && is_planned) return true;
  planner_.MakePlan(inputs, lengthened_, sizes_->data());
  for (int input = 0; input < schedule_.input_count; ++input)
    is_opaque_[input] = StridedLayoutOf(inputs[input]) == nullptr;
  Bind();
  return true;
}

void Executor::Bind() {
  const Plan& plan = this->plan();
  is_new_ = true;
  if (const auto bytes = static_cast<size_t>(plan.kept_bytes);
      kept_.bytes() < bytes || kept_.bytes() / 4 > bytes) {
    kept_ = Buffer();
    kept_ = AllocateFor(
        bytes, [&] { return Buffer(bytes); }, "the arrays that follow from a graph's sizes");
  }
  arguments_.resize(plan.operands.size());
  requests_.resize(plan.operands.size());
  constants_.resize(plan.operands.size());
  wrapper_of_place_.assign(plan.places.size(), kNone);
  wrapped_places_.clear();
  lent_operands_.clear();
  for (size_t operand = 0; operand < plan.operands.size(); ++operand) {
    const int index = plan.operands[operand];
    requests_[operand] = index != kNone ? kWriteTo : kNullOp;
    if (index == kNone || plan.places[index].is_original) {
      const NDArray* constant =
          index != kNone ? plan.buffers[plan.places[index].buffer].constant : nullptr;
      if (std::exchange(constants_[operand], constant) != constant || constant == nullptr)
        arguments_[operand] = constant != nullptr ? *constant : NDArray();
      if (index != kNone && constant == nullptr)
        lent_operands_.push_back(static_cast<int>(operand));
      continue;
    }
    int& wrapper = wrapper_of_place_[index];
    if (wrapper == kNone) {
      wrapper = static_cast<int>(wrapped_places_.size());
      wrapped_places_.push_back(index);
      static int64_t not_yet_known = 0;
      if (wrappers_.size() < wrapped_places_.size())
        wrappers_.push_back(NDArray::Wrap(&not_yet_known, TShape()));
      ArrayBridge::Redefine(wrappers_[wrapper], plan.LayoutOf(index), plan.places[index].dtype);
    }
    constants_[operand] = nullptr;
    SetHandle(wrappers_[wrapper], &arguments_[operand]);
  }
}

void Executor::Run(SeedSequence* seeds, RunReport::Step* steps, double start) {
  const Plan& plan = this->plan();
  const ArenaLoan arena(static_cast<size_t>(plan.arena_bytes));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Place& place = plan.places[plan.outputs[i]];
    if (plan.IsCache(plan.outputs[i]))
      outputs[i] = *lengthened_[plan.buffers[place.buffer].position];
    if (outputs[i].is_none()) outputs[i] = NewResult(plan.layouts[place.layout], place.dtype);
  }
  for (size_t i = 0; i < wrapped_places_.size(); ++i) {
    const Place& place = plan.places[wrapped_places_[i]];
    const PlanBuffer& buffer = plan.buffers[place.buffer];
    const NDArray* owner = buffer.kind == PlanBuffer::Kind::kInput    ? &inputs[buffer.position]
                           : buffer.kind == PlanBuffer::Kind::kCache  ? lengthened_[buffer.position]
                           : buffer.kind == PlanBuffer::Kind::kOutput ? &outputs[buffer.position]
                                                                      : buffer.constant;
    char* const block =
        buffer.kind == PlanBuffer::Kind::kKept ? static_cast<char*>(kept_.data()) : arena.data();
    char* const first =
        owner != nullptr ? ArrayBridge::Find(*owner)->data() : block + buffer.position;
    ArrayBridge::Find(wrappers_[i])->storage().Repoint(first + place.offset_bytes);
  }
  // An input's place has the input's index.
  for (const int operand : lent_operands_) arguments_[operand] = inputs[plan.operands[operand]];
  const auto run_steps = [&] { RunSteps(arena.data(), seeds, steps, start); };
  runs_host_code_ ? run_steps() : team_.Run(run_steps);
  for (const int operand : lent_operands_) arguments_[operand] = NDArray();
  is_new_ = false;
}

void Executor::RunSteps(const char* arena, SeedSequence* seeds, RunReport::Step* steps,
                        double start) {
  context_.seed.reset();
  for (const Step& step : plan().steps) {
    if (!Needs(step)) continue;
    if (steps != nullptr) steps->start_seconds = Seconds() - start;
    if (kPoisons) PoisonAllBut(step, plan(), arena);
    const NDArray* arrays = &arguments_[step.first_operand];
    const auto output_count = static_cast<size_t>(step.output_count);
    const Op& op = *step.attrs->op;
    if (seeds != nullptr && op.traits.draws_random_numbers(*step.attrs, context_.is_train))
      context_.seed = seeds->Next(step.attrs->name);
    RunOperator(op, *step.attrs, context_, {arrays, static_cast<size_t>(step.input_count)},
                {&requests_[step.first_output()], output_count},
                {arrays + step.input_count, output_count});
    if (steps == nullptr) continue;
    // It gets its time as it ends, which tells the command's pool whose regions it is running.
    steps->seconds = Seconds() - start - steps->start_seconds;
    steps++->kernels = LastKernels();
  }
}

}  // namespace dnnl_ops::graph
