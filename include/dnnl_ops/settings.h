// Process-wide settings and diagnostics. Each setting starts from the environment variable named
// beside it; a value that cannot be understood is reported on stderr and ignored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "dnnl_ops/export.h"

namespace dnnl_ops {

/// The release of the library that is loaded, such as "1.0.0".
DNNL_OPS_API const char* GetVersion();

/// Instruction sets of all architectures on one scale, from the narrowest to the widest. kPortable
/// is what every CPU of the architecture has; kRvv is RISC-V's vector extension 1.0; kSve256 is SVE
/// with vectors of exactly 256 bits; kAvx512 means F, BW, DQ and VL.
enum class Isa { kPortable = 0, kNeon = 5, kRvv = 6, kSve256 = 8, kAvx2 = 10, kAvx512 = 20 };

/// The instruction set in use: the CPU's best, up to the limit.
DNNL_OPS_API Isa GetIsa();
/// DNNL_OPS_MAX_ISA: portable, neon, rvv, sve256, avx2 or avx512. Any limit is valid on any CPU:
/// kAvx2 leaves all that AArch64 has, and kNeon leaves kPortable on x86-64.
DNNL_OPS_API void SetMaxIsa(Isa limit);
DNNL_OPS_API const char* IsaName(Isa isa);

/// The extensions of the instruction set that may be used: "vnni" of AVX2 or AVX-512, "bf16" and
/// "amx" of AVX-512, and "dotprod" and "i8mm" of AArch64.
DNNL_OPS_API std::vector<std::string> GetFeatures();
/// DNNL_OPS_DISABLE_FEATURES: such names, with commas between. It replaces the list given before.
DNNL_OPS_API void DisableFeatures(const std::string& names);

/// The rows of cache sizes and costs that kernels can be planned by. "host", the default, is made
/// for this CPU. Any row gives right results on any CPU; they differ in speed and in rounding.
DNNL_OPS_API std::vector<std::string> ListTunings();
DNNL_OPS_API const char* GetTuning();
/// DNNL_OPS_TUNING: one of ListTunings().
DNNL_OPS_API void SetTuning(const std::string& name);

/// Whether matrix products run on generated code. If not, precompiled kernels serve: below kAvx2,
/// after SetJitEnabled(false), and once the system has refused executable memory.
DNNL_OPS_API bool IsJitEnabled();
/// DNNL_OPS_JIT: 0 or 1.
DNNL_OPS_API void SetJitEnabled(bool enabled);

/// kFast lets convolutions summed in float32 use Winograd's algorithm, and products of bfloat16 use
/// an instruction that takes subnormal numbers as zero. kStrict keeps the textbook sums.
enum class MathMode { kFast, kStrict };
DNNL_OPS_API MathMode GetMathMode();
/// DNNL_OPS_MATH: fast or strict.
DNNL_OPS_API void SetMathMode(MathMode mode);

/// Until SetNumThreads is called, it follows the calling thread's OpenMP limit and affinity mask.
DNNL_OPS_API int GetNumThreads();
/// OMP_NUM_THREADS: 1 to 1024. Results have the same bits at any count.
DNNL_OPS_API void SetNumThreads(int count);

/// Calls task(0) ... task(count - 1), in any order and on any threads, and returns when all have
/// finished. `count` is at most GetNumThreads(). Tasks neither throw nor wait for one another.
using ParallelForHook = std::function<void(int count, const std::function<void(int)>& task)>;
/// Runs the library's work on the host's threads. Null goes back to OpenMP.
DNNL_OPS_API void SetParallelFor(ParallelForHook hook);

/// The threads of one call or one graph, in place of the process's.
struct Threads {
  /// 1 to 1024, or 0 for GetNumThreads().
  int count = 0;
  /// Null stands for what SetParallelFor has set.
  ParallelForHook pool = nullptr;
  /// Whether a task that finishes early takes over the end of another's part. Without that, what
  /// each task does follows from the problem and the count alone.
  bool steal_work = true;
};

DNNL_OPS_API int GetVerbose();
/// DNNL_OPS_VERBOSE: 1 logs each call with its kernels, reorders and packing; 2 also logs each new
/// primitive and why other implementations declined it.
DNNL_OPS_API void SetVerbose(int level);
/// Receives the log's lines, on the thread that made the call. Null goes back to stderr.
DNNL_OPS_API void SetLogSink(std::function<void(const std::string& line)> sink);
/// The kernels that this thread's latest operator call ran, such as "winograd:jit:avx2", each once.
/// The names are for people, and may change between releases.
DNNL_OPS_API std::vector<std::string> LastKernels();

/// How a kernel's sums may differ from the true ones: not at all, by the textbook's rounding, or by
/// the coarser rounding of Winograd's algorithm.
enum class Accuracy { kExact, kRounding, kWinograd };
/// What the least accurate of LastKernels() promises.
DNNL_OPS_API Accuracy LastAccuracy();

struct CacheStats {
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t evictions = 0;
  size_t entries = 0;
  size_t bytes = 0;
  size_t capacity_bytes = 0;
  /// Generated code. It is shared by all shapes, so it levels off by itself and is never evicted.
  size_t code_bytes = 0;
};
DNNL_OPS_API CacheStats GetCacheStats();
/// DNNL_OPS_CACHE_MB, in MiB there and in bytes here. The default is 16 MiB; 0 keeps nothing.
DNNL_OPS_API void SetCacheCapacity(size_t bytes);
/// Drops all primitives and resets the counters.
DNNL_OPS_API void ClearCache();

}  // namespace dnnl_ops
