// Generates the kernels of strip.h. Compiled code spends as many instructions on addresses and
// padding as on arithmetic; here both are settled at generation. The channel count is not, so
// layers share their kernels.
//
// Loops, outermost first: slots, rows; then, unrolled: channels of a group, runs of taps, columns.
// Vector registers: a cell for each output, then those of a run of taps, and the last for an input.
#include <cstddef>
#include <cstring>
#include <map>
#include <vector>

#include "base/integer.h"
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

class Generator : public Assembler {
 public:
  Generator(const StripShape& shape, Isa isa)
      : Assembler(isa),
        shape_(shape),
        width_(static_cast<int>(shape.width)),
        vectors_(static_cast<int>(shape.vectors)),
        slot_bytes_(Bytes(shape.vectors * lanes_)),
        spare_(((wide_ ? 32 : 16) - 1) / vectors_ - width_) {
    Label next_slot, next_row, no_rows;
    Enter();
    L(next_slot);
    // The last slot steps back to end with the channels.
    mov(channel_bytes_, next_bytes_);
    cmp(channel_bytes_, last_bytes_);
    cmovg(channel_bytes_, last_bytes_);
    if (shape_.prefetches != 0) PrefetchInputs();
    shape_.gradient != 0 ? LoadGradients() : StartSums();
    mov(row_, DNNL_OPS_ARG(rows));
    cmp(row_, DNNL_OPS_ARG(rows_end));
    je(no_rows);
    mov(in_, DNNL_OPS_ARG(in));
    add(in_, channel_bytes_);
    align(16);
    L(next_row);
    AddRow();
    add(row_, sizeof(StripRow));
    cmp(row_, DNNL_OPS_ARG(rows_end));
    jne(next_row);
    L(no_rows);
    if (shape_.gradient == 0) Finish();
    mov(rax, DNNL_OPS_ARG(slot_floats));
    lea(slot_, ptr[slot_ + rax * kFloatBytes]);
    add(next_bytes_, slot_bytes_);
    cmp(channel_bytes_, last_bytes_);
    jl(next_slot);
    RestoreAndReturn();
  }

 private:
  // A cell has a register for each vector of a slot.
  Xmm Cell(int cell, int vector) const { return Vector(cell * vectors_ + vector); }
  Xmm Input() const { return Cell(width_ + spare_, 0); }
  int VectorOffset(int vector) const { return vector * Bytes(lanes_); }

  void Enter() {
    SaveRegisters();
    LoadBytes(step_, DNNL_OPS_ARG(column_step));
    lea(step3_, ptr[step_ + step_ * 2]);
    lea(step5_, ptr[step_ + step_ * 4]);
    lea(step7_, ptr[step3_ + step_ * 4]);
    mov(slot_, DNNL_OPS_ARG(slots));
    LoadBytes(last_bytes_, DNNL_OPS_ARG(channels));
    sub(last_bytes_, slot_bytes_);
    xor_(next_bytes_, next_bytes_);
  }

  // A strip visits its memory in steps that the hardware cannot follow, so each slot fetches its
  // share of the next strip, in memory order.
  void PrefetchInputs() {
    const int64_t pixels = shape_.width * shape_.stride;
    imul(rax, next_bytes_, static_cast<int>(pixels));
    add(rax, DNNL_OPS_ARG(in));
    for (int row = 0; row < shape_.stride; ++row) {
      mov(weights_, qword[args_ + offsetof(StripArgs, prefetch) + row * sizeof(int64_t)]);
      for (int at = 0; at < pixels * slot_bytes_; at += kLineBytes) {
        prefetcht1(ptr[rax + weights_ * kFloatBytes + at]);
      }
    }
  }

  // Also fetches the next strip's outputs: where two slots share a line, half of them
  // each.
  template <typename Body>
  void ForEachOutput(const Body& body, bool of_addend = false) {
    const Reg64& out_step = weights_;
    const Reg64& ahead = row_;
    LoadBytes(out_step, DNNL_OPS_ARG(out_step));
    imul(ahead, out_step, width_);
    const bool half_lines = slot_bytes_ < kLineBytes;
    if (half_lines) {
      lea(rax, ptr[ahead + out_step]);
      test(next_bytes_, slot_bytes_);
      cmovnz(ahead, rax);
    }
    mov(rax, DNNL_OPS_ARG(out));
    if (of_addend) add(rax, DNNL_OPS_ARG(addend_distance));
    add(rax, channel_bytes_);
    for (int o = 0; o < width_; ++o) {
      if (o > 0) add(rax, out_step);
      for (int v = 0; v < vectors_; ++v) body(o, v, rax + VectorOffset(v));
      if (shape_.prefetches == 0 || (half_lines && o % 2 != 0)) continue;
      for (int at = 0; at < slot_bytes_; at += kLineBytes) {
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
      vmovups(Cell(0, v), ptr[rax + channel_bytes_ + VectorOffset(v)]);
    }
    L(no_bias);
    for (int i = vectors_; i < width_ * vectors_; ++i) vmovaps(Vector(i), Vector(i % vectors_));
  }

  void Finish() {
    Label no_addend, no_bounds, done;
    cmp(DNNL_OPS_ARG(accumulate), 0);
    je(no_addend);
    ForEachOutput([&](int o, int v, const RegExp& at) { vaddps(Cell(o, v), Cell(o, v), ptr[at]); },
                  true);
    L(no_addend);
    const auto store_all = [&](const auto& clamp) {
      ForEachOutput([&](int o, int v, const RegExp& at) {
        clamp(Cell(o, v));
        vmovups(ptr[at], Cell(o, v));
      });
    };
    mov(rax, DNNL_OPS_ARG(bounds));
    test(rax, rax);
    jz(no_bounds);
    StoreClamped(width_ * vectors_, store_all);
    jmp(done);
    L(no_bounds);
    store_all([](const Xmm& /*value*/) {});
    L(done);
  }

  void AddToMemory(const RegExp& total, const Xmm& value) {
    vaddps(Input(), value, ptr[total]);
    vmovups(ptr[total], Input());
  }

  void LoadGradients() {
    ForEachOutput([&](int o, int v, const RegExp& at) {
      const Xmm total = Cell(width_, v);
      vmovups(Cell(o, v), ptr[at]);
      o == 0 ? vmovaps(total, Cell(o, v)) : vaddps(total, total, Cell(o, v));
    });
    mov(rax, DNNL_OPS_ARG(slot_floats));
    for (int v = 0; v < vectors_; ++v) {
      AddToMemory(slot_ + rax * kFloatBytes + (VectorOffset(v) - slot_bytes_), Cell(width_, v));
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

  // Calls meet(output, tap, vector, input) for each pair that is not in the padding.
  template <typename Meet>
  void ForEachPair(Range taps, int64_t member, const Meet& meet) {
    mov(rax, qword[row_ + offsetof(StripRow, in)]);
    lea(rax, ptr[in_ + rax * kFloatBytes]);
    base_column_ = 0;
    for (int64_t column = shape_.first_column; column < shape_.end_column; ++column) {
      std::vector<std::pair<int, int>> pairs;
      for (int64_t tap = taps.end - 1; tap >= taps.begin; --tap) {
        const int64_t distance = column - tap;
        if (distance < 0 || distance % shape_.stride != 0 || distance / shape_.stride >= width_) {
          continue;
        }
        pairs.emplace_back(distance / shape_.stride, tap - taps.begin);
      }
      if (pairs.empty()) continue;
      // Two bits a lane: all name the member, in the lane's own pair if the groups are pairs.
      const int64_t pick = member * 0b01010101 + (shape_.group_size == 2 ? 0b10100000 : 0);
      const RegExp place = Column(column);
      for (int v = 0; v < vectors_; ++v) {
        const Xbyak::Address input = ptr[place + VectorOffset(v)];
        if (shape_.group_size == 1 && pairs.size() == 1) {
          meet(pairs[0].first, pairs[0].second, v, input);
          continue;
        }
        shape_.group_size == 1 ? vmovups(Input(), input)
                               : vpermilps(Input(), input, static_cast<uint8_t>(pick));
        for (const auto& [o, tap] : pairs) meet(o, tap, v, Input());
      }
    }
  }

  RegExp Weight(int64_t tap, int64_t member, int vector) const {
    return weights_ + ((tap * shape_.tap_step * shape_.group_size + member) * slot_bytes_ +
                       VectorOffset(vector));
  }

  void CorrelateRun(Range taps, int64_t member) {
    for (int t = 0; t < taps.size(); ++t) {
      for (int v = 0; v < vectors_; ++v) {
        vmovups(Cell(width_ + t, v), ptr[Weight(taps.begin + t, member, v)]);
      }
    }
    ForEachPair(taps, member, [&](int o, int t, int v, const Xbyak::Operand& input) {
      vfmadd231ps(Cell(o, v), Cell(width_ + t, v), input);
    });
  }

  void AddRunGradient(Range taps, int64_t member) {
    // Where there is room, each tap has two sums, which hide each other's latency.
    const int copies = 2 * taps.size() <= spare_ ? 2 : 1;
    const auto sum = [&](int t, int copy, int v) { return Cell(width_ + t * copies + copy, v); };
    std::vector<int> terms(taps.size());
    ForEachPair(taps, member, [&](int o, int t, int v, const Xbyak::Operand& input) {
      const Xmm to = sum(t, terms[t] % copies, v);
      terms[t] < copies ? vmulps(to, Cell(o, v), input) : vfmadd231ps(to, Cell(o, v), input);
      if (v == vectors_ - 1) ++terms[t];
    });
    for (int t = 0; t < taps.size(); ++t) {
      for (int v = 0; v < vectors_ && terms[t] > 0; ++v) {
        if (Min(terms[t], copies) == 2) vaddps(sum(t, 0, v), sum(t, 0, v), sum(t, 1, v));
        AddToMemory(Weight(taps.begin + t, member, v), sum(t, 0, v));
      }
    }
  }

  void AddRow() {
    mov(weights_, qword[row_ + offsetof(StripRow, weights)]);
    lea(weights_, ptr[slot_ + weights_ * kFloatBytes]);
    const int64_t runs = CeilDiv(shape_.taps, spare_);
    for (int64_t member = 0; member < shape_.group_size; ++member) {
      for (int64_t run = 0; run < runs; ++run) {
        const Range taps = EvenPart(shape_.taps, runs, run);
        shape_.gradient != 0 ? AddRunGradient(taps, member) : CorrelateRun(taps, member);
      }
    }
  }

  const StripShape shape_;
  const int width_;
  const int vectors_;
  const int slot_bytes_;
  // Cells for a run of taps.
  const int spare_;
  // The column that rax points at.
  int64_t base_column_ = 0;

  const Reg64 in_ = rbx;
  const Reg64 row_ = rcx;
  const Reg64 weights_ = rdx;
  const Reg64 slot_ = rsi;
  const Reg64 step_ = r8;
  const Reg64 step3_ = r9;
  const Reg64 step5_ = r10;
  const Reg64 step7_ = r11;
  const Reg64 next_bytes_ = r12;
  const Reg64 channel_bytes_ = r13;
  const Reg64 last_bytes_ = r14;
};

struct ByBytes {
  bool operator()(const StripShape& a, const StripShape& b) const {
    return std::memcmp(&a, &b, sizeof(a)) < 0;
  }
};

}  // namespace

int64_t MostGeneratedWidth(const StripShape& shape, Isa isa) {
  // These bounds keep the number of kernels, and the size of each, in check.
  if (shape.taps > 32 || shape.stride > 2 || shape.dilation != 1 || shape.tap_step < -2) return 0;
  if (shape.vectors == 2) return isa == Isa::kAvx512 ? 7 : shape.taps <= 3 ? 4 : 5;
  // Short filters wait for memory, and do best where its requests come in short bursts.
  if (shape.stride == 2 && shape.taps <= 3) return 6;
  if (isa == Isa::kAvx512) return 14;
  return shape.gradient != 0 || shape.taps <= 3 ? 8 : 10;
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
