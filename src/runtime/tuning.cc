// Each CPU's overrides of the defaults in target.h, with the reason for each. The cache sizes are a
// typical core's, and count only where a row is chosen by name: the host's row has the host's own.
#include "runtime/tuning.h"

namespace dnnl_ops {
namespace {

constexpr Tuning Row(Tuning row, const char* name, int64_t l1_kib, int64_t l2_kib, int64_t l3_kib) {
  row.name = name;
  row.l1_bytes = l1_kib << 10;
  row.l2_bytes = l2_kib << 10;
  row.l3_bytes = l3_kib << 10;
  return row;
}

constexpr Tuning Zen3() { return Row({}, "zen3", 32, 512, 32768); }

constexpr Tuning Zen4() {
  Tuning row = Row({}, "zen4", 32, 1024, 32768);
  row.fast_bfloat16_pairs = true;  // It issues them at the rate of FMAs.
  row.wide_fmas_per_cycle = 1;     // A 512-bit instruction takes the place of two 256-bit ones.
  return row;
}

constexpr Tuning Zen5() {
  Tuning row = Row({}, "zen5", 48, 1024, 32768);
  row.fast_bfloat16_pairs = true;
  row.absorbs_stores = true;  // Shallow products gain a tenth.
  row.streams_weights = true;
  return row;
}

constexpr Tuning IntelAvx2() {
  Tuning row = Row({}, "intel-avx2", 48, 1280, 24576);
  row.widens_on_fma_units = true;
  return row;
}

// Intel's servers from Ice Lake on, as measured on Emerald Rapids.
constexpr Tuning IceLake() {
  Tuning row = Row(IntelAvx2(), "icelake", 48, 2048, 32768);
  row.handover_cost = 160;  // Lines cross a mesh.
  return row;
}

constexpr Tuning Skylake() {
  Tuning row = Row(IceLake(), "skylake", 32, 1024, 32768);
  row.stalls_on_prefetch = true;  // It made some products three times slower on two threads.
  return row;
}

// No CPU's. Small tests then take the paths that are meant for arrays larger than the caches.
constexpr Tuning Tiny() { return Row({}, "tiny", 1, 8, 32); }

constexpr TuningTable kRows = {Tuning{},    Zen3(),    Zen4(),    Zen5(),
                               IntelAvx2(), Skylake(), IceLake(), Tiny()};

}  // namespace

const TuningTable& TuningRows() { return kRows; }

}  // namespace dnnl_ops
