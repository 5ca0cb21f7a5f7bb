// Process-wide settings and diagnostics.
#include <memory>
#include <stdexcept>

#include "common.h"
#include "dnnl_ops/graph.h"
#include "dnnl_ops/registry.h"

namespace dnnl_ops::python {
namespace {

using namespace nb::literals;

void LimitIsa(nb::handle limit) {
  const std::string name = FromText(limit);
  std::string names;
  for (const Isa isa :
       {Isa::kPortable, Isa::kNeon, Isa::kRvv, Isa::kSve256, Isa::kAvx2, Isa::kAvx512}) {
    if (name == IsaName(isa)) return SetMaxIsa(isa);
    names.append(names.empty() ? "" : ", ").append(IsaName(isa));
  }
  throw std::runtime_error("unknown instruction set '" + name + "'; there are " + names);
}

// The function stays in Python's hands, so that the library never has to free it.
void SendToPython(const std::string& line) {
  const HeldGil gil;
  if (!gil) return;
  try {
    CallMethod(nb::module_::import_("dnnl_ops._settings"), "log", ToText(line));
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("the log sink of dnnl_ops");
  }
}

}  // namespace

void BindSettings(nb::module_& module) {
  module.def("get_num_threads", GetNumThreads, "Return how many threads a call may use.")
      .def("set_num_threads", SetNumThreads, "count"_a,
           "Use 1 to 1024 threads. Results have the same bits at any count.")
      .def(
          "get_isa", [] { return IsaName(GetIsa()); }, "Return the instruction set in use.")
      .def("set_max_isa", LimitIsa, "limit"_a,
           "Use no instruction set beyond 'portable', 'neon', 'rvv', 'sve256', 'avx2' or 'avx512'.")
      .def(
          "get_features", [] { return ToTexts(GetFeatures()); },
          "Return the extensions of the instruction set that may be used.")
      .def(
          "disable_features", [](nb::handle names) { DisableFeatures(FromText(names)); }, "names"_a,
          "Do without some of 'vnni', 'bf16', 'amx', 'dotprod' and 'i8mm', given with commas "
          "between.")
      .def(
          "list_tunings", [] { return ToTexts(ListTunings()); },
          "Return the rows of cache sizes and costs that kernels can be planned by.")
      .def("get_tuning", GetTuning, "Return the row in use.")
      .def(
          "set_tuning", [](nb::handle name) { SetTuning(FromText(name)); }, "name"_a,
          "Plan kernels by one of list_tunings(). The default is 'host'.")
      .def("is_jit_enabled", IsJitEnabled, "Return whether matrix products run on generated code.")
      .def("set_jit_enabled", SetJitEnabled, "enabled"_a, "Allow or forbid generated code.")
      .def(
          "get_math_mode", [] { return GetMathMode() == MathMode::kFast ? "fast" : "strict"; },
          "Return 'fast' or 'strict'.")
      .def(
          "set_math_mode", [](nb::handle mode) { SetMathMode(ToMathMode(mode)); }, "mode"_a,
          "'fast' lets convolutions use Winograd's algorithm; 'strict' keeps the textbook sums.")
      .def("get_verbose", GetVerbose, "Return the log's level.")
      .def("set_verbose", SetVerbose, "level"_a,
           "1 logs each call; 2 also logs why implementations declined it.")
      .def("set_random_seed", SetRandomSeed, "seed"_a,
           "Restart the random numbers from which every call without a seed draws.")
      .def(
          "last_kernels", [] { return ToTexts(LastKernels()); },
          "Return the names of the kernels that this thread's latest operator call ran.")
      .def("set_cache_capacity", SetCacheCapacity, "size"_a,
           "Limit the primitive cache to so many bytes.")
      .def("clear_cache", ClearCache, "Drop all primitives and reset the counters.")
      .def("free_idle_memory", FreeIdleMemory, "Free the memory that graphs keep for later runs.")
      .def("cache_stats",
           [] {
             const CacheStats stats = GetCacheStats();
             return nb::make_tuple(stats.hits, stats.misses, stats.evictions, stats.entries,
                                   stats.bytes, stats.capacity_bytes, stats.code_bytes);
           })
      .def(
          "send_log_to_python", [](bool send) { SetLogSink(send ? SendToPython : nullptr); },
          "send"_a);
}

}  // namespace dnnl_ops::python
