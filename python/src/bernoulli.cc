// Bernoulli draws from a Mersenne Twister (MT19937), a block of its words at a time. PyTorch makes
// the same draws one by one, which takes a fifth of a transformer's training step.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "common.h"

namespace dnnl_ops::python {
namespace {

constexpr size_t kWords = 624;
constexpr size_t kLag = 397;

uint32_t Successor(uint32_t word, uint32_t next, uint32_t lagged) {
  const uint32_t joined = (word & 0x80000000) | (next & 0x7fffffff);
  return lagged ^ (joined >> 1) ^ ((0 - (next & 1)) & 0x9908b0df);
}

void Advance(uint32_t* state) {
  for (size_t i = 0; i < kWords - kLag; ++i)
    state[i] = Successor(state[i], state[i + 1], state[i + kLag]);
  for (size_t i = kWords - kLag; i < kWords - 1; ++i)
    state[i] = Successor(state[i], state[i + 1], state[i + kLag - kWords]);
  state[kWords - 1] = Successor(state[kWords - 1], state[0], state[kLag - 1]);
}

uint32_t Temper(uint32_t word) {
  word ^= word >> 11;
  word ^= (word << 7) & 0x9d2c5680;
  word ^= (word << 15) & 0xefc60000;
  return word ^ (word >> 18);
}

// A draw is the low 53 bits of two words, the first being the higher, and gives 1 below `limit`.
bool IsBelow(uint32_t first, uint32_t second, uint64_t limit) {
  return (uint64_t{Temper(first) & 0x1fffff} << 32 | Temper(second)) < limit;
}

// The first word decides all but one draw in two million.
void Compare(const uint32_t* words, size_t count, uint64_t limit, uint8_t* __restrict results) {
  const auto high_limit = static_cast<int32_t>(limit >> 32);
  int32_t ties = 0;
  for (size_t i = 0; i < count; ++i) {
    const auto high = static_cast<int32_t>(Temper(words[2 * i]) & 0x1fffff);
    results[i] = high < high_limit ? 1 : 0;
    ties += high == high_limit ? 1 : 0;
  }
  for (size_t i = 0; ties > 0 && i < count; ++i)
    results[i] = IsBelow(words[2 * i], words[2 * i + 1], limit) ? 1 : 0;
}

template <typename T, nb::ssize_t kSize>
using Vector = nb::ndarray<T, nb::shape<kSize>, nb::c_contig, nb::device::cpu>;

// `used` words of the state are spent. Returns how many are afterwards.
size_t DrawBernoulli(const Vector<uint32_t, kWords>& words, size_t used, double probability,
                     const Vector<uint8_t, -1>& results) {
  if (used > kWords || !(probability >= 0 && probability <= 1))
    throw nb::value_error("the position or the probability is out of range");
  const auto limit = static_cast<uint64_t>(std::ceil(std::ldexp(probability, 53)));
  uint32_t* const state = words.data();
  const auto take = [&] {
    if (used == kWords) {
      Advance(state);
      used = 0;
    }
    return state[used++];
  };
  const WithoutGil released;
  for (size_t done = 0; done < results.size();) {
    // This draw may start a new block, or straddle two.
    const uint32_t first = take();
    results.data()[done++] = IsBelow(first, take(), limit) ? 1 : 0;
    const size_t count = std::min(results.size() - done, (kWords - used) / 2);
    Compare(state + used, count, limit, results.data() + done);
    used += 2 * count;
    done += count;
  }
  return used;
}

}  // namespace

void BindBernoulli(nb::module_& module) {
  module.def("draw_bernoulli", DrawBernoulli, nb::arg("words").noconvert(), nb::arg("used"),
             nb::arg("probability"), nb::arg("results").noconvert(),
             nb::sig("def draw_bernoulli(words, used, probability, results) -> int"));
}

}  // namespace dnnl_ops::python
