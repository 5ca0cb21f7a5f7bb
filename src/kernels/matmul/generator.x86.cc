// Generates the microkernels of tile.h for AVX2 and AVX-512.
//
// Loops, outermost first: repeats, taps, depth (unrolled by kUnroll, then singly).
// Vector registers: rows * vectors sums, then a row of B, then one broadcast element of A.
// General registers: one for each row of A, and the seven named below. What changes only from tile
// to tile lives on the stack.
#include <cstddef>

#include "base/element_type.h"
#include "base/integer.h"
#include "dnnl_ops/types.h"
#include "kernels/jit/assembler.h"
#include "kernels/matmul/tile.h"
#include "runtime/target.h"

namespace dnnl_ops::brgemm {
namespace {

using namespace jit;
using Xbyak::Address;
using Xbyak::Label;
using Xbyak::Reg64;
using Xbyak::RegExp;

#define DNNL_OPS_ARG(field) qword[args_ + offsetof(TileArgs, field)]

class Generator : public Assembler {
 public:
  Generator(Target target, Addressing addressing, int columns, int b_dtype)
      : Assembler(target.isa),
        prefetches_(!target.tuning->stalls_on_prefetch),
        absorbs_stores_(target.tuning->absorbs_stores),
        listed_(addressing == Addressing::kTable),
        gathered_(addressing == Addressing::kGathered),
        column_major_(addressing == Addressing::kColumnMajor),
        b_dtype_(b_dtype),
        vectors_(static_cast<int>(CeilDiv(columns, lanes_))),
        tail_(columns % lanes_),
        pairs_rows_(wide_ && vectors_ > 1 && tail_ != 0 && tail_ <= 8 && !IsHalf(b_dtype) &&
                    target.FmasPerCycle() == 2 && !target.tuning->widens_on_fma_units) {
    L(tail_mask_);
    for (int lane = 0; lane < lanes_; ++lane) dd(lane < tail_ ? ~0U : 0U);
    L(no_bounds_);
    for (const uint32_t infinity : {0xff800000U, 0x7f800000U}) dd(infinity);
  }

  // Returns where the kernel starts.
  size_t EmitKernel(int rows) {
    rows_ = rows;
    align(kLineBytes);
    const size_t start = getSize();
    Enter();
    Label next_tile;
    L(next_tile);
    StartSums();
    PrefetchC();
    listed_ ? AddListedTaps() : gathered_ ? AddGatheredRows() : AddStridedRows();
    Finish();
    Advance();
    dec(Slot(kRepeats));
    jnz(next_tile);
    Leave();
    return start;
  }

 private:
  enum class Fetch { kNothing, kStream, kStreamAndRows };
  enum SlotName { kA, kB, kC, kBias, kRepeats, kTile, kTapsLeft, kSlotCount };

  Address Slot(SlotName name) const { return qword[rsp + name * kWordBytes]; }

  int VectorBytes() const { return lanes_ * kFloatBytes; }
  int RowBytes() const { return vectors_ * VectorBytes(); }
  int BytesOfB(int elements) const { return elements * (IsHalf(b_dtype_) ? 2 : kFloatBytes); }
  bool IsPartial(int vector) const { return tail_ != 0 && vector == vectors_ - 1; }

  Xbyak::Xmm Sum(int row, int vector) const { return Vector(row * vectors_ + vector); }
  Xbyak::Xmm RowOfB(int vector) const { return Vector(rows_ * vectors_ + vector); }
  Xbyak::Xmm ElementOfA() const { return Vector((rows_ + 1) * vectors_); }
  // Where a 512-bit instruction is split in two, a short tail costs half as much in 256 bits.
  Xbyak::Xmm Fitted(const Xbyak::Xmm& whole, int vector) const {
    return IsPartial(vector) && tail_ <= 8 ? Xbyak::Xmm(Xbyak::Ymm(whole.getIdx())) : whole;
  }
  static Xbyak::Zmm Whole(const Xbyak::Xmm& part) { return Xbyak::Zmm(part.getIdx()); }
  static Reg64 RowOfA(int row) { return Reg64(Xbyak::Operand::R8 + row); }

  static Reg64 AheadOfA() { return RowOfA(kMostRows - 1); }

  void Copy(SlotName slot, const Address& from) {
    mov(rax, from);
    mov(Slot(slot), rax);
  }

  bool HasHalves() const { return b_dtype_ == kBfloat16Pairs && !listed_; }

  // From elements of A or C to bytes.
  void LoadBytesOf(const Reg64& to, const Address& elements, const Address& element_bytes) {
    if (!HasHalves()) return LoadBytes(to, elements);
    mov(to, elements);
    imul(to, element_bytes);
    test(to, to);
  }

  void Enter() {
    SaveRegisters();
    sub(rsp, kSlotCount * kWordBytes);
    Copy(kA, DNNL_OPS_ARG(a));
    Copy(kB, DNNL_OPS_ARG(b));
    Copy(kC, DNNL_OPS_ARG(c));
    Copy(kBias, DNNL_OPS_ARG(bias));
    Copy(kRepeats, DNNL_OPS_ARG(repeats));
    if (listed_ || gathered_) {
      mov(table_, DNNL_OPS_ARG(table));
      mov(Slot(kTile), table_);
    } else {
      LoadBytesOf(a_stride_bytes_, DNNL_OPS_ARG(a_stride), DNNL_OPS_ARG(a_bytes));
    }
    imul(b_stride_bytes_, DNNL_OPS_ARG(b_stride), BytesOfB(1));
    mov(prefetch_, DNNL_OPS_ARG(prefetch));
    if (wide_ && tail_ != 0) {
      mov(eax, (1 << tail_) - 1);
      kmovw(k1, eax);
    }
    if (pairs_rows_) {
      mov(eax, 0xff00);
      kmovw(k2, eax);
    }
  }

  void Leave() {
    add(rsp, kSlotCount * kWordBytes);
    RestoreAndReturn();
  }

  // Uses the registers of the depth loop, so it runs only outside it.
  template <typename Body>
  void ForEachRowOfC(const Body& body, bool of_addend = false) {
    mov(rax, Slot(kC));
    if (of_addend) add(rax, DNNL_OPS_ARG(addend_distance));
    listed_ ? mov(rcx, Slot(kTile))
            : LoadBytesOf(rcx, DNNL_OPS_ARG(c_stride), DNNL_OPS_ARG(c_bytes));
    for (int row = 0; row < rows_; ++row) {
      if (listed_) {
        mov(rbx, qword[rcx + row * kWordBytes]);
        body(row, rax + rbx * kFloatBytes);
      } else {
        if (row > 0) add(rax, rcx);
        body(row, RegExp(rax));
      }
    }
  }

  template <typename Body>
  void ForEachRowOfAddend(const Body& body) {
    ForEachRowOfC(body, true);
  }

  void PrefetchC() {
    Label no_other;
    if (absorbs_stores_) {
      cmp(DNNL_OPS_ARG(accumulate), 0);
    } else {
      ForEachRowOfC([&](int /*row*/, const RegExp& c) {
        for (int at = 0; at < RowBytes(); at += kLineBytes) prefetchw(ptr[c + at]);
      });
      cmp(DNNL_OPS_ARG(addend_distance), 0);
    }
    je(no_other);
    ForEachRowOfAddend([&](int /*row*/, const RegExp& addend) {
      for (int at = 0; at < RowBytes(); at += kLineBytes) prefetcht0(ptr[addend + at]);
    });
    L(no_other);
  }

  void AddStridedRows() {
    mov(RowOfA(0), Slot(kA));
    for (int row = 1; row < rows_ && !column_major_; ++row) {
      lea(RowOfA(row), ptr[RowOfA(row - 1) + a_stride_bytes_]);
    }
    mov(b_, Slot(kB));
    AddProducts();
  }

  // Adds an entry of the table to the base in rax.
  void Locate(const Reg64& pointer, int entry) {
    mov(pointer, qword[table_ + entry * kWordBytes]);
    lea(pointer, ptr[rax + pointer * kFloatBytes]);
  }

  void AddGatheredRows() {
    mov(table_, Slot(kTile));
    mov(rax, Slot(kA));
    for (int row = 0; row < rows_; ++row) Locate(RowOfA(row), row);
    add(Slot(kTile), rows_ * kWordBytes);
    mov(table_, DNNL_OPS_ARG(depth_offsets));
    mov(b_, Slot(kB));
    AddProducts();
  }

  void AddListedTaps() {
    const int entry_bytes = (rows_ + 1) * kWordBytes;
    Label next_tap, done;
    Copy(kTapsLeft, qword[table_ + rows_ * kWordBytes]);
    add(table_, entry_bytes);
    test(rax, rax);
    jz(done);
    L(next_tap);
    mov(rax, Slot(kB));
    Locate(b_, 0);
    mov(rax, Slot(kA));
    for (int row = 0; row < rows_; ++row) Locate(RowOfA(row), 1 + row);
    add(table_, entry_bytes);
    AddProducts();
    dec(Slot(kTapsLeft));
    jnz(next_tap);
    L(done);
  }

  void AddUnrolledLoop(Fetch fetch) {
    Label again;
    align(16);
    L(again);
    AddSteps(kUnroll, fetch);
    sub(depth_left_, kUnroll);
    jge(again);
  }

  void AddProducts() {
    Label fetch_nothing, fetch_stream, rest, single, done;
    xor_(a_offset_, a_offset_);
    mov(depth_left_, DNNL_OPS_ARG(depth));
    const bool may_be_odd = HasHalves() && !column_major_ && !gathered_;
    if (may_be_odd) sub(depth_left_, DNNL_OPS_ARG(odd_depth));
    sub(depth_left_, kUnroll);
    jl(rest);
    test(prefetch_, prefetch_);
    jz(fetch_nothing);
    if (!column_major_ && !gathered_ && rows_ < kMostRows) {
      LoadBytesOf(AheadOfA(), DNNL_OPS_ARG(a_ahead), DNNL_OPS_ARG(a_bytes));
      jz(fetch_stream);
      AddUnrolledLoop(Fetch::kStreamAndRows);
      jmp(rest);
    }
    L(fetch_stream);
    AddUnrolledLoop(Fetch::kStream);
    jmp(rest);
    L(fetch_nothing);
    AddUnrolledLoop(Fetch::kNothing);
    L(rest);
    add(depth_left_, kUnroll);
    jz(done);
    L(single);
    AddSteps(1, Fetch::kNothing);
    dec(depth_left_);
    jnz(single);
    L(done);
    if (may_be_odd) AddHalfStep();
  }

  void AddHalfStep() {
    Label even;
    cmp(DNNL_OPS_ARG(odd_depth), 0);
    je(even);
    half_step_ = true;
    AddSteps(1, Fetch::kNothing);
    half_step_ = false;
    L(even);
  }

  void BroadcastA(const Xbyak::Xmm& to, const RegExp& a) {
    if (!half_step_) return vbroadcastss(to, ptr[a]);
    vpbroadcastw(to, ptr[a]);
    vpsrld(to, to, 16);
  }

  RegExp AddressOfA(int row, int step) const {
    if (column_major_) return RowOfA(0) + Bytes(row);
    return gathered_ ? RowOfA(row) + a_offset_ * kFloatBytes
                     : RowOfA(row) + a_offset_ + Bytes(step);
  }

  void LoadB(int vector) {
    const Address from = ptr[b_ + BytesOfB(vector * lanes_)];
    const Xbyak::Xmm to = Fitted(RowOfB(vector), vector);
    if (pairs_rows_ && IsPartial(vector)) return vbroadcastf32x8(Whole(to), from);
    if (!IsHalf(b_dtype_)) return vmovups(to, from);
    if (b_dtype_ == kFloat16) return vcvtph2ps(to, from);
    vpmovzxwd(to, from);
    vpslld(to, to, 16);
  }

  void AddProduct(const Xbyak::Xmm& sum, const Xbyak::Xmm& b, const Xbyak::Operand& a) {
    b_dtype_ == kBfloat16Pairs ? vdpbf16ps(sum, b, a) : vfmadd231ps(sum, b, a);
  }

  void AddRow(int row, const RegExp& a) {
    if (wide_ && vectors_ == 1 && !half_step_)
      return AddProduct(Fitted(Sum(row, 0), 0), Fitted(RowOfB(0), 0), ptr_b[a]);
    if (pairs_rows_ && (row | 1) < rows_) return AddRowOfPair(row, a);
    BroadcastA(ElementOfA(), a);
    for (int v = 0; v < vectors_; ++v)
      AddProduct(Fitted(Sum(row, v), v), Fitted(RowOfB(v), v), Fitted(ElementOfA(), v));
  }

  // The short tails of two rows share the even one's register, and so take one FMA. The odd one's
  // is then free for their two elements of A.
  void AddRowOfPair(int row, const RegExp& a) {
    const int last = vectors_ - 1;
    const Xbyak::Xmm both = Sum(row | 1, last);
    const Xbyak::Xmm own = row % 2 == 0 ? both : ElementOfA();
    BroadcastA(own, a);
    for (int v = 0; v < last; ++v) AddProduct(Sum(row, v), RowOfB(v), own);
    if (row % 2 == 0) return;
    vmovaps(both | k2, own);
    AddProduct(Sum(row - 1, last), RowOfB(last), both);
  }

  void AddSteps(int steps, Fetch fetch) {
    const bool prefetch = fetch != Fetch::kNothing && prefetches_;
    int prefetched = 0;
    for (int step = 0; step < steps; ++step) {
      for (int v = 0; v < vectors_; ++v) LoadB(v);
      add(b_, b_stride_bytes_);
      if (gathered_) mov(a_offset_, qword[table_ + step * kWordBytes]);
      for (; prefetch && prefetched < (step + 1) * BytesOfB(vectors_ * lanes_);
           prefetched += kLineBytes) {
        prefetcht1(ptr[prefetch_ + prefetched]);
      }
      for (int row = 0; row < rows_; ++row) {
        if (fetch == Fetch::kStreamAndRows && row % kUnroll == step) {
          prefetcht1(ptr[RowOfA(row) + AheadOfA()]);
        }
        AddRow(row, AddressOfA(row, step));
      }
      if (column_major_) add(RowOfA(0), a_stride_bytes_);
    }
    if (gathered_) add(table_, steps * kWordBytes);
    if (!column_major_ && !gathered_) add(a_offset_, Bytes(steps));
    if (fetch == Fetch::kStreamAndRows) add(AheadOfA(), steps * kFloatBytes);
    if (prefetch) add(prefetch_, DNNL_OPS_ARG(prefetch_step));
  }

  void LoadColumns(const Xbyak::Xmm& to, const RegExp& row, int vector) {
    const Address from = ptr[row + vector * VectorBytes()];
    if (!IsPartial(vector)) return vmovups(to, from);
    wide_ ? vmovups(Fitted(to, vector) | k1 | T_z, from) : vmaskmovps(to, ElementOfA(), from);
  }

  void StoreColumns(const RegExp& row, int vector, const Xbyak::Xmm& value) {
    RegExp to = row + vector * VectorBytes();
    if (!IsPartial(vector)) return vmovups(ptr[to], value);
    if (wide_ && tail_ == 8) return vmovups(ptr[to], Fitted(value, vector));
    if (wide_) return vmovups(ptr[to] | k1, Fitted(value, vector));
    // In pieces, because a masked store is microcoded on AMD up to Zen 3.
    const Xbyak::Xmm rest(value.getIdx());
    if ((tail_ & 4) != 0) {
      vmovups(ptr[to], rest);
      vextractf128(rest, Xbyak::Ymm(value.getIdx()), 1);
      to = to + 4 * kFloatBytes;
    }
    if ((tail_ & 2) != 0) {
      vmovlps(ptr[to], rest);
      vmovhlps(rest, rest, rest);
      to = to + 2 * kFloatBytes;
    }
    if ((tail_ & 1) != 0) vmovss(ptr[to], rest);
  }

  // For LoadColumns.
  void LoadTailMask() {
    if (!wide_ && tail_ != 0) vmovups(ElementOfA(), ptr[rip + tail_mask_]);
  }

  // Starting from the bias saves an addition for each sum.
  void StartSums() {
    Label no_bias;
    for (int v = 0; v < vectors_; ++v) vxorps(Sum(0, v), Sum(0, v), Sum(0, v));
    cmp(DNNL_OPS_ARG(bias), 0);
    je(no_bias);
    LoadTailMask();
    mov(rax, Slot(kBias));
    for (int v = 0; v < vectors_; ++v) LoadColumns(Sum(0, v), RegExp(rax), v);
    if (pairs_rows_) {
      const Xbyak::Xmm tail = Sum(0, vectors_ - 1);
      vinsertf32x8(Whole(tail), Whole(tail), Fitted(tail, vectors_ - 1), 1);
    }
    L(no_bias);
    for (int i = vectors_; i < rows_ * vectors_; ++i) vmovaps(Vector(i), Vector(i % vectors_));
  }

  void Finish() {
    for (int row = 1, last = vectors_ - 1; pairs_rows_ && row < rows_; row += 2)
      vextractf32x8(Fitted(Sum(row, last), last), Whole(Sum(row - 1, last)), 1);
    if (!HasHalves()) return FinishFloats();
    Label rounded, done;
    cmp(DNNL_OPS_ARG(c_bytes), kFloatBytes);
    jne(rounded);
    FinishFloats();
    jmp(done);
    L(rounded);
    FinishRounded();
    L(done);
  }

  // The addend, the clamp and the store. Without bounds, the clamp only spaces out the stores.
  void FinishFloats() {
    Label no_sum;
    cmp(DNNL_OPS_ARG(accumulate), 0);
    je(no_sum);
    LoadTailMask();
    ForEachRowOfAddend([&](int row, const RegExp& addend) {
      for (int v = 0; v < vectors_; ++v) {
        if (IsPartial(v)) {
          LoadColumns(RowOfB(v), addend, v);
          vaddps(Sum(row, v), Sum(row, v), RowOfB(v));
        } else {
          vaddps(Sum(row, v), Sum(row, v), ptr[addend + v * VectorBytes()]);
        }
      }
    });
    L(no_sum);
    const auto store_all = [&](const auto& clamp) {
      ForEachRowOfC([&](int row, const RegExp& c) {
        for (int v = 0; v < vectors_; ++v) {
          clamp(Sum(row, v));
          StoreColumns(c, v, Sum(row, v));
        }
      });
    };
    Label clamped, done;
    lea(rax, ptr[rip + no_bounds_]);
    cmp(DNNL_OPS_ARG(bounds), 0);
    cmovne(rax, DNNL_OPS_ARG(bounds));
    if (absorbs_stores_) {
      jne(clamped);
      store_all([](const Xbyak::Xmm& /*value*/) {});
      jmp(done);
    }
    L(clamped);
    StoreClamped(rows_ * vectors_, store_all);
    L(done);
  }

  // The same for a C of bfloat16.
  void FinishRounded() {
    const int half_bytes = VectorBytes() / 2;
    Label no_sum, no_bounds;
    cmp(DNNL_OPS_ARG(accumulate), 0);
    je(no_sum);
    ForEachRowOfAddend([&](int row, const RegExp& addend) {
      for (int v = 0; v < vectors_; ++v) {
        vpmovzxwd(IsPartial(v) ? RowOfB(v) | k1 | T_z : RowOfB(v), ptr[addend + v * half_bytes]);
        vpslld(RowOfB(v), RowOfB(v), 16);
        vaddps(Sum(row, v), Sum(row, v), RowOfB(v));
      }
    });
    L(no_sum);
    mov(rax, DNNL_OPS_ARG(bounds));
    test(rax, rax);
    jz(no_bounds);
    StoreClamped(rows_ * vectors_, [&](const auto& clamp) {
      for (int i = 0; i < rows_ * vectors_; ++i) clamp(Vector(i));
    });
    L(no_bounds);
    ForEachRowOfC([&](int row, const RegExp& c) {
      for (int v = 0; v < vectors_; ++v) {
        const Address to = ptr[c + v * half_bytes];
        const Xbyak::Xmm sum = Sum(row, v);
        if (v + 1 < vectors_ && !IsPartial(v + 1)) {
          vcvtne2ps2bf16(sum, Sum(row, ++v), sum);
          vmovups(to, sum);
          continue;
        }
        const Xbyak::Ymm half(sum.getIdx());
        vcvtneps2bf16(half, sum);
        vmovdqu16(IsPartial(v) ? to | k1 : to, half);
      }
    });
  }

  void Advance() {
    LoadBytesOf(rax, DNNL_OPS_ARG(a_step), DNNL_OPS_ARG(a_bytes));
    add(Slot(kA), rax);
    imul(rax, DNNL_OPS_ARG(b_step), BytesOfB(1));
    add(Slot(kB), rax);
    LoadBytesOf(rax, DNNL_OPS_ARG(c_step), DNNL_OPS_ARG(c_bytes));
    add(Slot(kC), rax);
    LoadBytes(rax, DNNL_OPS_ARG(bias_step));
    add(Slot(kBias), rax);
    if (listed_) mov(Slot(kTile), table_);
  }

  const bool prefetches_;
  const bool absorbs_stores_;
  const bool listed_;
  const bool gathered_;
  const bool column_major_;
  const int b_dtype_;

  const int vectors_;
  const int tail_;
  const bool pairs_rows_;
  int rows_ = 0;
  // Whether the step that is being emitted has only the first half of a pair.
  bool half_step_ = false;
  Label tail_mask_;
  Label no_bounds_;

  const Reg64 a_offset_ = rax;
  const Reg64 b_ = rbx;
  const Reg64 depth_left_ = rcx;
  const Reg64 b_stride_bytes_ = rdx;
  const Reg64 prefetch_ = rsi;
  // A kernel needs one or the other.
  const Reg64 a_stride_bytes_ = rbp;
  const Reg64 table_ = rbp;
};

}  // namespace

bool GenerateTiles(Target target, Addressing addressing, int columns, int b_dtype,
                   TileFamily* family) {
  const Isa isa = target.isa;
  Generator generator(target, addressing, columns, b_dtype);
  const int most_rows = MostRows(isa, static_cast<int>(CeilDiv(columns, VectorLanes(isa))));
  size_t starts[kMostRows];
  for (int rows = 1; rows <= most_rows; ++rows) starts[rows - 1] = generator.EmitKernel(rows);

  uint8_t* code = generator.Publish();
  if (code == nullptr) return false;
  for (int i = 0; i < most_rows; ++i) {
    family->by_rows[i] = reinterpret_cast<TileFunction>(code + starts[i]);
  }
  return true;
}

}  // namespace dnnl_ops::brgemm
