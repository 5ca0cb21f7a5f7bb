// Generates the kernels of strip.h. Compiled code spends as many instructions on addresses and
// padding as on arithmetic; here both are settled at generation. The channel count is not, so
// layers share their kernels.
//
// Loops, outermost first: slots, blocks; then, unrolled: channels of a group, runs of taps, inputs.
// Vector registers: a cell for each output, then those of a run of taps, then an input, and for
// some groups the lanes to pick.
#include <cstddef>
#include <cstring>
#include <map>
#include <vector>

#include "base/integer.h"
#include "dnnl_ops/types.h"
#include "kernels/conv/depthwise/strip.h"
#include "kernels/jit/assembler.h"
#include "runtime/lock.h"

namespace dnnl_ops::conv::depthwise {
namespace {

using namespace jit;
using Xbyak::Label;
using Xbyak::Reg64;
using Xbyak::RegExp;
using Xbyak::Xmm;

#define DNNL_OPS_ARG(field) qword[args_ + offsetof(StripArgs, field)]

// Whether a member of a group is picked by a vector of indices.
bool PicksByIndices(const StripShape& shape, Isa isa) {
  return shape.group_size > 4 && shape.group_size < VectorLanes(isa);
}

int64_t CellsFor(const StripShape& shape, Isa isa) {
  return (VectorRegisters(isa) - (PicksByIndices(shape, isa) ? 2 : 1)) / shape.vectors;
}

class Generator : public Assembler {
 public:
  Generator(const StripShape& shape, Isa isa)
      : Assembler(isa),
        shape_(shape),
        height_(static_cast<int>(shape.rows.outputs)),
        width_(static_cast<int>(shape.columns.outputs)),
        outputs_(height_ * width_),
        vectors_(static_cast<int>(shape.vectors)),
        slot_channels_(vectors_ * lanes_),
        element_bytes_(shape.dtype == kFloat32 ? kFloatBytes : 2),
        picks_by_indices_(PicksByIndices(shape, isa)),
        spare_(static_cast<int>(CellsFor(shape, isa)) - outputs_) {
    Label next_slot, next_block, no_blocks;
    Enter();
    L(next_slot);
    // The last slot steps back to end with the channels.
    mov(channel_, next_channel_);
    cmp(channel_, last_channel_);
    cmovg(channel_, last_channel_);
    if (shape_.prefetches != 0) height_ == 1 ? PrefetchNextStrip() : AimAtNextBand();
    shape_.gradient != 0 ? LoadGradients() : StartSums();
    mov(block_, DNNL_OPS_ARG(blocks));
    cmp(block_, DNNL_OPS_ARG(blocks_end));
    je(no_blocks);
    align(16);
    L(next_block);
    AddBlock();
    add(block_, sizeof(StripBlock));
    cmp(block_, DNNL_OPS_ARG(blocks_end));
    jne(next_block);
    L(no_blocks);
    if (shape_.gradient == 0) Finish();
    mov(rax, DNNL_OPS_ARG(slot_floats));
    lea(slot_, ptr[slot_ + rax * kFloatBytes]);
    add(next_channel_, slot_channels_);
    cmp(channel_, last_channel_);
    jl(next_slot);
    RestoreAndReturn();
    EmitConstants();
  }

 private:
  // The taps that are in registers together.
  struct Run {
    int64_t Taps() const { return rows.size() * columns.size(); }
    Range rows;
    Range columns;
  };

  // A cell has a register for each vector of a slot.
  Xmm Cell(int cell, int vector) const { return Vector(cell * vectors_ + vector); }
  Xmm Input() const { return Cell(outputs_ + spare_, 0); }
  Xmm Indices() const { return Vector(Input().getIdx() + 1); }
  int FloatOffset(int vector) const { return vector * Bytes(lanes_); }
  int ElementOffset(int vector) const { return vector * lanes_ * element_bytes_; }
  int SlotBytes() const { return ElementOffset(vectors_); }

  void EmitConstants() {
    align(kLineBytes);
    L(indices_);
    for (int64_t member = 0; picks_by_indices_ && member < shape_.group_size; ++member) {
      for (int lane = 0; lane < lanes_; ++lane)
        dd(static_cast<uint32_t>(lane - lane % shape_.group_size + member));
    }
    L(under_half_);
    for (int lane = 0; shape_.dtype == kBfloat16 && lane < lanes_; ++lane) dd(0x7fff);
  }

  void Enter() {
    SaveRegisters();
    mov(step_, DNNL_OPS_ARG(column_step));
    lea(step3_, ptr[step_ + step_ * 2]);
    lea(step5_, ptr[step_ + step_ * 4]);
    lea(step7_, ptr[step3_ + step_ * 4]);
    mov(slot_, DNNL_OPS_ARG(slots));
    mov(last_channel_, DNNL_OPS_ARG(channels));
    sub(last_channel_, slot_channels_);
    xor_(next_channel_, next_channel_);
  }

  void LoadWidened(const Xmm& to, const RegExp& from) {
    if (shape_.dtype == kFloat32) return vmovups(to, ptr[from]);
    if (shape_.dtype == kFloat16) return vcvtph2ps(to, ptr[from]);
    vpmovzxwd(to, ptr[from]);
    vpslld(to, to, 16);
  }

  // To the nearest, with ties to even. A NaN has its operands' payload, whose low half is zero.
  void StoreRounded(const RegExp& to, const Xmm& value) {
    if (shape_.dtype == kFloat32) return vmovups(ptr[to], value);
    if (shape_.dtype == kFloat16) return vcvtps2ph(ptr[to], value, 0);
    vpslld(Input(), value, 15);
    vpsrld(Input(), Input(), 31);
    vpaddd(value, value, ptr[rip + under_half_]);
    vpaddd(value, value, Input());
    vpsrld(value, value, 16);
    if (wide_) return vpmovdw(ptr[to], value);
    const Xmm low(value.getIdx());
    const Xmm high(Input().getIdx());
    vextracti128(high, Xbyak::Ymm(value.getIdx()), 1);
    vpackusdw(low, low, high);
    vmovups(ptr[to], low);
  }

  // A strip visits its memory in steps that the hardware cannot follow, so each slot fetches its
  // share of the next strip, in memory order.
  void PrefetchNextStrip() {
    const int pixels = width_ * static_cast<int>(shape_.columns.stride);
    imul(rax, next_channel_, pixels * element_bytes_);
    add(rax, DNNL_OPS_ARG(in));
    add(rax, DNNL_OPS_ARG(prefetch));
    for (int row = 0; row < shape_.rows.stride; ++row) {
      if (row > 0) sub(rax, DNNL_OPS_ARG(row_step));
      for (int at = 0; at < pixels * SlotBytes(); at += kLineBytes) prefetcht1(ptr[rax + at]);
    }
  }

  int InputsPerOutput() const {
    return static_cast<int>(shape_.rows.stride * shape_.columns.stride);
  }

  // The next band is one piece of memory. Each slot fetches its share between its own loads.
  void AimAtNextBand() {
    imul(ahead_in_, next_channel_, outputs_ * InputsPerOutput() * element_bytes_);
    add(ahead_in_, DNNL_OPS_ARG(in));
    add(ahead_in_, DNNL_OPS_ARG(prefetch));
    imul(ahead_out_, next_channel_, outputs_ * element_bytes_);
    add(ahead_out_, DNNL_OPS_ARG(out));
    add(ahead_out_, DNNL_OPS_ARG(prefetch_out));
  }

  // Keeps pace with the products.
  void PrefetchNextBand(int64_t products) {
    if (shape_.prefetches == 0 || height_ == 1) return;
    products_ += products;
    const int64_t due = Min(outputs_ * SlotBytes(), products_ * ElementOffset(1) * 5 / 4 /
                                                        (shape_.rows.taps * shape_.columns.taps));
    for (; fetched_ < due; fetched_ += kLineBytes) {
      for (int line = 0; line < InputsPerOutput(); ++line)
        prefetcht1(ptr[ahead_in_ + fetched_ * InputsPerOutput() + line * kLineBytes]);
      prefetcht1(ptr[ahead_out_ + fetched_]);
    }
  }

  // Also fetches the next strip's outputs: where two slots share a line, half of them each.
  template <typename Body>
  void ForEachOutput(const Body& body, bool of_addend = false) {
    const Reg64& out_step = weights_;
    const Reg64& ahead = block_;
    mov(out_step, DNNL_OPS_ARG(out_column_step));
    const bool prefetches = shape_.prefetches != 0 && height_ == 1;
    const bool half_lines = SlotBytes() < kLineBytes;
    if (prefetches) imul(ahead, out_step, width_);
    if (prefetches && half_lines) {
      lea(rax, ptr[ahead + out_step]);
      test(next_channel_, slot_channels_);
      cmovnz(ahead, rax);
    }
    mov(row_, DNNL_OPS_ARG(out));
    if (of_addend) add(row_, DNNL_OPS_ARG(addend_distance));
    lea(row_, ptr[row_ + channel_ * element_bytes_]);
    for (int o = 0; o < outputs_; ++o) {
      if (o > 0 && o % width_ == 0) add(row_, DNNL_OPS_ARG(out_row_step));
      o % width_ == 0 ? mov(rax, row_) : add(rax, out_step);
      for (int v = 0; v < vectors_; ++v) body(o, v, rax + ElementOffset(v));
      if (!prefetches || (half_lines && o % 2 != 0)) continue;
      for (int at = 0; at < SlotBytes(); at += kLineBytes) {
        const Xbyak::Address next = ptr[rax + ahead + at];
        shape_.gradient != 0 || of_addend ? prefetcht1(next) : prefetchw(next);
      }
    }
  }

  void StartSums() {
    Label no_bias;
    for (int v = 0; v < vectors_; ++v) vxorps(Cell(0, v), Cell(0, v), Cell(0, v));
    mov(rax, DNNL_OPS_ARG(bias));
    test(rax, rax);
    jz(no_bias);
    for (int v = 0; v < vectors_; ++v) {
      vmovups(Cell(0, v), ptr[rax + channel_ * kFloatBytes + FloatOffset(v)]);
    }
    L(no_bias);
    for (int i = vectors_; i < outputs_ * vectors_; ++i) vmovaps(Vector(i), Vector(i % vectors_));
  }

  void Finish() {
    Label no_addend, no_bounds, done;
    cmp(DNNL_OPS_ARG(accumulate), 0);
    je(no_addend);
    ForEachOutput(
        [&](int o, int v, const RegExp& at) {
          LoadWidened(Input(), at);
          vaddps(Cell(o, v), Cell(o, v), Input());
        },
        true);
    L(no_addend);
    const auto store_all = [&](const auto& clamp) {
      ForEachOutput([&](int o, int v, const RegExp& at) {
        clamp(Cell(o, v));
        StoreRounded(at, Cell(o, v));
      });
    };
    mov(rax, DNNL_OPS_ARG(bounds));
    test(rax, rax);
    jz(no_bounds);
    StoreClamped(outputs_ * vectors_, store_all);
    jmp(done);
    L(no_bounds);
    store_all([](const Xmm& /*value*/) {});
    L(done);
  }

  void AddToMemory(const RegExp& total, const Xmm& value) {
    vaddps(Input(), value, ptr[total]);
    vmovups(ptr[total], Input());
  }

  // Two sums of them hide each other's latency.
  void LoadGradients() {
    const auto total = [&](int o, int v) { return Cell(outputs_ + o % 2, v); };
    ForEachOutput([&](int o, int v, const RegExp& at) {
      LoadWidened(Cell(o, v), at);
      o < 2 ? vmovaps(total(o, v), Cell(o, v)) : vaddps(total(o, v), total(o, v), Cell(o, v));
    });
    mov(rax, DNNL_OPS_ARG(slot_floats));
    for (int v = 0; v < vectors_; ++v) {
      if (outputs_ > 1) vaddps(total(0, v), total(0, v), total(1, v));
      AddToMemory(slot_ + rax * kFloatBytes + (FloatOffset(v) - FloatOffset(vectors_)),
                  total(0, v));
    }
  }

  // Moves rax along the row as far as needed. Columns must be asked for in rising order.
  RegExp Column(int64_t column) {
    for (; column - base_column_ > 8; base_column_ += 8) lea(rax, ptr[rax + step_ * 8]);
    const RegExp base(rax);
    const RegExp places[] = {
        base,          base + step_,      base + step_ * 2, base + step3_,   base + step_ * 4,
        base + step5_, base + step3_ * 2, base + step7_,    base + step_ * 8};
    return places[column - base_column_];
  }

  void StartRow(int64_t row) {
    base_column_ = 0;
    if (shape_.rows.Inputs() == 1) return mov(rax, row_);
    mov(rax, DNNL_OPS_ARG(row_offsets));
    mov(rax, qword[rax + row * kWordBytes]);
    add(rax, row_);
  }

  // The outputs that read an input, each with its tap, counted within `taps`.
  static std::vector<std::pair<int, int>> Readers(const StripAxis& axis, Range taps,
                                                  int64_t input) {
    std::vector<std::pair<int, int>> readers;
    for (int64_t tap = taps.end - 1; tap >= taps.begin; --tap) {
      const int64_t distance = input - tap;
      if (distance >= 0 && distance % axis.stride == 0 && distance / axis.stride < axis.outputs)
        readers.emplace_back(distance / axis.stride, tap - taps.begin);
    }
    return readers;
  }

  // Gives each lane its group's channel `member`.
  void LoadInput(const RegExp& pixel, int64_t member, int vector) {
    const int64_t size = shape_.group_size;
    const RegExp from = pixel + ElementOffset(vector);
    if (size == 1) return LoadWidened(Input(), from);
    if (picks_by_indices_)
      return vpermps(Xbyak::Zmm(Input().getIdx()), Xbyak::Zmm(Indices().getIdx()), ptr[from]);
    if (size <= 4) {
      // Two bits a lane: all name the member, in the lane's own pair if the groups are pairs.
      const int64_t pick = member * 0b01010101 + (size == 2 ? 0b10100000 : 0);
      return vpermilps(Input(), ptr[from], static_cast<uint8_t>(pick));
    }
    if (vector == 0 || size == lanes_) vbroadcastss(Input(), ptr[from + Bytes(member)]);
  }

  // Calls meet(output, tap, vector, input) for each pair that is not in the padding.
  template <typename Meet>
  void ForEachPair(const Run& run, int64_t member, const Meet& meet) {
    const bool as_it_lies = shape_.group_size == 1 && shape_.dtype == kFloat32;
    const auto run_width = static_cast<int>(run.columns.size());
    for (int64_t row = shape_.rows.first; row < shape_.rows.end; ++row) {
      const auto rows = Readers(shape_.rows, run.rows, row);
      if (rows.empty()) continue;
      StartRow(row);
      for (int64_t column = shape_.columns.first; column < shape_.columns.end; ++column) {
        const auto columns = Readers(shape_.columns, run.columns, column);
        if (columns.empty()) continue;
        const RegExp place = Column(column);
        for (int v = 0; v < vectors_; ++v) {
          const auto meet_all = [&](const Xbyak::Operand& input) {
            for (const auto& [y, row_tap] : rows) {
              for (const auto& [x, tap] : columns)
                meet(y * width_ + x, row_tap * run_width + tap, v, input);
            }
          };
          if (as_it_lies && rows.size() * columns.size() == 1) {
            meet_all(ptr[place + ElementOffset(v)]);
          } else {
            LoadInput(place, member, v);
            meet_all(Input());
          }
          PrefetchNextBand(static_cast<int64_t>(rows.size() * columns.size()));
        }
      }
    }
  }

  RegExp Weight(const Run& run, int index, int64_t member, int vector) const {
    const int64_t tap = (run.rows.begin + index / run.columns.size()) * shape_.rows.tap_step +
                        (run.columns.begin + index % run.columns.size()) * shape_.columns.tap_step;
    return weights_ +
           ((tap * shape_.group_size + member) * FloatOffset(vectors_) + FloatOffset(vector));
  }

  void CorrelateRun(const Run& run, int64_t member) {
    for (int t = 0; t < run.Taps(); ++t) {
      for (int v = 0; v < vectors_; ++v)
        vmovups(Cell(outputs_ + t, v), ptr[Weight(run, t, member, v)]);
    }
    ForEachPair(run, member, [&](int o, int t, int v, const Xbyak::Operand& input) {
      vfmadd231ps(Cell(o, v), Cell(outputs_ + t, v), input);
    });
  }

  void AddRunGradient(const Run& run, int64_t member) {
    // Where there is room, each tap has several sums, which hide each other's latency.
    const auto copies = static_cast<int>(Clamp(spare_ / run.Taps(), 1, 3));
    const auto sum = [&](int t, int copy, int v) { return Cell(outputs_ + t * copies + copy, v); };
    std::vector<int> terms(run.Taps());
    ForEachPair(run, member, [&](int o, int t, int v, const Xbyak::Operand& input) {
      const Xmm to = sum(t, terms[t] % copies, v);
      terms[t] < copies ? vmulps(to, Cell(o, v), input) : vfmadd231ps(to, Cell(o, v), input);
      if (v == vectors_ - 1) ++terms[t];
    });
    for (int t = 0; t < run.Taps(); ++t) {
      for (int v = 0; v < vectors_ && terms[t] > 0; ++v) {
        for (int copy = 1; copy < Min(terms[t], copies); ++copy)
          vaddps(sum(t, 0, v), sum(t, 0, v), sum(t, copy, v));
        AddToMemory(Weight(run, t, member, v), sum(t, 0, v));
      }
    }
  }

  void AddBlock() {
    if (shape_.columns.taps == 0) return;
    mov(weights_, qword[block_ + offsetof(StripBlock, weights)]);
    lea(weights_, ptr[slot_ + weights_ * kFloatBytes]);
    mov(row_, qword[block_ + offsetof(StripBlock, in)]);
    add(row_, DNNL_OPS_ARG(in));
    lea(row_, ptr[row_ + channel_ * element_bytes_]);
    const int64_t across = CeilDiv(shape_.columns.taps, spare_);
    const int64_t down = CeilDiv(shape_.rows.taps, Max(1, spare_ / shape_.columns.taps));
    for (int64_t member = 0; member < shape_.group_size; ++member) {
      if (picks_by_indices_) vmovups(Indices(), ptr[rip + indices_ + Bytes(member * lanes_)]);
      for (int64_t index = 0; index < down * across; ++index) {
        const Run run{EvenPart(shape_.rows.taps, down, index / across),
                      EvenPart(shape_.columns.taps, across, index % across)};
        shape_.gradient != 0 ? AddRunGradient(run, member) : CorrelateRun(run, member);
      }
    }
  }

  const StripShape shape_;
  const int height_;
  const int width_;
  const int outputs_;
  const int vectors_;
  const int slot_channels_;
  const int element_bytes_;
  const bool picks_by_indices_;
  // Cells for a run of taps, at least two.
  const int spare_;
  // The column that rax points at.
  int64_t base_column_ = 0;
  // Those emitted so far, and the bytes of the next band's output that have been fetched meanwhile.
  int64_t products_ = 0;
  int fetched_ = 0;
  Label indices_;
  Label under_half_;

  const Reg64 row_ = rbx;
  const Reg64 block_ = rcx;
  const Reg64 weights_ = rdx;
  const Reg64 slot_ = rsi;
  const Reg64 step_ = r8;
  const Reg64 step3_ = r9;
  const Reg64 step5_ = r10;
  const Reg64 step7_ = r11;
  const Reg64 next_channel_ = r12;
  const Reg64 channel_ = r13;
  const Reg64 last_channel_ = r14;
  const Reg64 ahead_in_ = r15;
  const Reg64 ahead_out_ = rbp;
};

struct ByBytes {
  bool operator()(const StripShape& a, const StripShape& b) const {
    return std::memcmp(&a, &b, sizeof(a)) < 0;
  }
};

}  // namespace

StripSize LargestGeneratedStrip(const StripShape& shape, Isa isa) {
  const StripAxis& rows = shape.rows;
  const StripAxis& columns = shape.columns;
  // These bounds keep the number of kernels, and the size of each, in check.
  constexpr int64_t kMostProducts = 128;
  const auto is_usual = [](const StripAxis& axis) {
    return axis.stride <= 2 && axis.dilation == 1;
  };
  if (columns.taps * shape.group_size > kMostProducts || !is_usual(columns) ||
      columns.tap_step < -2 || (shape.dtype != kFloat32 && shape.group_size > 1)) {
    return {};
  }
  const bool wide = isa == Isa::kAvx512;
  const int64_t taps = rows.taps * columns.taps;
  // Short filters that wait for memory do best where its requests come in short bursts.
  const bool waits =
      wide && shape.prefetches != 0 && shape.vectors == 1 && taps * shape.group_size <= 9;
  // Several rows share their inputs, which would otherwise each come from L2 again.
  if (shape.group_size == 1 && rows.outputs > 1 && rows.taps > 1 && is_usual(rows) &&
      rows.tap_step > -kMostProducts && taps <= (wide ? 64 : 25)) {
    if (waits) return {2, 4 / columns.stride};
    if (wide) return {3, shape.vectors == 2 ? 4 : 7};
    if (shape.vectors == 1 && columns.stride == 1) return {3, 4};
  }
  if (waits) return {1, 4};
  if (shape.vectors == 2) return {1, wide ? 7 : columns.taps <= 3 ? 4 : 5};
  if (wide) return {1, 14};
  if (columns.stride == 2 && columns.taps <= 3) return {1, 6};
  return {1, shape.gradient != 0 || columns.taps <= 3 ? 8 : 10};
}

StripFunction GeneratedStrip(const StripShape& shape, Isa isa) {
  const std::lock_guard lock(LibraryMutex(LockName::kCode));
  static auto& generated = *new std::map<Isa, std::map<StripShape, StripFunction, ByBytes>>();
  StripFunction& function = generated[isa][shape];
  if (function == nullptr) {
    function = reinterpret_cast<StripFunction>(Generator(shape, isa).Publish());
  }
  return function;
}

}  // namespace dnnl_ops::conv::depthwise
