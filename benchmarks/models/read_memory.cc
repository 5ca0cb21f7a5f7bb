// Usage: read_memory BYTES THREADS
// Prints the milliseconds in which the threads read that much memory, in the fastest of several
// ways. bench.py compiles it for the host's own instructions.
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

using Vec = uint64_t __attribute__((vector_size(32)));
constexpr int64_t kVecsInLine = 2;
constexpr int kPasses = 15;
// Each byte of the memory is 1.
constexpr uint64_t kWord = 0x0101010101010101;

// A core fetches faster from several places at once, so each thread follows kStreams of them.
template <int kStreams>
double MedianMilliseconds(const Vec* memory, int64_t count, int threads) {
  const int64_t length = count / threads / kStreams / kVecsInLine * kVecsInLine;
  std::vector<double> times;
  for (int pass = 0; pass < kPasses; ++pass) {
    const auto start = std::chrono::steady_clock::now();
    uint64_t total = 0;
#pragma omp parallel for num_threads(threads) schedule(static) reduction(+ : total)
    for (int64_t thread = 0; thread < threads; ++thread) {
      const Vec* own = memory + thread * kStreams * length;
      Vec sum{};
      for (int64_t at = 0; at < length; at += kVecsInLine) {
#pragma GCC unroll 8
        for (int stream = 0; stream < kStreams; ++stream)
          sum += own[stream * length + at] + own[stream * length + at + 1];
      }
      total += sum[0] + sum[1] + sum[2] + sum[3];
    }
    const auto elapsed = std::chrono::steady_clock::now() - start;
    // This also keeps the compiler from leaving out the loops.
    if (total != kWord * 4 * length * kStreams * threads) std::abort();
    times.push_back(std::chrono::duration<double, std::milli>(elapsed).count());
  }
  std::sort(times.begin(), times.end());
  return times[kPasses / 2];
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 1;
  const size_t bytes = std::stoull(argv[1]);
  const int threads = std::stoi(argv[2]);
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return 1;
  madvise(pages, bytes, MADV_HUGEPAGE);
  std::memset(pages, 1, bytes);
  const auto* memory = static_cast<const Vec*>(pages);
  const auto count = static_cast<int64_t>(bytes / sizeof(Vec));
  std::printf("%f\n", std::min({MedianMilliseconds<1>(memory, count, threads),
                                MedianMilliseconds<2>(memory, count, threads),
                                MedianMilliseconds<4>(memory, count, threads),
                                MedianMilliseconds<8>(memory, count, threads)}));
}
