// Gives every intermediate array its memory, by the steps in which it is live.
#include <algorithm>
#include <array>

#include "base/integer.h"
#include "graph/plan/plan.h"
#include "graph/program/size_limit.h"
#include "runtime/memory.h"

namespace dnnl_ops::graph {
namespace {

template <typename Visit>
void ForEachBuffer(Plan& plan, const Step& step, const Visit& visit) {
  for (int operand = step.first_operand; operand < step.end(); ++operand) {
    if (const int place = plan.operands[operand]; place != kNone)
      visit(plan.buffers[plan.places[place].buffer]);
  }
}

void FindLifetimes(Plan& plan) {
  for (PlanBuffer& buffer : plan.buffers) buffer.birth = kNone;
  int index = 0;
  for (const Step& step : plan.steps) {
    ForEachBuffer(plan, step, [&](PlanBuffer& buffer) {
      if (buffer.birth == kNone) buffer.birth = index;
      buffer.death = index;
    });
    ++index;
  }
  for (const int output : plan.outputs) plan.buffers[plan.places[output].buffer].death = index;
}

// Each block takes the lowest gap that it fits in, which keeps the memory in use warm.
class Arena {
 public:
  int64_t Take(int64_t bytes) {
    Gap* const gap =
        std::find_if(begin(), end(), [&](const Gap& each) { return each.bytes >= bytes; });
    if (gap == end()) return (top_ += bytes) - bytes;
    const int64_t offset = gap->offset;
    *gap = {offset + bytes, gap->bytes - bytes};
    if (gap->bytes == 0) Erase(gap);
    return offset;
  }

  void Give(int64_t offset, int64_t bytes) {
    Gap* next = std::find_if(begin(), end(), [&](const Gap& each) { return each.offset > offset; });
    if (next != end() && next->offset == offset + bytes) {
      bytes += next->bytes;
      Erase(next);
    }
    if (next != begin() && next[-1].offset + next[-1].bytes == offset) {
      offset = (--next)->offset;
      bytes += next->bytes;
      Erase(next);
    }
    if (offset + bytes == top_) {
      top_ = offset;
      return;
    }
    std::copy_backward(next, end(), end() + 1);
    *next = {offset, bytes};
    // Forgetting the smallest bounds the work for each block, however many are live.
    const auto is_smaller = [](const Gap& a, const Gap& b) { return a.bytes < b.bytes; };
    if (++count_ == gaps_.size()) Erase(std::min_element(begin(), end(), is_smaller));
  }

 private:
  struct Gap {
    int64_t offset;
    int64_t bytes;
  };

  Gap* begin() { return gaps_.data(); }
  Gap* end() { return gaps_.data() + count_; }
  void Erase(Gap* gap) {
    std::copy(gap + 1, end(), gap);
    --count_;
  }

  // By offset.
  std::array<Gap, 256> gaps_;
  size_t count_ = 0;
  int64_t top_ = 0;
};

}  // namespace

void OverwriteDyingInputs(Plan& plan) {
  FindLifetimes(plan);
  const auto home_of = [&](int place) {
    const int buffer = plan.places[place].buffer;
    return plan.buffers[buffer].home != kNone ? plan.buffers[buffer].home : buffer;
  };
  for (int index = 0; index < static_cast<int>(plan.steps.size()); ++index) {
    const Step& step = plan.steps[index];
    const int output = plan.operands[step.first_output()];
    if (step.task == kNone || output == kNone) continue;
    PlanBuffer& written = plan.buffers[plan.places[output].buffer];
    const auto inputs = plan.operands.begin() + step.first_operand;
    const int first_port = plan.schedule.tasks[step.task].first_operand;
    for (int i = 0; i < step.input_count && written.birth == index; ++i) {
      if (!plan.schedule.operands[first_port + i].is_overwritable) continue;
      const int home = home_of(inputs[i]);
      const auto shares = [&](int other) { return home_of(other) == home; };
      if (plan.buffers[home].death == index && plan.FillsBuffer(inputs[i]) &&
          plan.FillsBuffer(output) && plan.LayoutOf(inputs[i]) == plan.LayoutOf(output) &&
          plan.places[inputs[i]].dtype == plan.places[output].dtype &&
          std::count_if(inputs, inputs + step.input_count, shares) == 1) {
        written.home = home;
        plan.buffers[home].death = written.death;
        break;
      }
    }
  }
  plan.FollowHomes();
}

void GiveOutputsTheirOwnMemory(Plan& plan) {
  for (size_t index = 0; index < plan.outputs.size(); ++index) {
    int& output = plan.outputs[index];
    if (plan.IsCache(output)) continue;
    if (!plan.FillsBuffer(output)) {
      const int copy = plan.AddBuffer(plan.AddLayout(Layout::Plain(plan.LayoutOf(output).shape())),
                                      plan.schedule.outputs[index]);
      plan.buffers.back().follows_sizes = false;
      plan.steps.push_back(plan.CopyStep(output, copy));
      output = copy;
    }
    PlanBuffer& buffer = plan.buffers[plan.places[output].buffer];
    buffer.kind = PlanBuffer::Kind::kOutput;
    buffer.position = static_cast<int64_t>(index);
  }
}

void PlanArena(Plan& plan) {
  FindLifetimes(plan);
  const auto padded = [](const PlanBuffer& buffer) {
    return RoundUp(buffer.bytes + 1, kCacheLineBytes);
  };
  Arena arena;
  plan.arena_bytes = 0;
  for (int index = 0; index < static_cast<int>(plan.steps.size()); ++index) {
    // A step may name a buffer twice, so each mark is cleared as it is met.
    ForEachBuffer(plan, plan.steps[index], [&](PlanBuffer& buffer) {
      if (buffer.kind != PlanBuffer::Kind::kArena || buffer.birth != index) return;
      buffer.birth = kNone;
      buffer.position = arena.Take(padded(buffer));
      plan.arena_bytes = Max(plan.arena_bytes, buffer.position + padded(buffer));
    });
    if (!plan.schedule.optimize) continue;
    ForEachBuffer(plan, plan.steps[index], [&](PlanBuffer& buffer) {
      if (buffer.kind != PlanBuffer::Kind::kArena || buffer.death != index) return;
      buffer.death = kNone;
      arena.Give(buffer.position, padded(buffer));
    });
  }
  CheckedBytes({plan.arena_bytes + plan.kept_bytes}, kUint8, "the intermediate results");
}

}  // namespace dnnl_ops::graph
