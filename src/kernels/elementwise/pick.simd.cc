#include "kernels/elementwise/loop.h"

namespace dnnl_ops {
namespace simd {
namespace {

// The kernels take elements of any type as unsigned integers.
template <typename T>
struct BitsOf {
  // GCC drops the attributes from an alias of a dependent type.
  // NOLINTBEGIN(modernize-use-using)
  typedef T Element __attribute__((may_alias));
  typedef T Vector __attribute__((vector_size(sizeof(Vec))));
  // NOLINTEND(modernize-use-using)
};

template <typename T>
void Copy(const MapBlock& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    __builtin_memmove(OutputRow<T>(block, row), InputRow<T>(block, 0, row),
                      block.columns * sizeof(T));
  }
}

template <typename T>
void Select(const MapBlock& block) {
  using Element = typename BitsOf<T>::Element;
  const int64_t columns = block.columns;
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto* condition = InputRow<uint8_t>(block, 0, row);
    const Element* then = InputRow<T>(block, 1, row);
    const Element* otherwise = InputRow<T>(block, 2, row);
    Element* output = OutputRow<T>(block, row);
#pragma omp simd
    for (int64_t at = 0; at < columns; ++at) {
      const T first = then[at], second = otherwise[at];
      output[at] = condition[at] != 0 ? first : second;
    }
  }
}

// A value's last store runs on into the place of the next.
template <typename T>
void Spread(const void* src, int64_t count, int64_t repeats, void* dst) {
  using Vector = typename BitsOf<T>::Vector;
  static_assert(sizeof(Vector) <= PickKernels::kSlackBytes);
  const typename BitsOf<T>::Element* values = static_cast<const T*>(src);
  T* run = static_cast<T*>(dst);
  for (int64_t i = 0; i < count; ++i, run += repeats) {
    const Vector vector = Vector{} + values[i];
    for (int64_t at = 0; at < repeats; at += sizeof(Vector) / sizeof(T)) {
      __builtin_memcpy(run + at, &vector, sizeof(vector));
    }
  }
}

template <typename... Types>
constexpr PickKernels kKernels = {{&Copy<Types>...}, {&Select<Types>...}, {&Spread<Types>...}};

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(PickKernels, simd::kKernels<uint8_t, uint16_t, uint32_t, uint64_t>)

}  // namespace dnnl_ops
