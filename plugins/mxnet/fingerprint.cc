// Blocks are hashed by NH (Black and others, 1999): the sum of (a + key) * (b + key) over pairs of
// words, in 128 bits. That is one multiplication for 16 bytes.
#include "fingerprint.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "dnnl_ops/settings.h"

namespace dnnl_ops::plugin {
namespace {

constexpr size_t kLineBytes = 64;
constexpr size_t kLineWords = kLineBytes / sizeof(uint64_t);
constexpr size_t kBlockBytes = 4096;
// What a thread takes at a time.
constexpr size_t kPieceBytes = size_t{256} << 10;

__extension__ using Wide = unsigned __int128;
using BlockKey = std::array<uint64_t, kBlockBytes / sizeof(uint64_t)>;

BlockKey DrawKey() {
  std::random_device device;
  std::seed_seq seed{device(), device(), device(), device()};
  BlockKey key;
  std::generate(key.begin(), key.end(), std::mt19937_64(seed));
  return key;
}

Wide HashLine(const char* line, const uint64_t* key) {
  const auto word = [&](size_t index) {
    uint64_t value;
    std::memcpy(&value, line + index * sizeof(value), sizeof(value));
    return Wide{value + key[index]};
  };
  return word(0) * word(1) + word(2) * word(3) + word(4) * word(5) + word(6) * word(7);
}

Wide HashBlock(const char* block, size_t size, const uint64_t* key) {
  Wide sum = 0;
  for (; size >= kLineBytes; size -= kLineBytes, block += kLineBytes, key += kLineWords) {
    // The hardware's own prefetching stops at each page.
    __builtin_prefetch(block + kBlockBytes);
    sum += HashLine(block, key);
  }
  if (size == 0) return sum;
  char last[kLineBytes] = {};
  std::memcpy(last, block, size);
  return sum + HashLine(last, key);
}

uint64_t HashPiece(const Bytes& piece, const BlockKey& key) {
  uint64_t hash = piece.size;
  for (size_t at = 0; at < piece.size; at += kBlockBytes) {
    const Wide sum = HashBlock(static_cast<const char*>(piece.data) + at,
                               std::min(kBlockBytes, piece.size - at), key.data());
    hash = Combine(Combine(hash, static_cast<uint64_t>(sum)), static_cast<uint64_t>(sum >> 64));
  }
  return hash;
}

}  // namespace

// SplitMix64's last step, which loses nothing of either argument while the other stays.
uint64_t Combine(uint64_t fingerprint, uint64_t number) {
  uint64_t bits = (fingerprint ^ number) + 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

uint64_t Fingerprint(const std::vector<Bytes>& parts) {
  static const BlockKey key = DrawKey();
  std::vector<Bytes> pieces;
  size_t total = 0;
  for (const auto& [data, size] : parts) {
    total += size;
    for (size_t at = 0; at < size; at += kPieceBytes)
      pieces.push_back({static_cast<const char*>(data) + at, std::min(kPieceBytes, size - at)});
  }
  std::vector<uint64_t> hashes(pieces.size());
  const auto hash = [&](size_t index) { hashes[index] = HashPiece(pieces[index], key); };
  if (total < 2 * kPieceBytes) {
    for (size_t i = 0; i < pieces.size(); ++i) hash(i);
  } else {
#pragma omp parallel for schedule(dynamic, 4) num_threads(GetNumThreads())
    for (size_t i = 0; i < pieces.size(); ++i) hash(i);
  }
  uint64_t fingerprint = total;
  for (const uint64_t part : hashes) fingerprint = Combine(fingerprint, part);
  return fingerprint;
}

}  // namespace dnnl_ops::plugin
