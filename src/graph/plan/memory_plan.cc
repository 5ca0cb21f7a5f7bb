// Gives every intermediate array its memory, by the steps in which it is live.
#include <algorithm>
#include <map>
#include <numeric>

#include "base/integer.h"
#include "graph/plan/plan.h"
#include "graph/program/size_limit.h"
#include "runtime/memory.h"

namespace dnnl_ops::graph {
namespace {

constexpr size_t kNever = ~size_t{0};

struct Lifetime {
  size_t first = kNever;
  size_t last = 0;
};

std::vector<Lifetime> LifetimesOf(Plan& plan) {
  std::vector<Lifetime> lifetimes(plan.buffers.size());
  plan.ForEachPlace([&](const Place& place, size_t step) {
    Lifetime& lifetime = lifetimes[place.buffer];
    lifetime = {std::min(lifetime.first, step), step};
  });
  return lifetimes;
}

}  // namespace

void OverwriteDyingInputs(Plan& plan) {
  std::vector<Lifetime> lifetimes = LifetimesOf(plan);
  std::vector<size_t> homes(plan.buffers.size());
  std::iota(homes.begin(), homes.end(), 0);
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    Step& step = plan.steps[index];
    for (Place& input : step.inputs) input.buffer = homes[input.buffer];
    const std::optional<Place>& output = step.outputs[0];
    if (!output || !plan.FillsBuffer(*output) || lifetimes[output->buffer].first != index) continue;
    for (const size_t i : OverwritableInputs(step.attrs)) {
      const Place& input = step.inputs[i];
      const auto shares = [&](const Place& other) { return other.buffer == input.buffer; };
      if (plan.FillsBuffer(input) && lifetimes[input.buffer].last == index &&
          input.layout == output->layout && input.dtype == output->dtype &&
          std::count_if(step.inputs.begin(), step.inputs.end(), shares) == 1) {
        homes[output->buffer] = input.buffer;
        lifetimes[input.buffer].last = lifetimes[output->buffer].last;
        break;
      }
    }
  }
  plan.ForEachPlace([&](Place& place, size_t /*step*/) { place.buffer = homes[place.buffer]; });
}

void GiveOutputsTheirOwnMemory(Plan& plan) {
  for (size_t index = 0; index < plan.outputs.size(); ++index) {
    Place& output = plan.outputs[index];
    if (!plan.FillsBuffer(output)) {
      const Place copy = plan.NewPlace(Layout::Plain(output.layout.shape()), output.dtype,
                                       std::string(plan.buffers[output.buffer].name));
      plan.steps.push_back(plan.CopyStep(output, copy));
      output = copy;
    }
    plan.buffers[output.buffer].kind = PlanBuffer::Kind::kOutput;
    plan.buffers[output.buffer].position = static_cast<int64_t>(index);
  }
}

// Each buffer takes the lowest gap that it fits in, which keeps the memory in use warm.
void PlanArena(Plan& plan, bool reuses_memory) {
  const std::vector<Lifetime> lifetimes = LifetimesOf(plan);
  std::multimap<size_t, size_t> by_birth;
  for (size_t buffer = 0; buffer < plan.buffers.size(); ++buffer) {
    if (plan.buffers[buffer].kind == PlanBuffer::Kind::kArena && lifetimes[buffer].first != kNever)
      by_birth.emplace(lifetimes[buffer].first, buffer);
  }
  struct Tenant {
    int64_t end;
    size_t last_step;
  };
  std::map<int64_t, Tenant> tenants;
  for (const auto& [step, index] : by_birth) {
    PlanBuffer& buffer = plan.buffers[index];
    const int64_t bytes = RoundUp(buffer.bytes + 1, kCacheLineBytes);
    buffer.position = reuses_memory ? 0 : plan.arena_bytes;
    for (auto tenant = tenants.begin(); tenant != tenants.end();) {
      if (tenant->second.last_step < step) {
        tenant = tenants.erase(tenant);
      } else if (tenant->first < buffer.position + bytes) {
        buffer.position = (tenant++)->second.end;
      } else {
        break;
      }
    }
    if (reuses_memory) tenants[buffer.position] = {buffer.position + bytes, lifetimes[index].last};
    plan.arena_bytes = Max(plan.arena_bytes, buffer.position + bytes);
    CheckedBytes({plan.arena_bytes}, kUint8, "the intermediate results");
  }
}

}  // namespace dnnl_ops::graph
