#include "kernels/matmul/blocks/pack.h"

#include <cstring>

#include "runtime/memory.h"
#include "runtime/parallel.h"
#include "runtime/target.h"

namespace dnnl_ops::blocks {
namespace {

// A pack starts with the type of its scales, which follows from their values.
constexpr int64_t kPrefixBytes = kCacheLineBytes;

template <typename T>
T ElementAt(const void* array, int64_t index) {
  T element;
  std::memcpy(&element, static_cast<const char*>(array) + index * sizeof(T), sizeof(T));
  return element;
}

template <typename T>
void SetElement(void* array, int64_t index, T element) {
  std::memcpy(static_cast<char*>(array) + index * sizeof(T), &element, sizeof(T));
}

// A model that was trained in bfloat16 and quantised symmetrically has bfloat16 scales, whatever
// the type that its file gives them. They make a pack of 4 bits a tenth smaller.
Scales NarrowestScales(const Unpacked& from, int64_t count) {
  if (from.has_float16_scales) return Scales::kFloat16;
  for (int64_t i = 0; i < count; ++i) {
    if ((ElementAt<uint32_t>(from.scales, i) & 0xffff) != 0) return Scales::kFloat32;
  }
  return Scales::kBfloat16;
}

// Exchanges the bits under `mask` with those `distance` above them.
uint32_t Exchange(uint32_t word, uint32_t mask, int distance) {
  const uint32_t difference = (word ^ word >> distance) & mask;
  return word ^ difference ^ difference << distance;
}

// The packed word at `index` of a block that has so many bytes. Codes past its end are 0.
uint32_t WordOf(const uint8_t* block, int64_t bytes, int bits, int64_t index) {
  const int64_t width = bits == 2 ? 2 : 4;
  uint32_t word = 0;
  if (width == 4 && 4 * index + 4 <= bytes) {
    word = ElementAt<uint32_t>(block, index);
  } else {
    for (int64_t i = 0; i < Min(width, bytes - index * width); ++i)
      word |= uint32_t{block[index * width + i]} << 8 * i;
  }
  if (bits == 8) return word;
  if (bits == 2) {
    word = (word | word << 8) & 0x00ff00ff;
    word = (word | word << 4) & 0x0f0f0f0f;
    word = (word | word << 2) & 0x33333333;
  }
  return Exchange(Exchange(word, 0x0000ff00, 8), 0x00f000f0, 4);
}

struct Packer {
  void WriteHeader(int64_t column, int64_t block, int64_t lane, uint8_t* header) const {
    const int64_t index = column * layout.blocks + block;
    if (scales == Scales::kFloat32) {
      SetElement(header, lane, ElementAt<uint32_t>(from.scales, index));
    } else if (scales == Scales::kFloat16) {
      SetElement(header, lane, ElementAt<uint16_t>(from.scales, index));
    } else {
      SetElement(header, lane,
                 static_cast<uint16_t>(ElementAt<uint32_t>(from.scales, index) >> 16));
    }
    uint8_t* zeros = header + layout.ScaleBytes(scales);
    if (layout.zeros == Zeros::kFloats) {
      SetElement(zeros, lane, ElementAt<float>(from.zeros, index));
    } else if (layout.zeros == Zeros::kBytes) {
      const int bits = encoding.bits;
      const int64_t bit = column * RoundUp(layout.blocks * bits, 8) + block * bits;
      zeros[lane] = ElementAt<uint8_t>(from.zeros, bit / 8) >> bit % 8 & ((1 << bits) - 1);
    }
  }

  void WritePanel(Range columns, uint8_t* to) const {
    const int64_t block_bytes = CeilDiv(encoding.block_size * encoding.bits, 8);
    const int64_t width = layout.panel_width;
    if (columns.size() < width) std::memset(to, 0, layout.PanelBytes(scales));
    for (int64_t block = 0; block < layout.blocks; ++block) {
      const int64_t runs = Min(layout.runs_per_block, layout.runs - block * layout.runs_per_block);
      const int64_t words = runs * layout.run_depth * layout.bits / 32;
      uint8_t* codes = to + layout.HeaderBytes(scales);
      for (int64_t lane = 0; lane < columns.size(); ++lane) {
        const int64_t column = columns.begin + lane;
        WriteHeader(column, block, lane, to);
        const uint8_t* source = from.codes + (column * layout.blocks + block) * block_bytes;
        for (int64_t word = 0; word < words; ++word)
          SetElement(codes, word * width + lane, WordOf(source, block_bytes, encoding.bits, word));
      }
      to = codes + runs * layout.run_bytes;
    }
  }

  Encoding encoding;
  PackLayout layout;
  Unpacked from;
  Scales scales;
};

}  // namespace

PackLayout LayoutFor(const Encoding& encoding, Isa isa) {
  PackLayout layout{};
  layout.panel_width = int64_t{kPanelVectors} * VectorLanes(isa);
  layout.blocks = CeilDiv(encoding.depth, encoding.block_size);
  const int64_t block = RoundUp(Clamp(encoding.depth, 1, encoding.block_size), kShortRun);
  layout.run_depth = block % kLongRun == 0 || layout.blocks == 1 ? kLongRun : kShortRun;
  layout.runs_per_block = CeilDiv(block, layout.run_depth);
  layout.runs = encoding.depth / encoding.block_size * layout.runs_per_block +
                CeilDiv(encoding.depth % encoding.block_size, layout.run_depth);
  layout.bits = encoding.bits == 8 ? 8 : 4;
  layout.run_bytes = layout.panel_width * layout.run_depth * layout.bits / 8;
  layout.zeros = encoding.zeros;
  layout.middle = static_cast<float>(1 << (encoding.bits - 1));
  return layout;
}

int64_t PackBytes(const PackLayout& layout, int64_t columns) {
  return kPrefixBytes + CeilDiv(columns, layout.panel_width) * layout.PanelBytes(Scales::kFloat32);
}

void Pack(const Encoding& encoding, const PackLayout& layout, int64_t columns, const Unpacked& from,
          void* pack) {
  const Packer packer{encoding, layout, from, NarrowestScales(from, columns * layout.blocks)};
  SetElement(pack, 0, packer.scales);
  const PackedPanels panels(layout, columns, pack);
  const int64_t width = layout.panel_width;
  ParallelForEach(CeilDiv(columns, width), PackBytes(layout, columns), [&](int64_t panel) {
    packer.WritePanel({panel * width, Min(columns, (panel + 1) * width)},
                      static_cast<uint8_t*>(pack) + panels.Offset(panel));
  });
}

PackedPanels::PackedPanels(const PackLayout& layout, int64_t columns, const void* pack)
    : pack_(static_cast<const uint8_t*>(pack)),
      scales_(ElementAt<Scales>(pack, 0)),
      count_(CeilDiv(columns, layout.panel_width)),
      panel_bytes_(layout.PanelBytes(scales_)) {}

int64_t PackedPanels::Offset(int64_t panel) const {
  const int64_t stream = EvenPart(count_, kStreams, panel % kStreams).begin;
  return kPrefixBytes + (stream + panel / kStreams) * panel_bytes_;
}

}  // namespace dnnl_ops::blocks
